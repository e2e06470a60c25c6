package compile

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

var printBuiltins = []builtin{
	{signature: "print(*args)", code: printCall},
	{signature: "printf(*args)", code: printCall},

	// On run-time values, these give a formatted string.
	{signature: "chr(*args)", pure: true, code: formatInScript},
	{signature: "hex(*args)", pure: true, code: formatInScript},
	{signature: "repr(*args)", pure: true, code: formatInScript},
	{signature: "sprintf(*args)", pure: true, code: formatInScript},
	{signature: "string.format(*args)", pure: true, code: formatInScript},
	{signature: "kernel.symbol(*args)", code: formatInScript},
	{signature: "names.ip(*args)", pure: true, code: formatInScript},
	{signature: "names.mac(*args)", code: formatInScript},
	{signature: "names.user(uid)", code: nameInScript},
	{signature: "names.cgroup(id)", code: nameInScript},
	{signature: "names.capability(number)", pure: true, code: nameInScript},
	{signature: "names.errno(number)", pure: true, code: nameInScript},
	{signature: "names.signal(number)", pure: true, code: nameInScript},
	{signature: "names.syscall(number)", pure: true, code: nameInScript},
	{signature: "names.syscall32(number)", pure: true, code: nameInScript},
	{signature: "time.now()", code: wallTime},
	{signature: "user.symbol(address, pid=None)", code: userSymbol},
}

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
func later(t *typer, args arguments, apply scriptCall) *formatted {
	f := &formatted{arguments{slices.Clone(args.positional), args.names, slices.Clone(args.keywords)}, apply}
	spellContext := func(item *value) {
		if c, ok := (*item).(*context); ok {
			*item = wholeContext(t, c)
		}
	}
	for _, spell := range []func(*value){spellContext, func(item *value) { spellPointer(t, f, item) }} {
		eachItem(f.args.positional, spell)
		eachItem(f.args.keywords, spell)
	}
	if samples, lifelike := samplesOf(t, f); lifelike {
		t.constants.constantResult(rebuild(t.script.Thread(), f, &samples))
	}
	return f
}

// samplesOf gives a stand-in for each run-time part of f, and reports whether all have the part's type.
func samplesOf(t *typer, f *formatted) (samples starlark.Tuple, lifelike bool) {
	lifelike = true
	for _, v := range runtimeParts(t, f) {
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

// eachItem lets replace change some values, and the items of copies of the tuples among them.
func eachItem(items []value, replace func(*value)) {
	for i := range items {
		if inner, ok := items[i].(*tuple); ok {
			own := &tuple{items: slices.Clone(inner.items), names: inner.names}
			items[i] = own
			eachItem(own.items, replace)
		} else {
			replace(&items[i])
		}
	}
}

// spellPointer replaces a pointer among f's arguments with its string if it leads to
// chars, or else its address in hex, unless f wants a number in that place.
// Trying the call tells %s from %x in every style of format.
func spellPointer(t *typer, f *formatted, item *value) {
	pointer, ok := (*item).(*scalar)
	if !ok || pointer.pointee == nil {
		return
	}
	char, size, _ := scalarTypeOf(pointer.pointee)
	isString := size == 1 && !char.boolean
	if *item = inHex(pointer); isString {
		*item = &constant{starlark.String("")}
	}
	samples, _ := samplesOf(t, f)
	if _, err := rebuild(t.script.Thread(), f, &samples); err != nil {
		*item = pointer
	} else if isString {
		*item = t.memory.readString(place{base: pointer}, defaultString, true)
	}
}

// asPrinted is v, or the call that the script prints it by.
func asPrinted(v value) value {
	if s, ok := v.(*blob); ok && s.printed != nil {
		return s.printed
	}
	return v
}

func formatInScript(t *typer, in invocation) value { return later(t, in.written, callOf(in.callee)) }

// ProcessAt is the pid that user.symbol gets from a probe. The time tells which program had that pid.
type ProcessAt struct {
	starlark.Int
	Time uint64
}

func userSymbol(t *typer, in invocation) value {
	pid := in.args[1]
	if given, ok := pid.(*constant); pid == nil || ok && given.Value == starlark.None {
		pid = processID(t, true)
	}
	sent := []value{t.ints.integer(in.args[0], "an address"), t.ints.integer(pid, "a pid"), builtinNsecs(t, invocation{})}
	return &formatted{arguments{positional: sent}, func(thread *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
		at, _ := args[2].(starlark.Int).Uint64()
		return starlark.Call(thread, in.callee, starlark.Tuple{args[0], ProcessAt{args[1].(starlark.Int), at}}, nil)
	}}
}

func callOf(fn starlark.Value) scriptCall {
	return func(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return starlark.Call(thread, fn, args, kwargs)
	}
}

// runtimeParts lists, in order, the values in v that the probe must send.
func runtimeParts(t *typer, v value) (parts []value) {
	var inner []value
	t.spend(1)
	switch v := asPrinted(v).(type) {
	case *constant:
	case *formatted:
		inner = v.args.all()
	case *tuple:
		inner = v.items
	case *scalar, *blob, *object:
		return []value{v}
	case verbatim:
		return []value{v.blob}
	default:
		t.refuse("a probe cannot print %s", v.describe())
	}
	for _, item := range inner {
		parts = append(parts, runtimeParts(t, item)...)
	}
	return parts
}

// rebuild makes v in the script, taking its run-time parts from the front of sent.
func rebuild(thread *starlark.Thread, v value, sent *starlark.Tuple) (starlark.Value, error) {
	var call formatted
	switch v := asPrinted(v).(type) {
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
		_, isVerbatim := v.(verbatim)
		if s, ok := part.(starlark.String); ok && !isVerbatim {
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

// printCall sends the run-time arguments of print or printf to the script, which
// then makes the call.
func printCall(t *typer, in invocation) value {
	fn, args := in.callee, in.written
	tried := later(t, args, func(_ *starlark.Thread, values starlark.Tuple, keywords []starlark.Tuple) (starlark.Value, error) {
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
	return sendCall(t, &formatted{tried.args, callOf(fn)})
}

// sendCall has the script make a call when it next waits.
func sendCall(t *typer, call *formatted) value {
	id := &scalar{scalarType: natural}
	record := &tuple{items: append([]value{id}, runtimeParts(t, call)...)}
	typ := storedType(t, record)
	printer := &printerOp{Record: final(typ), call: call}
	t.emit(&defineOp{Into: id, From: printer})
	encoded := encoder{typer: t, what: "what is printed"}.encode(typ, record)
	t.onlyHere("print", "bpfsh formats its records; emit them to a maps.stream()")
	t.emit(&printOp{Record: encoded, Size: t.sizeof(typ), printer: printer})
	return none
}

// printerOp registers a print statement with the script, and gives the id that its records start with.
type printerOp struct {
	Record btf.Type
	call   *formatted
	out    Stream // set by generation
}

func (op *printerOp) evaluate(g *generator) ir.Operand {
	call, at := op.call, *g.At
	id, out, err := g.script.Printer(op.Record, func(thread *starlark.Thread, sent starlark.Tuple) error {
		if _, err := rebuild(thread, call, &sent); err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
		return nil
	})
	g.check(err)
	op.out = out
	return ir.Imm(id)
}

// printOp sends the record of a print statement.
type printOp struct {
	Record  ir.Operand
	Size    int
	printer *printerOp
}

func (op *printOp) generate(g *generator) {
	status := g.send(op.printer.out, op.Record, op.Size)
	g.expect(status, asm.JEq, ir.Imm(0), "a printed line was dropped, as the script fell behind; aggregate instead, or print less")
}
