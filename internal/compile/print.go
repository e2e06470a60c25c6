package compile

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// formatted is a call that the script makes later, on values that the probe
// sends it: a string such as "%d" % n, which can only be printed.
type formatted struct {
	args  arguments
	apply scriptCall
}

type scriptCall func(*starlark.Thread, starlark.Tuple, []starlark.Tuple) (starlark.Value, error)

func (f *formatted) describe() string { return "a formatted string, which a probe can only print" }

func isText(v value) bool {
	shape, isBlob := shapeOfBlob(v)
	_, isFormatted := v.(*formatted)
	return isFormatted || isBlob && shape.class == text
}

// later defers a call, after trying it on zeros to find mistakes now.
func (t *typer) later(args arguments, apply scriptCall) *formatted {
	f := &formatted{arguments{slices.Clone(args.positional), args.names, slices.Clone(args.keywords)}, apply}
	t.readCharPointers(f, f.args.positional)
	t.readCharPointers(f, f.args.keywords)
	if samples, lifelike := t.samples(f); lifelike {
		t.constantResult(rebuild(t.script.Thread(), f, &samples))
	}
	return f
}

// samples gives a stand-in for each run-time part of f, and reports whether all have the part's type.
func (t *typer) samples(f *formatted) (samples starlark.Tuple, lifelike bool) {
	lifelike = true
	for _, v := range t.runtimeParts(f) {
		s, isScalar := v.(*scalar)
		switch {
		case isScalar && s.boolean:
			samples = append(samples, starlark.False)
		case isScalar:
			samples = append(samples, starlark.MakeInt(0))
		default:
			samples, lifelike = append(samples, starlark.String("")), lifelike && isText(v)
		}
	}
	return samples, lifelike
}

// readCharPointers replaces each char pointer among some of f's arguments with
// its string, if f takes a string in that place. Trying the call tells %s from
// %x in every style of format.
func (t *typer) readCharPointers(f *formatted, items []value) {
	for i, item := range items {
		switch item := item.(type) {
		case *tuple:
			own := &tuple{slices.Clone(item.items), item.names}
			items[i] = own
			t.readCharPointers(f, own.items)
		case *scalar:
			if char, size, _ := scalarTypeOf(item.pointee); size != 1 || char.boolean {
				continue
			}
			items[i] = &constant{starlark.String("")}
			samples, _ := t.samples(f)
			if _, err := rebuild(t.script.Thread(), f, &samples); err != nil {
				items[i] = item
			} else {
				items[i] = t.readString(place{base: item}, defaultString, true)
			}
		}
	}
}

func (t *typer) laterCall(fn starlark.Value, args arguments) value { return t.later(args, callOf(fn)) }

func callOf(fn starlark.Value) scriptCall {
	return func(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return starlark.Call(thread, fn, args, kwargs)
	}
}

// runtimeParts lists, in order, the values in v that the probe must send.
func (t *typer) runtimeParts(v value) (parts []value) {
	var inner []value
	switch v := v.(type) {
	case *constant:
	case *formatted:
		inner = v.args.all()
	case *tuple:
		inner = v.items
	case *scalar, *blob, *object:
		return []value{v}
	default:
		t.refuse("a probe cannot print %s", v.describe())
	}
	for _, item := range inner {
		parts = append(parts, t.runtimeParts(item)...)
	}
	return parts
}

// rebuild makes v in the script, taking its run-time parts from the front of sent.
func rebuild(thread *starlark.Thread, v value, sent *starlark.Tuple) (starlark.Value, error) {
	var call formatted
	switch v := v.(type) {
	case *constant:
		return v.Value, nil
	case *formatted:
		call = *v
	case *tuple:
		call = formatted{arguments{positional: v.items}, func(_ *starlark.Thread, items starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return items, nil
		}}
		if v.names != nil {
			call = formatted{arguments{names: v.names, keywords: v.items}, callOf(starlark.NewBuiltin("struct", starlarkstruct.Make))}
		}
	default:
		part := (*sent)[0]
		*sent = (*sent)[1:]
		if s, ok := part.(starlark.String); ok {
			part = starlark.String(render.Escape(string(s)))
		}
		return part, nil
	}
	var values starlark.Tuple
	for _, arg := range call.args.all() {
		built, err := rebuild(thread, arg, sent)
		if err != nil {
			return nil, err
		}
		values = append(values, built)
	}
	positional := len(call.args.positional)
	var keywords []starlark.Tuple
	for i, name := range call.args.names {
		keywords = append(keywords, starlark.Tuple{starlark.String(name), values[positional+i]})
	}
	return call.apply(thread, values[:positional], keywords)
}

// print sends the run-time arguments of print or printf to the script, which
// then calls fn.
func (t *typer) print(fn starlark.Callable, args arguments) value {
	tried := t.later(args, func(_ *starlark.Thread, values starlark.Tuple, keywords []starlark.Tuple) (starlark.Value, error) {
		if fn.Name() == "print" {
			return starlark.None, starlark.UnpackArgs("print", nil, keywords, "sep?", new(string))
		}
		if len(values) == 0 || !allConstant(args.positional[0]) || !isText(args.positional[0]) || keywords != nil {
			return nil, fmt.Errorf("printf takes a constant format, then its values")
		}
		format, err := render.ParseFormat(string(values[0].(starlark.String)))
		if err == nil {
			_, err = format.Apply(values[1:], nil)
		}
		return starlark.None, err
	})
	call, at := &formatted{tried.args, callOf(fn)}, *t.at
	id := &scalar{scalarType: natural}
	record := &tuple{items: append([]value{id}, t.runtimeParts(call)...)}
	typ := t.storedType(record)
	var out Stream
	t.then(func(*generator) {
		var err error
		id.operand.Imm, out, err = t.script.Printer(typ, func(thread *starlark.Thread, sent starlark.Tuple) error {
			if _, err := rebuild(thread, call, &sent); err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
			return nil
		})
		t.check(err)
	})
	encoded, size := encoder{typer: t, what: "what is printed"}.encode(typ, record), t.sizeof(typ)
	t.then(func(g *generator) {
		g.expect(g.send(out, encoded, size), asm.JEq, ir.Imm(0), "a printed line was dropped, as the script fell behind; aggregate instead, or print less")
	})
	return none
}
