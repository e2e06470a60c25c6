package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var typeBuiltins = []builtin{
	{signature: "type(x)", pure: true, code: builtinType},
	{signature: "byteswap(n, size)", pure: true, code: builtinByteswap},
}

// builtinType is a constant, so a branch on it is resolved as the probe is compiled.
func builtinType(t *typer, in invocation) value {
	var name string
	switch v := in.args[0].(type) {
	case *scalar:
		if name = "int"; v.boolean {
			name = "bool"
		} else if v.pointee != nil {
			name = "pointer"
		}
	case *blob:
		name = map[blobClass]string{text: "string", fixedBytes: "bytes", sizedBytes: "bytes", kernelStack: "stack", userStack: "stack"}[v.class]
	case *tuple:
		if name = "tuple"; v.names != nil {
			name = "struct"
		}
	case *object:
		name = "struct"
		if _, isArray := btf.UnderlyingType(v.typ).(*btf.Array); isArray {
			name = "array"
		}
	case *formatted:
		name = "string"
	case *context:
		name = "context"
	default:
		t.refuse("a probe cannot name the type of %s", v.describe())
	}
	return &constant{starlark.String(name)}
}

func builtinByteswap(t *typer, in invocation) value {
	number, _ := constantOf[starlark.Int](in.args[1])
	var size int
	if !allConstant(in.args[1]) || starlark.AsInt(number, &size) != nil || size < 1 || size > 8 {
		t.refuse("the size of byteswap must be a constant from 1 to 8")
	}
	return t.compute(unsigned(8*size), &byteswapOp{X: t.ints.integer(in.args[0], "the argument of byteswap"), Size: size})
}

// byteswapOp reverses the low bytes of an int.
type byteswapOp struct {
	X    *scalar
	Size int
}

func (op *byteswapOp) evaluate(g *generator) ir.Operand {
	n, swapped := g.LowBits(g.number(op.X), 64), ir.Imm(0)
	for i := range op.Size {
		swapped = g.ALU(asm.Or, g.op(asm.LSh, swapped, 8), g.extract(n, 8*i, 8, false))
	}
	return swapped
}
