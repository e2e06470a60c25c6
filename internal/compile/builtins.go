package compile

import (
	"errors"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// probeBuiltin returns the form that a builtin takes on run-time values.
func probeBuiltin(name string) function {
	switch name {
	case "abs":
		return builtinAbs
	case "all":
		return builtinAll
	case "any":
		return builtinAny
	case "bool":
		return builtinBool
	case "bytes":
		return builtinBytes
	case "cast":
		return builtinCast
	case "enumerate":
		return builtinEnumerate
	case "getattr":
		return builtinGetattr
	case "hasattr":
		return builtinHasattr
	case "int":
		return builtinInt
	case "len":
		return builtinLen
	case "max":
		return builtinMax
	case "min":
		return builtinMin
	case "nsecs":
		return builtinNsecs
	case "range":
		return builtinRange
	case "reversed":
		return builtinReversed
	case "str":
		return builtinStr
	case "struct":
		return builtinStruct
	case "sum":
		return builtinSum
	case "tuple":
		return builtinTuple
	case "zip":
		return builtinZip
	}
	return nil
}

// pureNames are the builtins that may run once, at compile time, on constants.
// Any other would seem to run on each event and would not.
const pureNames = " abs all any bool bytes chr dict dir enumerate fail float getattr hasattr hash hex int len list max min ord range" +
	" repr reversed round set sorted sprintf str struct sum tuple type zip" +
	" dict.get dict.items dict.keys dict.values list.index kernel.has "

// formatters may be called on run-time values inside print.
var formatters = []string{"chr", "hex", "repr", "sprintf", "string.format", "kernel.symbol"}

func isPure(name string) bool {
	owner, _, _ := strings.Cut(name, ".")
	switch {
	case strings.HasSuffix(name, ".define"), strings.HasSuffix(name, ".save"):
		return false
	case owner != name && slices.Contains([]string{"string", "bytes", "btf", "math"}, owner):
		return true
	}
	return strings.Contains(pureNames, " "+name+" ")
}

func (c *constant) call(t *typer, args arguments) value {
	fn, ok := c.Value.(starlark.Callable)
	if !ok {
		t.refuse("%s cannot be called", c.describe())
	}
	name := fn.Name()
	var receiver starlark.Value
	switch fn := fn.(type) {
	case *starlark.Function:
		return t.scriptClosure(fn).call(t, args)
	case *starlark.Builtin:
		if receiver = fn.Receiver(); receiver != nil {
			name = receiver.Type() + "." + name
		}
	}
	switch constants := allConstant(args.all()...); {
	case constants && isPure(name) && (name != "str" && name != "bytes" || len(args.all()) == 1):
		var nothingSent starlark.Tuple
		return t.constantResult(rebuild(t.script.Thread(), &formatted{args, callOf(fn)}, &nothingSent))
	case probeBuiltin(name) != nil:
		return probeBuiltin(name)(t, args)
	case name == "print" || name == "printf":
		return t.print(fn, args)
	case slices.Contains(formatters, name):
		return t.laterCall(fn, args)
	case name == "string.startswith":
		return t.startsWith(t.asBlob(&constant{receiver}), args)
	case name == "dict.get":
		got := t.unpack("get", args, "key", "default")
		return t.searchDict(receiver.(*starlark.Dict), got[0], func([]value) value { return got[1] })
	case isPure(name):
		return t.refuse("a probe can call %s only on constants; emit the value, and call it in the script", name)
	}
	return t.refuse("a probe runs in the kernel, so it cannot call %s; send the script what it needs through a map or a maps.stream()", name)
}

func builtinBool(t *typer, args arguments) value {
	x := t.unpack("bool", args, "x")[0]
	return t.boolean(func(yes, no *point) { t.truth(x, yes, no) })
}

func builtinInt(t *typer, args arguments) value {
	v := t.unpack("int", args, "x")[0]
	x, ok := v.(*scalar)
	if !ok {
		t.refuse("in a probe, int converts a bool or a pointer, not %s", v.describe())
	}
	return t.compute(scalarType{signed: x.signed, bits: x.bits}, func(g *generator) ir.Operand { return g.number(x) })
}

func builtinLen(t *typer, args arguments) value {
	v := t.unpack("len", args, "x")[0]
	switch x := v.(type) {
	case *blob:
		return t.lengthOf(x)
	case *tuple:
		return &constant{starlark.MakeInt(len(x.items))}
	case *object:
		if array, ok := btf.UnderlyingType(x.typ).(*btf.Array); ok && array.Nelems > 0 {
			return &constant{starlark.MakeUint(uint(array.Nelems))}
		}
	}
	return t.refuse("a probe cannot tell the length of %s", v.describe())
}

func builtinStruct(t *typer, args arguments) value {
	if len(args.positional) > 0 {
		t.refuse("struct takes its members by name")
	}
	return &tuple{names: args.names, items: args.keywords}
}

func (t *typer) attributeName(v value) string {
	name, ok := constantOf[starlark.String](v)
	if !ok {
		t.refuse("the name of an attribute must be a constant string")
	}
	return string(name)
}

// has types an attribute only to see whether it exists, and drops its steps.
func (t *typer) has(x value, name string) bool {
	var err error
	before := t.variables
	t.variables = variables{}
	t.collect(new([]step), func() { err = t.attempt(func() { t.attribute(x, name) }) })
	t.variables = before
	return !errors.As(err, new(missing))
}

func builtinHasattr(t *typer, args arguments) value {
	got := t.unpack("hasattr", args, "x", "name")
	return &constant{starlark.Bool(t.has(got[0], t.attributeName(got[1])))}
}

func builtinGetattr(t *typer, args arguments) value {
	got := t.unpack("getattr", args, "x", "name", "default?")
	name := t.attributeName(got[1])
	if got[2] != nil && !t.has(got[0], name) {
		return got[2]
	}
	return t.attribute(got[0], name)
}
