package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/btf/member"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var addressBuiltins = []builtin{
	{signature: "address_of(x, member=None)", code: builtinAddressOf},
	{signature: "container_of(pointer, type, member)", code: builtinContainerOf},
}

// pointerArgument takes a pointer, an address, or a struct or array in memory.
func pointerArgument(t *typer, v value, what string) *scalar {
	if o, ok := asMemory(v).(*object); ok {
		return t.memory.addressOf(o)
	}
	return t.ints.integer(v, what)
}

func builtinAddressOf(t *typer, in invocation) value {
	pointer := pointerArgument(t, in.args[0], "an address")
	if in.args[1] == nil || same(in.args[1], none) {
		return t.ints.narrow(unsigned64, 0, &castIntOp{X: pointer, Bits: 64})
	}
	if pointer.pointee == nil {
		t.refuse("an int has no members; give it a type with cast(x, btf.pointer(type))")
	}
	whole := pointer.target(t)
	offset, typ, err := member.Offset(whole.typ, memberPath(t, in.args[1]))
	t.check(err)
	if t.elsewhere != nil {
		part := whole.follow(t.memory, memberPath(t, in.args[1]))
		if _, _, isScalar := scalarTypeOf(typ); isScalar && part.access != nil {
			t.memory.assumeScalar(part.access)
		}
		return t.memory.addressOf(part)
	}
	return t.memory.addressOf(&object{typ: typ, place: place{base: pointer, offset: int64(offset)}})
}

func builtinContainerOf(t *typer, in invocation) value {
	pointer := pointerArgument(t, in.args[0], "the pointer given to container_of")
	typ := typeArgument(t, in.args[1], "the second argument of container_of")
	offset, err := member.Within(typ, memberPath(t, in.args[2]), pointer.pointee)
	t.check(err)
	distance := literal(int64(offset))
	if t.elsewhere != nil {
		distance = t.memory.addressOf((&object{typ: typ, place: place{base: literal(0)}}).follow(t.memory, memberPath(t, in.args[2])))
	}
	container := t.compute(pointerTo(typ), &containerOp{Member: pointer, Offset: distance})
	container.kernel = pointer.kernel
	return container
}

func memberPath(t *typer, v value) string {
	path, ok := constantOf[starlark.String](v)
	if !ok {
		t.refuse("the name of a member must be a constant string, not %s", v.describe())
	}
	return string(path)
}

// containerOp is the address of the struct that a member lies in, or NULL for NULL.
type containerOp struct {
	Member, Offset *scalar
}

func (op *containerOp) evaluate(g *generator) ir.Operand {
	address := g.LowBits(g.number(op.Member), 64)
	// All ones unless the address is zero. A branch would cost the verifier more.
	present := g.op(asm.ArSh, g.ALU(asm.Or, address, g.ALU(asm.Sub, ir.Imm(0), address)), 63)
	return g.ALU(asm.And, g.ALU(asm.Sub, address, op.Offset.operand), present)
}
