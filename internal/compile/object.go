package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// place is an address.
type place struct {
	base   *scalar
	offset int64
	// local memory is the probe's own, or a map's. The rest is the kernel's or
	// a process's, and is read through helpers, which can fail.
	local    bool
	indexes  []subscript // of local memory
	writable bool        // it is in a bpf.buffer
	// extent is the size in bytes of a tracepoint's field of any length. What
	// lies after it belongs to another field, or to an earlier event.
	extent *scalar
	// access adds a relocated offset; see relocate.go. pinned says that what lies here needs none.
	access *assemble.Relocation
	pinned bool
}

type subscript struct {
	index         *scalar
	count, stride int
}

func localPlace(address ir.Operand) place {
	return place{base: &scalar{operand: address}, local: true}
}

func (p place) evaluate(g *generator) ir.Operand { return g.address(p) }

func (g *generator) address(p place) ir.Operand {
	if !p.local {
		return g.displace(g.op(asm.Add, g.LowBits(g.number(p.base), 64), p.offset), p.access)
	}
	address := p.base.operand
	for _, s := range p.indexes {
		address = g.Element(address, g.Clamp(s.index.operand, s.count-1), s.stride)
	}
	return address.Plus(p.offset)
}

// object is typed memory. As a value it is a struct, a union or an array,
// whose parts are read only when they are used.
type object struct {
	typ btf.Type
	place
	bitOffset, bits int // of a bitfield
}

func (o *object) describe() string { return withArticle(typeName(o.typ)) }

func (o *object) at(member btf.Member) *object {
	part := &object{typ: member.Type, place: o.place, bitOffset: int(member.Offset % 8), bits: int(member.BitfieldSize)}
	part.offset += int64(member.Offset / 8)
	return part
}

func (o *object) member(m *memory, name string) *object {
	member, err := btfbuilder.Member(o.typ, name)
	if err != nil {
		if _, err := btfbuilder.Members(o.typ); err != nil {
			m.refuseMissing("%s has no members", o.describe())
		}
		m.refuseMissing("%w", err)
	}
	if part := m.relocatedMember(o, member); part != nil {
		return part
	}
	return o.at(member)
}

// part finds a member by its name, or an element by its index.
func (o *object) part(m *memory, key value) *object {
	if name, ok := constantOf[starlark.String](key); ok {
		return o.member(m, string(name))
	}
	array, ok := btf.UnderlyingType(o.typ).(*btf.Array)
	if !ok {
		m.refuse("%s is not an array", o.describe())
	}
	if o.extent != nil {
		count := m.ints.alu(o.extent.scalarType, asm.Div, o.extent, literal(int64(m.sizeof(array.Type))))
		return m.element(o.place, array.Type, m.ints.positionBelow(m.ints.integer(key, "an index"), count), 0)
	}
	if !o.local && array.Nelems <= 1 { // its real length is known only to the code that made it
		return m.element(o.place, array.Type, m.ints.integer(key, "an index"), 0)
	}
	if i, ok := m.ints.asScalar(key); ok && i.literal && i.signed { // it counts from the end
		m.assumeLength(o.access)
	}
	return m.element(o.place, array.Type, m.ints.position(key, int(array.Nelems)), int(array.Nelems))
}

func (o *object) attribute(t *typer, name string) value {
	return t.memory.load(o.member(t.memory, name), false)
}

func (o *object) index(t *typer, key value) value { return t.memory.load(o.part(t.memory, key), false) }
