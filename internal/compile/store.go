package compile

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// encoder lays values out as a BTF type.
type encoder struct {
	*typer
	// what is being written, for messages: "the key of this map".
	what string
	// misfit is where to go if a key is too large for its type, since cutting
	// it would merge it with another. Any other value is cut short and counted.
	misfit *joinBlock
}

// encode returns the address of v as a typ, with zeros in all padding.
func (e encoder) encode(typ btf.Type, v value) ir.Operand {
	if b, ok := v.(*blob); ok && e.sizeof(typ) == b.length && b.class != sizedBytes {
		if shape, ok := blobShapeOf(typ); ok && shape == b.blobShape {
			return b.address
		}
	}
	dst := e.memory.newObject(typ)
	if !isDense(typ) {
		dst = e.memory.zeroObject(typ)
	}
	e.store(dst, v)
	return dst.base.operand
}

// isDense reports whether storing a value writes every byte of the type.
func isDense(typ btf.Type) bool {
	if _, _, ok := scalarTypeOf(typ); ok {
		return true
	}
	if _, ok := blobShapeOf(typ); ok {
		return true
	}
	s, ok := btf.UnderlyingType(typ).(*btf.Struct)
	if !ok || s.Name != codec.TupleName {
		return false
	}
	covered := 0
	for _, member := range s.Members {
		size, _ := btfbuilder.Sizeof(member.Type)
		covered += size
		if !isDense(member.Type) {
			return false
		}
	}
	return covered == int(s.Size)
}

func (e encoder) mismatch(dst *object, v value) {
	e.refuse("%s is %s, so it cannot take %s", e.what, describeStored(dst.typ), v.describe())
}

func describeStored(typ btf.Type) string {
	if shape, ok := blobShapeOf(typ); ok {
		return (&blob{blobShape: shape}).describe()
	}
	if s, ok := typ.(*btf.Struct); ok && s.Name == codec.TupleName {
		return (&tuple{items: make([]value, len(s.Members))}).describe()
	}
	if s, _, ok := scalarTypeOf(typ); ok {
		return (&scalar{scalarType: s}).describe()
	}
	return withArticle(typeName(typ))
}

// store writes to local memory. It leaves padding and omitted members alone.
func (e encoder) store(dst *object, v value) {
	if typ, size, ok := scalarTypeOf(dst.typ); ok {
		e.storeScalar(dst, typ, size, v)
		return
	}
	if shape, ok := shapeOfBlob(v); ok {
		if to, ok := blobShapeOf(dst.typ); !ok || to.class != shape.class && (to.class != fixedBytes || shape.class != text) {
			e.mismatch(dst, v)
		}
		e.storeBlob(dst, e.blobs.asBlob(v))
		return
	}
	if src, ok := v.(*object); ok {
		e.storeObject(dst, src)
		return
	}
	parts, ok := e.constants.asTuple(v)
	if !ok {
		e.mismatch(dst, v)
	}
	members, _ := btfbuilder.Members(dst.typ)
	array, isArray := btf.UnderlyingType(dst.typ).(*btf.Array)
	if parts.names == nil && len(parts.items) != len(members) && (!isArray || len(parts.items) != int(array.Nelems)) ||
		parts.names != nil && members == nil {
		e.mismatch(dst, v)
	}
	for i, item := range parts.items {
		inner := e
		switch {
		case parts.names != nil:
			inner.what = fmt.Sprintf("%s in %s", parts.names[i], e.what)
			inner.store(dst.member(e.memory, parts.names[i]), item)
		case isArray:
			inner.store(dst.part(e.memory, literal(int64(i))), item)
		default:
			inner.what = fmt.Sprintf("item %d of %s", i, e.what)
			inner.store(dst.at(members[i]), item)
		}
	}
}

// unlessFits deals with a value that does not fit at run time.
func (e encoder) unlessFits(x *scalar, limit int64, dst *object) {
	if e.misfit != nil {
		e.jumpIf(is(x, asm.JGT, limit), e.misfit)
		return
	}
	reason := fmt.Sprintf("a value was cut to fit %s (%s); declare a wider type", e.what, typeName(dst.typ))
	e.emit(&expectOp{That: is(x, asm.JLE, limit), Reason: reason})
}

// fit checks that x is within the range of typ.
func (e encoder) fit(x *scalar, typ scalarType, dst *object) {
	if typ.holds(x.scalarType) {
		return
	}
	if x.literal {
		e.refuse("this constant does not fit %s (%s)", e.what, typeName(dst.typ))
	}
	// Shift the range to start at zero, so that one unsigned test covers it.
	var bias int64
	span := uint64(math.MaxUint64) >> (64 - typ.bits)
	if typ.signed && x.signed {
		bias = 1 << (typ.bits - 1)
	} else if typ.signed || typ.bits == 64 {
		span >>= 1
	}
	e.unlessFits(e.ints.alu(unsigned64, asm.Add, x, literal(bias)), int64(span), dst)
}

func (e encoder) storeScalar(dst *object, typ scalarType, size int, v value) {
	if o, ok := v.(*object); ok && typ.pointee != nil {
		v = e.memory.addressOf(o)
	}
	x, ok := e.ints.asScalar(v)
	if !ok || typ.boolean && !x.boolean {
		e.mismatch(dst, v)
	}
	if typ.bits = min(typ.bits, 8*size); dst.bits > 0 {
		typ.bits = dst.bits
	}
	e.fit(x, typ, dst)
	bigEndian := foreign.TargetOf(dst.typ).BigEndian
	if bigEndian && dst.bits == 0 {
		x = e.compute(unsigned64, &byteswapOp{X: x, Size: size})
	}
	e.emit(&storeOp{To: dst.place, X: x, Size: size, BitOffset: dst.bitOffset, Bits: dst.bits, FromTop: bigEndian})
}

// storeOp writes a scalar to local memory. A bitfield is written a byte at a time.
type storeOp struct {
	To                    place
	X                     *scalar
	Size, BitOffset, Bits int
	// FromTop says that a bitfield starts with its highest bit, at the top of a byte.
	FromTop bool
}

func (op *storeOp) generate(g *generator) {
	address, n := g.address(op.To), g.number(op.X)
	if op.Bits == 0 {
		g.Store(address, op.Size, n)
		return
	}
	for done, shift := 0, op.BitOffset; done < op.Bits; shift, address = 0, address.Plus(1) {
		width := min(8-shift, op.Bits-done)
		from, to := done, shift
		if op.FromTop {
			from, to = op.Bits-done-width, 8-shift-width
		}
		kept := g.op(asm.And, g.Load(address, 1), ^((1<<width - 1) << to))
		g.Store(address, 1, g.ALU(asm.Or, kept, g.op(asm.LSh, g.extract(n, from, width, false), int64(to))))
		done += width
	}
}

func (e encoder) storeBlob(dst *object, src *blob) {
	to, _ := blobShapeOf(dst.typ)
	switch {
	case src.length <= to.length:
	case src.class == text && src.literal == nil:
		e.unlessFits(e.memory.load(e.memory.view(src, byteArray(src.length)).part(e.memory, literal(int64(to.length))), false).(*scalar), 0, dst)
	default:
		e.refuse("%s holds %d bytes, and this may be %d", e.what, to.length, src.length)
	}
	size := e.sizeof(dst.typ)
	e.emit(&copyBlobOp{To: dst.place, Size: size, From: src})
}

// copyBlobOp fills local memory from a blob, cut short or padded with zeros.
type copyBlobOp struct {
	To   place
	Size int
	From *blob
}

func (op *copyBlobOp) generate(g *generator) {
	g.copyBlob(g.address(op.To), op.Size, op.From)
}

func (e encoder) storeObject(dst, src *object) {
	from, to := btf.UnderlyingType(src.typ), btf.UnderlyingType(dst.typ)
	if reflect.TypeOf(from) != reflect.TypeOf(to) || from.TypeName() != to.TypeName() {
		e.mismatch(dst, src)
	}
	if e.sizeof(from) == 0 {
		e.refuse("the length of %s is not known; read it with str() or bytes()", src.describe())
	}
	src = e.memory.pin(src)
	shape, isBlob := blobShapeOf(to)
	asBytes := isBlob && shape == blobShape{fixedBytes, e.sizeof(from)}
	if !asBytes && !sameLayout(from, to) {
		e.convert(dst, src)
		return
	}
	if e.misfit == nil || !hasSlack(from) {
		e.memory.copyObject(dst.place, src)
		return
	}
	own := e.memory.newObject(src.typ)
	e.memory.copyObject(own.place, src)
	e.copyKey(dst.place, own, false)
}

// convert stores an array or a struct part by part, where its bytes would mean
// something else at dst.
func (e encoder) convert(dst, src *object) {
	move := func(dst, src *object) {
		e.spend(1)
		if _, isFloat := btf.UnderlyingType(src.typ).(*btf.Float); isFloat && sameLayout(src.typ, dst.typ) {
			e.memory.copyObject(dst.place, src)
		} else {
			e.store(dst, e.memory.load(src, false))
		}
	}
	switch from := btf.UnderlyingType(src.typ).(type) {
	case *btf.Array:
		to := btf.UnderlyingType(dst.typ).(*btf.Array)
		if codec.IsChar(to.Type) && e.sizeof(from.Type) == 1 && from.Nelems <= maxString {
			e.storeBlob(dst, e.memory.readString(src.place, int(from.Nelems), false))
			return
		}
		if from.Nelems != to.Nelems {
			e.mismatch(dst, src)
		}
		for i := range int64(from.Nelems) {
			move(dst.part(e.memory, literal(i)), src.part(e.memory, literal(i)))
		}
		return
	case *btf.Struct:
		if !slices.ContainsFunc(from.Members, func(m btf.Member) bool { return m.Name == "" }) {
			for _, member := range from.Members {
				move(dst.member(e.memory, member.Name), src.at(member))
			}
			return
		}
	}
	e.refuse("%s is %s with other members than this one; store them one by one", e.what, describeStored(dst.typ))
}

// sameLayout reports whether the same bytes mean the same in both types.
func sameLayout(a, b btf.Type) bool {
	sameMembers := func(x, y []btf.Member) bool {
		return slices.EqualFunc(x, y, func(m, n btf.Member) bool {
			return m.Name == n.Name && m.Offset == n.Offset && m.BitfieldSize == n.BitfieldSize && sameLayout(m.Type, n.Type)
		})
	}
	a, b = btf.UnderlyingType(a), btf.UnderlyingType(b)
	if foreign.TargetOf(a).BigEndian != foreign.TargetOf(b).BigEndian {
		return false
	}
	x, xSize, isScalar := scalarTypeOf(a)
	y, ySize, bothScalar := scalarTypeOf(b)
	if isScalar || bothScalar {
		return xSize == ySize && x.signed == y.signed && x.boolean == y.boolean
	}
	switch a := a.(type) {
	case *btf.Array:
		b, ok := b.(*btf.Array)
		return ok && a.Nelems == b.Nelems && codec.IsChar(a.Type) == codec.IsChar(b.Type) && (codec.IsChar(a.Type) || sameLayout(a.Type, b.Type))
	case *btf.Struct:
		b, ok := b.(*btf.Struct)
		return ok && a.Size == b.Size && sameMembers(a.Members, b.Members)
	case *btf.Union:
		b, ok := b.(*btf.Union)
		return ok && a.Size == b.Size && sameMembers(a.Members, b.Members)
	}
	aSize, _ := btfbuilder.Sizeof(a)
	bSize, _ := btfbuilder.Sizeof(b)
	return reflect.TypeOf(a) == reflect.TypeOf(b) && aSize == bSize
}

// copyKey copies part by part into zeroed memory, leaving behind whatever lies
// in padding or after the end of a string. In a union, what follows a NUL may
// belong to another member, and so it is kept.
func (e encoder) copyKey(dst place, src *object, inUnion bool) {
	e.spend(1)
	copyMembers := func(members []btf.Member, inUnion bool) {
		for _, member := range members {
			part, to := src.at(member), dst
			to.offset += part.offset - src.offset
			if part.bits == 0 {
				e.copyKey(to, part, inUnion)
				continue
			}
			bits := e.memory.loadScalar(part, unsigned64, 8)
			e.emit(&storeOp{To: to, X: bits, Size: 8, BitOffset: part.bitOffset, Bits: part.bits, FromTop: foreign.TargetOf(part.typ).BigEndian})
		}
	}
	switch typ := btf.UnderlyingType(src.typ).(type) {
	case *btf.Struct:
		copyMembers(typ.Members, inUnion)
		return
	case *btf.Union:
		copyMembers(typ.Members, true)
		return
	case *btf.Array:
		if codec.IsChar(typ.Type) && !inUnion && typ.Nelems > 0 {
			e.storeBlob(&object{typ: typ, place: dst}, e.memory.readString(src.place, int(typ.Nelems), false))
			return
		}
		if hasSlack(typ.Type) {
			for i := range int64(typ.Nelems) {
				e.copyKey(e.memory.element(dst, typ.Type, literal(i), 0).place, e.memory.element(src.place, typ.Type, literal(i), 0), inUnion)
			}
			return
		}
	}
	e.memory.copyObject(dst, src)
}

// hasSlack reports whether equal values of a type may differ in memory.
func hasSlack(typ btf.Type) bool {
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Array:
		return codec.IsChar(typ.Type) || hasSlack(typ.Type)
	case *btf.Union:
		return slices.ContainsFunc(typ.Members, func(m btf.Member) bool { return hasSlack(m.Type) })
	case *btf.Struct:
		return true
	}
	return false
}
