package compile

import (
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
)

var valueBuiltins = []builtin{
	{signature: "bool(x)", pure: true, code: builtinBool},
	{signature: "int(x)", pure: true, code: builtinInt},
	{signature: "len(x)", pure: true, code: builtinLen},
	{signature: "struct(**members)", pure: true, code: builtinStruct},
	{signature: "hasattr(x, name)", pure: true, code: builtinHasattr},
	{signature: "getattr(x, name, default=None)", pure: true, code: builtinGetattr},
	{signature: "dict.get(key, default)", pure: true, code: dictGet},
}

func builtinBool(t *typer, in invocation) value {
	x := in.args[0]
	return t.boolean(func(yes, no *joinBlock) { t.comparer.truth(x, yes, no) })
}

func builtinInt(t *typer, in invocation) value {
	v := in.args[0]
	x, ok := v.(*scalar)
	if !ok {
		t.refuse("in a probe, int converts a bool or a pointer, not %s", v.describe())
	}
	return t.compute(scalarType{signed: x.signed, bits: x.bits}, &numberOp{X: x})
}

func builtinLen(t *typer, in invocation) value {
	v := in.args[0]
	if view, ok := viewOf(v); ok {
		return view.length(t)
	}
	switch x := v.(type) {
	case *blob:
		return t.blobs.lengthOf(x)
	case *tuple:
		return &constant{starlark.MakeInt(len(x.items))}
	case *object:
		if array, ok := btf.UnderlyingType(x.typ).(*btf.Array); ok && array.Nelems > 0 {
			t.memory.assumeLength(x.access)
			return &constant{starlark.MakeUint(uint(array.Nelems))}
		}
	}
	return t.refuse("a probe cannot tell the length of %s", v.describe())
}

func builtinStruct(t *typer, in invocation) value {
	if len(in.written.positional) > 0 {
		t.refuse("struct takes its members by name")
	}
	return &tuple{names: in.written.names, items: in.written.keywords}
}

func builtinHasattr(t *typer, in invocation) value {
	return &constant{starlark.Bool(t.has(in.args[0], attributeName(t, in.args[1])))}
}

func builtinGetattr(t *typer, in invocation) value {
	name := attributeName(t, in.args[1])
	if in.args[2] != nil && !t.has(in.args[0], name) {
		return in.args[2]
	}
	return t.attribute(in.args[0], name)
}

func dictGet(t *typer, in invocation) value {
	return t.comparer.searchDict(in.receiver.(*starlark.Dict), in.args[0], func([]value) value { return in.args[1] })
}
