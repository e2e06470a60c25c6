package compile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// contextDict sends every field that can be read, and is a dict of them in the script.
func contextDict(t *typer, c *context) *formatted {
	all, err := t.target.Argument(hook.AllArguments)
	t.check(err)
	fields := slices.DeleteFunc(slices.Clone(all.Items), func(a hook.Argument) bool { return a.Name == "__syscall_nr" })
	values := make([]value, len(fields))
	for i := range fields {
		values[i] = contextField(t, c, fields[i:])
	}
	return applying(func(_ *starlark.Thread, values starlark.Tuple) (starlark.Value, error) {
		dict := starlark.NewDict(len(values))
		for i, v := range values {
			if err := dict.SetKey(starlark.String(fields[i].Name), v); err != nil {
				return nil, err
			}
		}
		return dict, nil
	}, unescaped(values)...)
}

// wholeContext spells contextDict for print.
func wholeContext(t *typer, c *context) *formatted {
	return applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		var parts []string
		for name, v := range args[0].(*starlark.Dict).Entries() {
			parts = append(parts, render.Escape(render.Text(name)+" = "+v.String()))
		}
		return shown{"ctx(" + strings.Join(parts, ", ") + ")", "context"}, nil
	}, contextDict(t, c))
}

// contextField reads the first of some fields. The next may tell what it is.
func contextField(t *typer, c *context, fields []hook.Argument) value {
	var v value
	unread := &constant{shown{"...", "field"}}
	if t.attempt(func() { v = t.force(c.attribute(t, fields[0].Name)) }) != nil {
		return unread // such as a float
	}
	switch v := v.(type) {
	case *scalar:
		if v.pointee != nil && codec.IsChar(btf.UnderlyingType(v.pointee)) && !isBuffer(fields) {
			return stringUnlessNull(t, v)
		} else if v.pointee != nil {
			return inHex(v)
		}
	case *object:
		if v.extent != nil {
			return builtinBytes(t, invocation{args: []value{v, v.extent, nil}})
		} else if t.sizeof(v.typ) == 0 {
			return unread
		}
	case *blob, *tuple:
	default:
		return unread
	}
	return v
}

// isBuffer tells memory of a given length from a C string, which have one type, by their names.
func isBuffer(fields []hook.Argument) bool {
	isLength := regexp.MustCompile(`(?i)^(n|count|nbytes)$|len$|length$|size?$`).MatchString
	return strings.Contains(fields[0].Name, "buf") || len(fields) > 1 && isLength(fields[1].Name)
}

func stringUnlessNull(t *typer, pointer *scalar) value {
	text := t.choose(func(yes, no *joinBlock) { t.comparer.truth(pointer, yes, no) },
		func() value { return t.memory.readString(place{base: pointer}, defaultString, true) },
		func() value { return &constant{starlark.String("")} })
	return applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		if !args[0].Truth() {
			return shown{"0x0", "pointer"}, nil
		}
		return args[1], nil
	}, unescaped([]value{pointer, t.force(text)})...)
}
