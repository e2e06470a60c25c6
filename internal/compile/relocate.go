package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// In a probe for other kernels, a place in one of the kernel's structs has an access: the path to it
// from a struct that has a name. The loader works out its offset. Everything else that the probe takes
// from the type, such as a member's width, is an assumption that the verifier checks as the object loads.

// rootOf starts an access at a type, or gives nil if its layout is the same everywhere.
func (m *memory) rootOf(typ btf.Type) *assemble.Relocation {
	root := btf.UnderlyingType(typ)
	if _, composite := typegraph.Members(root); !composite || m.elsewhere == nil || !m.elsewhere.IsKernelType(root) {
		return nil
	}
	if root.TypeName() == "" {
		root = btf.QualifiedType(typ) // a typedef, with luck
	}
	if root.TypeName() == "" {
		m.onlyHere("this access", "another kernel cannot look up a struct that has no name; reach it as a member of one that has")
	}
	return &assemble.Relocation{Root: root, Path: []int{0}}
}

// memberIndexes is the way to a member through the anonymous ones that hold it.
func memberIndexes(typ btf.Type, name string) []int {
	members, _ := typegraph.Members(btf.UnderlyingType(typ))
	for i, member := range members {
		if member.Name == name {
			return []int{i}
		}
		if member.Name == "" {
			if inner := memberIndexes(member.Type, name); inner != nil {
				return append([]int{i}, inner...)
			}
		}
	}
	return nil
}

// relocatedMember is object.at for a struct that another kernel may lay out differently, and otherwise nil.
func (m *memory) relocatedMember(o *object, member btf.Member) *object {
	access := o.access
	if access == nil && !o.local && !o.pinned {
		access = m.rootOf(o.typ)
	}
	if access == nil {
		return nil
	}
	part := &object{typ: member.Type, place: o.place, bits: int(member.BitfieldSize)}
	part.access = access.Into(memberIndexes(o.typ, member.Name)...)
	return part
}

// relocatedElement is memory.element where the stride may differ, and otherwise nil.
func (m *memory) relocatedElement(first place, typ btf.Type, i *scalar, count int) *object {
	element := &object{typ: typ, place: first}
	var stride *assemble.Relocation
	switch {
	case first.access != nil:
		element.access = first.access.Into(0)
		stride = element.access.About(assemble.FieldSize)
		if count > 0 && i.literal {
			element.access = first.access.Into(int(i.operand.Imm))
			return element
		} else if count > 0 {
			m.assumeLength(first.access)
		}
	case first.local, first.pinned, m.rootOf(typ) == nil:
		return nil
	default:
		stride = m.rootOf(typ).About(assemble.TypeSize)
	}
	element.extent = nil
	element.base = m.ints.alu(unsigned64, asm.Add, first.base, m.ints.alu(signed64, asm.Mul, i, m.compute(unsigned(31), &factOp{stride})))
	element.base.kernel = first.base.kernel
	return element
}

// factOp is a number that the loader supplies.
type factOp struct{ Fact *assemble.Relocation }

func (op *factOp) evaluate(g *generator) ir.Operand { return g.Relocated(op.Fact) }

// displace adds the offset of an access, if there is one, to an address.
func (g *generator) displace(address ir.Operand, access *assemble.Relocation) ir.Operand {
	if access == nil {
		return address
	}
	return g.ALU(asm.Add, address, g.Relocated(access))
}

// bitfieldOp reads a bitfield, wherever in its word it is, into the top bits of a word.
type bitfieldOp struct{ From place }

func (op *bitfieldOp) evaluate(g *generator) ir.Operand {
	buffer, access := newBuffer(8), op.From.access
	g.zero(buffer, 8)
	g.readInto(buffer, g.Clamp(g.Relocated(access.About(assemble.FieldSize)), 8), op.From)
	return g.ALU(asm.LSh, g.Load(buffer, 8), g.Relocated(access.About(assemble.FieldLeftShift)))
}

type assumeOp struct{ That ir.Assumption }

func (op *assumeOp) generate(g *generator) { g.Assume(op.That) }

// assume needs a fact to be as it is here.
func (m *memory) assume(fact *assemble.Relocation, otherwise string) {
	m.emit(&assumeOp{ir.Assumption{Fact: fact, Is: fact.Value(), Otherwise: fact.Differs(otherwise)}})
}

// assumeScalar needs an integer to keep its width and its sign. A loader itself refuses a member that became another kind of thing.
func (m *memory) assumeScalar(access *assemble.Relocation) {
	field := access.Field()
	switch {
	case isPointer(field.Type):
	case field.Name == "": // loaders know only the size of an element
		m.assume(access.About(assemble.FieldSize), "has elements of another width")
	default:
		m.assume(access.About(assemble.FieldRightShift), "has another width")
		// The sign of a plain char, and of an enum, depends on how the kernel was built.
		if integer, ok := btf.As[*btf.Int](field.Type); ok && integer.Name != "char" {
			m.assume(access.About(assemble.FieldSigned), "has another sign")
		}
	}
}

// assumeLength needs an array to keep its number of elements.
func (m *memory) assumeLength(access *assemble.Relocation) {
	if access == nil {
		return
	}
	array, _ := btf.As[*btf.Array](access.Field().Type)
	m.emit(&assumeOp{ir.Assumption{
		Fact: access.About(assemble.FieldSize), Is: int64(array.Nelems), Unit: access.Into(0).About(assemble.FieldSize),
		Otherwise: access.Differs("has another length"),
	}})
}

// pin is for code that takes an object as a whole. It assumes that the object's layout is as it is here.
func (m *memory) pin(o *object) *object {
	if m.elsewhere == nil || o.local || o.pinned {
		return o
	}
	m.assumeLayout(o.typ, o.access)
	return &object{typ: o.typ, place: place{base: m.addressOf(o), extent: o.extent, pinned: true}}
}

// assumeLayout needs every part of a type to be where it is here. access is where the type lies, or nil.
func (m *memory) assumeLayout(typ btf.Type, access *assemble.Relocation) {
	if m.elsewhere != nil {
		(&layoutCheck{memory: m, whole: typ, start: access}).visit(typ, access, true)
	}
}

// layoutCheck goes over the parts of one object.
type layoutCheck struct {
	*memory
	whole btf.Type
	// start is where the object lies in a larger one, or nil. That may differ.
	start *assemble.Relocation
	parts int
}

func (c *layoutCheck) visit(typ btf.Type, access *assemble.Relocation, isNamed bool) {
	const mostParts = 100
	if c.sizeof(typ) == 0 {
		return
	}
	switch _, _, isScalar := scalarTypeOf(typ); {
	case access == nil:
		if access = c.rootOf(typ); access != nil {
			c.assume(access.About(assemble.TypeSize), "has another size")
		}
	case isScalar:
		c.assumeScalar(access)
	case isNamed:
		c.assume(access.About(assemble.FieldSize), "has another size")
	}
	if array, ok := btf.As[*btf.Array](typ); ok && access != nil {
		c.visit(array.Type, access.Into(0), true)
	} else if ok {
		c.visit(array.Type, nil, true)
	}
	members, _ := typegraph.Members(btf.UnderlyingType(typ))
	for i, member := range members {
		if _, _, isScalar := scalarTypeOf(member.Type); access == nil {
			c.visit(member.Type, nil, true)
		} else if member.Name != "" || !isScalar { // or it is padding
			if c.parts++; c.parts > mostParts {
				c.onlyHere("a whole "+typeName(c.whole), "it has too many members to compare with another kernel's; take those that you need")
			}
			c.place(access.Into(i), member)
			c.visit(member.Type, access.Into(i), member.Name != "")
		}
	}
}

func (c *layoutCheck) place(access *assemble.Relocation, member btf.Member) {
	if member.Name == "" || c.sizeof(member.Type) == 0 {
		return
	}
	distance := access.Value()
	if c.start != nil {
		distance -= c.start.Value()
	}
	c.emit(&assumeOp{ir.Assumption{Fact: access, Is: distance, Beyond: c.start, Otherwise: access.Differs("is in another place")}})
	if member.BitfieldSize > 0 {
		c.assume(access.About(assemble.FieldLeftShift), "is in another place")
	}
}
