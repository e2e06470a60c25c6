package compile

import (
	"fmt"
	"slices"
	"weak"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/foreign"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// place is an address.
type place struct {
	base   *scalar
	offset int64
	// local memory is the probe's own, or a map's. The rest is the kernel's or
	// a process's, and is read through helpers, which can fail.
	local   bool
	indexes []subscript // of local memory
	// extent is the size in bytes of a tracepoint's field of any length. What
	// lies after it belongs to another field, or to an earlier event.
	extent *scalar
}

type subscript struct {
	index         *scalar
	count, stride int
}

func localPlace(address ir.Operand) place {
	return place{base: &scalar{operand: address}, local: true}
}

func (g *generator) address(p place) ir.Operand {
	if !p.local {
		return g.op(asm.Add, g.LowBits(g.number(p.base), 64), p.offset)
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

func (o *object) describe() string { return withArticle(btfbuilder.Name(o.typ)) }

func (t *typer) sizeof(typ btf.Type) int {
	size, err := foreign.Sizeof(typ)
	t.check(err)
	return size
}

func (t *typer) newObject(typ btf.Type) *object {
	return &object{typ: typ, place: localPlace(newBuffer(t.sizeof(typ)))}
}

func (t *typer) zeroObject(typ btf.Type) *object {
	o, size := t.newObject(typ), wholeWords(t.sizeof(typ))
	t.spend(size / 64)
	t.then(func(g *generator) { g.zero(o.base.operand, size) })
	return o
}

// view sees a blob's memory as another type.
func (t *typer) view(b *blob, typ btf.Type) *object {
	return &object{typ: typ, place: localPlace(b.address)}
}

func byteArray(n int) btf.Type { return btfbuilder.Array(btfbuilder.U8, uint32(n)) }

func (t *typer) addressOf(o *object) *scalar {
	if o.local {
		t.refuse("%s is the probe's own copy, and has no address", o.describe())
	}
	s := t.compute(pointerTo(o.typ), func(g *generator) ir.Operand { return g.op(asm.Add, o.base.operand, o.offset) })
	s.trusted, s.argument, s.kernel = o.base.trusted, o.base.argument, o.base.kernel
	return s
}

// copyObject copies all of src to local memory.
func (t *typer) copyObject(dst place, src *object) {
	size := t.sizeof(src.typ)
	t.then(func(g *generator) { g.readInto(g.address(dst), ir.Imm(int64(size)), src.place) })
}

// readInto copies size bytes. Where a read fails, the helper zeroes them.
func (g *generator) readInto(dst, size ir.Operand, src place) {
	if src.local && size.IsConstant() {
		g.copy(dst, g.address(src), int(size.Imm))
		return
	}
	g.expect(g.probeRead("", dst, size, src), asm.JSGE, ir.Imm(0), failedRead)
}

const failedRead = "a memory read failed and gave zeros: the address was bad, or its page was not in memory"

// probeRead calls the helper for kernel or for user memory. Kernels built with
// gcc do not say in BTF which a pointer leads to, but the address does.
func (g *generator) probeRead(suffix string, dst, size ir.Operand, src place) ir.Operand {
	address := g.address(src)
	if src.local || src.base.kernel {
		return g.Call("probe_read_kernel"+suffix, dst, size, address)
	}
	result := g.NewReg()
	read := func(helper string) func() {
		return func() { g.Set(result, g.Call(helper+suffix, dst, size, address)) }
	}
	inTopBit := address
	if g.typer.target.Arch() == hook.ARM64 { // the top byte of a user address may be a tag
		inTopBit = g.op(asm.LSh, address, 8)
	}
	g.either(inTopBit, asm.JSLT, ir.Imm(0), read("probe_read_kernel"), read("probe_read_user"))
	return result
}

// scalarTypeOf tells how a value of a BTF type lies in a register.
func scalarTypeOf(typ btf.Type) (result scalarType, size int, ok bool) {
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Int:
		result, size = scalarType{signed: typ.Encoding&btf.Signed != 0, boolean: typ.Encoding&btf.Bool != 0}, int(typ.Size)
	case *btf.Enum:
		result, size = scalarType{signed: typ.Signed}, int(typ.Size)
	case *btf.Pointer:
		result, size = pointerTo(typ.Target), 8
	}
	result.bits = 8 * size
	return result, size, size == 1 || size == 2 || size == 4 || size == 8
}

// narrow makes a value of a type from the bits of a word, starting at shift.
func (t *typer) narrow(typ scalarType, shift int, word func(*generator) ir.Operand) *scalar {
	bits := typ.bits
	if typ.boolean {
		typ = boolType
	}
	return t.compute(typ, func(g *generator) ir.Operand {
		n := g.extract(word(g), shift, bits, typ.signed)
		if typ.boolean {
			return g.op(asm.RSh, g.ALU(asm.Sub, ir.Imm(0), n), 63)
		}
		return n
	})
}

// load reads an object as far as it is a plain value. Local memory may change
// later, so an aggregate there is copied if snapshot is set.
func (t *typer) load(o *object, snapshot bool) value {
	if shape, ok := compilerBlob(o.typ); ok {
		b := newBlob(shape)
		t.copyObject(localPlace(b.address), o)
		return b
	}
	if s, ok := t.goString(o); ok {
		return s
	}
	if typ, size, ok := scalarTypeOf(o.typ); ok {
		return t.loadScalar(o, typ, size)
	}
	switch typ := btf.UnderlyingType(o.typ).(type) {
	case *btf.Array:
		if codec.IsChar(typ.Type) && typ.Nelems > 1 && typ.Nelems <= maxString {
			s := t.readString(o.place, int(typ.Nelems), false)
			if !o.local {
				s.array = o
			}
			return s
		}
	case *btf.Struct:
		if typ.Name == codec.TupleName {
			items := make([]value, len(typ.Members))
			for i, member := range typ.Members {
				items[i] = t.load(o.at(member), snapshot)
			}
			return &tuple{items: items}
		}
	case *btf.Int, *btf.Float:
		t.refuse("a probe cannot compute with %s; emit the struct that holds it, or read it with bytes()", o.describe())
	}
	if o.local && (snapshot || o.indexes != nil) {
		own := t.newObject(o.typ)
		t.copyObject(own.place, o)
		return own
	}
	return o
}

func (t *typer) loadScalar(o *object, typ scalarType, size int) *scalar {
	t.check(foreign.CheckValues(o.typ))
	if o.bits > 0 {
		if typ.bits, size = o.bits, (o.bitOffset+o.bits+7)/8; size > 8 {
			t.refuse("a probe cannot read a bitfield that is spread over more than 8 bytes")
		}
	}
	word := func(g *generator) ir.Operand {
		if o.local && o.bits == 0 {
			return g.Load(g.address(o.place), size)
		}
		buffer, width := newBuffer(8), size
		if o.bits > 0 {
			g.zero(buffer, 8)
			width = 8
		}
		g.readInto(buffer, ir.Imm(int64(size)), o.place)
		return g.Load(buffer, width)
	}
	if o.bits == 0 && !typ.signed && !typ.boolean {
		return t.compute(typ, word)
	}
	return t.narrow(typ, o.bitOffset, word)
}

func (o *object) at(member btf.Member) *object {
	part := &object{typ: member.Type, place: o.place, bitOffset: int(member.Offset % 8), bits: int(member.BitfieldSize)}
	part.offset += int64(member.Offset / 8)
	return part
}

func (o *object) member(t *typer, name string) *object {
	member, err := btfbuilder.Member(o.typ, name)
	if err != nil {
		if _, err := btfbuilder.Members(o.typ); err != nil {
			t.refuseMissing("%s has no members", o.describe())
		}
		t.refuseMissing("%w", err)
	}
	return o.at(member)
}

// part finds a member by its name, or an element by its index.
func (o *object) part(t *typer, key value) *object {
	if name, ok := constantOf[starlark.String](key); ok {
		return o.member(t, string(name))
	}
	array, ok := btf.UnderlyingType(o.typ).(*btf.Array)
	if !ok {
		t.refuse("%s is not an array", o.describe())
	}
	if o.extent != nil {
		count := t.alu(o.extent.scalarType, asm.Div, o.extent, literal(int64(t.sizeof(array.Type))))
		return t.element(o.place, array.Type, t.positionBelow(t.integer(key, "an index"), count), 0)
	}
	if !o.local && array.Nelems <= 1 { // its real length is known only to the code that made it
		return t.element(o.place, array.Type, t.integer(key, "an index"), 0)
	}
	return t.element(o.place, array.Type, t.position(key, int(array.Nelems)), int(array.Nelems))
}

func (t *typer) element(first place, typ btf.Type, i *scalar, count int) *object {
	element, stride := &object{typ: typ, place: first}, t.sizeof(typ)
	element.extent = nil
	switch {
	case i.literal:
		element.offset += i.operand.Imm * int64(stride)
	case first.local:
		element.indexes = append(slices.Clip(first.indexes), subscript{i, count, stride})
	default:
		element.base = t.alu(unsigned64, asm.Add, first.base, t.alu(signed64, asm.Mul, i, literal(int64(stride))))
		element.base.kernel = first.base.kernel
	}
	return element
}

func (o *object) attribute(t *typer, name string) value { return t.load(o.member(t, name), false) }
func (o *object) index(t *typer, key value) value       { return t.load(o.part(t, key), false) }

// target is the memory that a pointer leads to.
func (s *scalar) target(t *typer) *object {
	typ := s.pointee
	switch declared := btf.UnderlyingType(typ).(type) {
	case *btf.Void:
		t.refuseMissing("a void pointer leads to nothing with a type; give it one with cast(pointer, btf.pointer(type))")
	case *btf.Fwd:
		var err error
		if typ = t.script.Pointees()[weak.Make(declared)]; typ == nil && !t.target.Kind().IsUser() {
			typ, err = t.kernel.Lookup(fmt.Sprintf("%s %s", declared.Kind, declared.Name))
		}
		if typ == nil || err != nil {
			t.refuseMissing("%s is declared but not defined; cast() the pointer to a type that is", btfbuilder.Name(declared))
		}
	}
	return &object{typ: typ, place: place{base: s}}
}

func (s *scalar) attribute(t *typer, name string) value {
	if s.pointee == nil {
		t.refuseMissing(`%s has no .%s; if it is an address, give it a type: cast(x, btf.pointer(btf.kernel["struct NAME"]))`, s.describe(), name)
	}
	return s.target(t).attribute(t, name)
}

func (s *scalar) index(t *typer, key value) value {
	if name, ok := constantOf[starlark.String](key); ok {
		return s.attribute(t, string(name))
	}
	if s.pointee == nil {
		t.refuse("%s cannot be indexed; if it is an address, give it a type: cast(x, btf.pointer(btf.u64))", s.describe())
	}
	first := s.target(t)
	return t.load(t.element(first.place, first.typ, t.integer(key, "an index"), 0), false)
}
