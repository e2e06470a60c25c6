package compile

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// memory reads typed memory into values, and makes the probe's own buffers.
type memory struct {
	*builder
	ints *ints
}

func (m *memory) newObject(typ btf.Type) *object {
	return &object{typ: typ, place: localPlace(newBuffer(m.sizeof(typ)))}
}

func (m *memory) zeroObject(typ btf.Type) *object {
	o, size := m.newObject(typ), wholeWords(m.sizeof(typ))
	m.spend(size / 64)
	m.emit(&zeroOp{To: o.base.operand, Size: size})
	return o
}

// zeroOp clears a buffer.
type zeroOp struct {
	To   ir.Operand
	Size int
}

func (op *zeroOp) generate(g *generator) {
	g.zero(op.To, op.Size)
}

// view sees a blob's memory as another type.
func (m *memory) view(b *blob, typ btf.Type) *object {
	return &object{typ: typ, place: localPlace(b.address)}
}

func byteArray(n int) btf.Type { return btfbuilder.Array(btfbuilder.U8, uint32(n)) }

func (m *memory) addressOf(o *object) *scalar {
	if o.local {
		m.refuse("%s is the probe's own copy, and has no address", o.describe())
	}
	s := m.compute(pointerTo(o.typ), &addressOp{Base: o.base, Offset: o.offset, Access: o.access})
	s.trusted, s.argument, s.kernel = o.base.trusted, o.base.argument, o.base.kernel
	return s
}

// addressOp is a pointer plus an offset. It keeps the type that the verifier knows.
type addressOp struct {
	Base   *scalar
	Offset int64
	Access *assemble.Relocation
}

func (op *addressOp) evaluate(g *generator) ir.Operand {
	return g.displace(g.op(asm.Add, op.Base.operand, op.Offset), op.Access)
}

// copyObject copies all of src to local memory.
func (m *memory) copyObject(dst place, src *object) {
	size := m.sizeof(src.typ)
	m.emit(&copyOp{To: dst, From: m.pin(src).place, Size: size})
}

// copyOp copies from any memory to local memory.
type copyOp struct {
	To, From place
	Size     int
}

func (op *copyOp) generate(g *generator) {
	g.readInto(g.address(op.To), ir.Imm(int64(op.Size)), op.From)
}

// scalarTypeOf tells how a value of a BTF type lies in a register.
func scalarTypeOf(typ btf.Type) (result scalarType, size int, ok bool) {
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Int:
		result, size = scalarType{signed: typ.Encoding&btf.Signed != 0, boolean: typ.Encoding&btf.Bool != 0}, int(typ.Size)
	case *btf.Enum:
		result, size = scalarType{signed: typ.Signed}, int(typ.Size)
	case *btf.Pointer:
		if result, size = pointerTo(typ.Target), 8; foreign.TargetOf(typ).Narrow {
			return result, 4, true
		}
	}
	result.bits = 8 * size
	return result, size, size == 1 || size == 2 || size == 4 || size == 8
}

// load reads an object as far as it is a plain value. Local memory may change
// later, so an aggregate there is copied if snapshot is set.
func (m *memory) load(o *object, snapshot bool) value {
	if shape, ok := compilerBlob(o.typ); ok {
		b := newBlob(shape)
		m.copyObject(localPlace(b.address), o)
		return b
	}
	if s, ok := m.goString(o); ok {
		return s
	}
	if i, ok := asGoInterface(o); ok {
		return i
	}
	if typ, size, ok := scalarTypeOf(o.typ); ok {
		return m.loadScalar(o, typ, size)
	}
	switch typ := btf.UnderlyingType(o.typ).(type) {
	case *btf.Array:
		if codec.IsChar(typ.Type) && typ.Nelems > 1 && typ.Nelems <= maxString {
			s := m.readString(m.pin(o).place, int(typ.Nelems), false)
			if !o.local {
				s.array = o
			}
			return s
		}
	case *btf.Struct:
		if typ.Name == codec.TupleName {
			items := make([]value, len(typ.Members))
			for i, member := range typ.Members {
				items[i] = m.load(o.at(member), snapshot)
			}
			return &tuple{items: items}
		}
	case *btf.Int, *btf.Float:
		m.refuse("a probe cannot compute with %s; emit the struct that holds it, or read it with bytes()", o.describe())
	}
	if o.local && (snapshot || o.indexes != nil) {
		own := m.newObject(o.typ)
		m.copyObject(own.place, o)
		return own
	}
	return o
}

func (m *memory) loadScalar(o *object, typ scalarType, size int) *scalar {
	if o.access != nil {
		m.assumeScalar(o.access)
		if o.bits > 0 {
			typ.bits = o.bits
			return m.ints.narrow(typ, 64-o.bits, &bitfieldOp{From: o.place})
		}
	}
	if o.bits > 0 {
		typ.bits, size = o.bits, (o.bitOffset+o.bits+7)/8
		if size > 8 {
			m.refuse("a probe cannot read a bitfield that is spread over more than 8 bytes")
		}
	}
	word := &loadOp{From: o.place, Size: size, Bitfield: o.bits > 0}
	if foreign.TargetOf(o.typ).BigEndian { // whose bitfields count from the top bit
		swapped := &byteswapOp{X: m.compute(unsigned64, word), Size: size}
		return m.ints.narrow(typ, 8*size-o.bitOffset-cmp.Or(o.bits, 8*size), swapped)
	}
	if o.bits == 0 && !typ.signed && !typ.boolean {
		return m.compute(typ, word)
	}
	return m.ints.narrow(typ, o.bitOffset, word)
}

// loadOp reads up to 8 bytes from any memory, and extends them with zeros.
type loadOp struct {
	From     place
	Size     int
	Bitfield bool
}

func (op *loadOp) evaluate(g *generator) ir.Operand {
	if op.From.local && !op.Bitfield {
		return g.Load(g.address(op.From), op.Size)
	}
	buffer, width := newBuffer(8), op.Size
	if op.Bitfield {
		g.zero(buffer, 8)
		width = 8
	}
	g.readInto(buffer, ir.Imm(int64(op.Size)), op.From)
	return g.Load(buffer, width)
}

func (m *memory) element(first place, typ btf.Type, i *scalar, count int) *object {
	if element := m.relocatedElement(first, typ, i, count); element != nil {
		return element
	}
	element, stride := &object{typ: typ, place: first}, m.sizeof(typ)
	element.extent = nil
	switch {
	case i.literal:
		element.offset += i.operand.Imm * int64(stride)
	case first.local:
		element.indexes = append(slices.Clip(first.indexes), subscript{i, count, stride})
	default:
		element.base = m.ints.alu(unsigned64, asm.Add, first.base, m.ints.alu(signed64, asm.Mul, i, literal(int64(stride))))
		element.base.kernel = first.base.kernel
	}
	return element
}
