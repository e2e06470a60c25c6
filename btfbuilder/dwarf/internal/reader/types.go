package reader

import (
	"debug/dwarf"
	"math"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Base type encodings.
const (
	encodingAddress      = 0x01
	encodingBoolean      = 0x02
	encodingComplex      = 0x03
	encodingFloat        = 0x04
	encodingSigned       = 0x05
	encodingSignedChar   = 0x06
	encodingUnsigned     = 0x07
	encodingUnsignedChar = 0x08
	encodingUTF          = 0x10
)

// alias makes the entry stand for another type, or for void.
func (w *worker) alias(e *entry, target uint32) { w.addNode(e.pos, 0, flat.Info(flat.Void, 0), target) }

func (w *worker) derived(e *entry) {
	kind, target := derivedKinds[e.tag], w.ref(e, slotType)
	if kind != flat.Typedef {
		w.open(e, actSkip, 0, flat.Info(kind, 0), target)
	} else if name := w.name(e, slotName); len(w.text(name)) > 0 {
		w.open(e, actSkip, name, flat.Info(kind, 0), target)
	} else {
		w.alias(e, target)
	}
}

func (w *worker) otherType(e *entry) {
	switch target := w.ref(e, slotType); e.tag {
	case dwarf.TagBaseType:
		w.baseType(e)
	case dwarf.TagEnumerationType:
		w.enum(e)
	case dwarf.TagArrayType:
		if e.flag(slotVector) && e.present(slotSize) {
			w.paddedVector(e)
		} else if !e.unit.byGCC && w.isPaddedAtomic(target) {
			w.paddedArrays = append(w.paddedArrays, uint32(e.pos))
			w.opaque(e)
		} else {
			w.open(e, actSkip, 0, flat.Info(flat.Array, 0), 0, target, w.indexType(), 0)
		}
	case dwarf.TagSubroutineType:
		if e.unit.language == languageGo {
			w.omit(funcValues, w.name(e, slotName))
			w.addNode(e.pos, 0, flat.Info(flat.Pointer, 0), 0)
		} else {
			w.open(e, actParameter, 0, flat.Info(flat.Proto, 0), target)
		}
	case dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		w.omitTarget(references, e)
		w.addNode(e.pos, 0, flat.Info(flat.Pointer, 0), target)
	case dwarf.TagUnspecifiedType:
		if string(w.text(w.name(e, slotName))) == "decltype(nullptr)" {
			w.addNode(e.pos, 0, flat.Info(flat.Pointer, 0), 0)
		} else {
			w.alias(e, 0)
		}
	case dwarf.TagPtrToMemberType:
		size := uint64(e.unit.format.addressSize)
		if member := new(entry); w.underlying(e, member) && member.tag == dwarf.TagSubroutineType {
			size *= 2
		}
		w.omitTarget(memberPointers, e)
		w.addNode(e.pos, w.bytesRecord(size)...)
	case dwarf.TagAtomicType, dwarf.TagPackedType, dwarf.TagSharedType, dwarf.TagImmutableType, dwarf.TagTemplateAlias:
		w.alias(e, target)
	default:
		w.opaque(e)
	}
}

// paddedVector counts the padding as elements: clang's vector of three floats
// takes the room of four.
func (w *worker) paddedVector(e *entry) {
	var element entry
	var each uint64
	if w.underlying(e, &element) && element.value[slotEncoding] != encodingBoolean { // which are single bits
		each, _ = element.number(slotSize)
	}
	size, _ := e.number(slotSize)
	if each == 0 || size%each != 0 || size > math.MaxUint32 {
		w.opaque(e)
		return
	}
	w.addNode(e.pos, 0, flat.Info(flat.Array, 0), 0, w.ref(e, slotType), w.indexType(), uint32(size/each))
}

// isPaddedAtomic reports whether the type at pos is an atomic struct that clang
// pads to a power of two. Its DWARF has the size without the padding, by which an
// array's elements would be misplaced.
func (w *worker) isPaddedAtomic(pos uint32) bool {
	const largestPadded = 16
	var e entry
	for i := 0; pos != 0 && i < maxChain; i++ {
		w.follow(pos, &e)
		if pos = w.ref(&e, slotType); e.tag == dwarf.TagAtomicType {
			if !w.underlyingAt(pos, &e) {
				return false
			}
			size, _ := e.number(slotSize)
			return size < largestPadded && size&(size-1) != 0
		}
		if e.action != actDerived || e.tag == dwarf.TagPointerType {
			break
		}
	}
	return false
}

// reversed reports whether a base type has the other byte order than its file.
func (e *entry) reversed() bool {
	const big, little = 1, 2
	order := e.value[slotEndianity]
	return e.tag == dwarf.TagBaseType && (order == big && !e.unit.BigEndian || order == little && e.unit.BigEndian)
}

// opaque keeps only the size of a type that BTF has no kind for.
func (w *worker) opaque(e *entry) {
	size, _ := e.number(slotSize)
	w.omit(opaqueTypes, w.name(e, slotName))
	w.addNode(e.pos, w.bytesRecord(size)...)
}

func (w *worker) bytesRecord(size uint64) []uint32 {
	element := w.addExtra(w.keyOf([]byte("unsigned char")), flat.Info(flat.Int, 0), 1, 8)
	return []uint32{0, flat.Info(flat.Array, 0), 0, element, w.indexType(), uint32(min(size, math.MaxUint32))}
}

// indexType is the index type of every array. BTF wants one, and nothing reads it.
func (w *worker) indexType() uint32 {
	if w.index == 0 {
		w.index = w.addExtra(w.keyOf([]byte("int")), flat.Info(flat.Int, 0), 4, flat.IntSigned|32)
	}
	return w.index
}

var floatNames = map[uint64]string{2: "_Float16", 4: "float", 8: "double", 12: "long double", 16: "long double"}

func (w *worker) baseType(e *entry) {
	name := w.name(e, slotName)
	if name == 0 {
		name = w.keyOf([]byte("__unnamed__"))
	}
	size, _ := e.number(slotSize)
	var flags uint32
	switch encoding := e.value[slotEncoding]; {
	case size == 0: // Rust's () and !
		w.addNode(e.pos, 0, flat.Info(flat.Struct, 0), 0)
		return
	case size > 1 && e.reversed():
		w.omit(reversedTypes, name)
		w.addNode(e.pos, w.bytesRecord(size)...)
		return
	case encoding == encodingFloat && floatNames[size] != "":
		w.addNode(e.pos, w.floatRecord(name, size)...)
		return
	case encoding == encodingComplex && size%2 == 0 && floatNames[size/2] != "":
		w.omit(complexTypes, name)
		part := w.addExtra(w.floatRecord(w.keyOf([]byte(floatNames[size/2])), size/2)...)
		w.addNode(e.pos, 0, flat.Info(flat.Array, 0), 0, part, w.indexType(), 2)
		return
	case size > 16 || size&(size-1) != 0:
		w.opaque(e)
		return
	case encoding == encodingBoolean:
		flags = flat.IntBool
	case signedEncoding(encoding):
		flags = flat.IntSigned
	case encoding != encodingUnsigned && encoding != encodingUnsignedChar && encoding != encodingUTF && encoding != encodingAddress:
		w.opaque(e)
		return
	}
	w.addNode(e.pos, name, flat.Info(flat.Int, 0), uint32(size), flags|uint32(8*size))
}

func (w *worker) floatRecord(name uint32, size uint64) []uint32 {
	if w.in.features.NoFloats {
		return []uint32{name, flat.Info(flat.Int, 0), uint32(size), uint32(8 * size)}
	}
	return []uint32{name, flat.Info(flat.Float, 0), uint32(size)}
}

func signedEncoding(encoding uint64) bool {
	return encoding == encodingSigned || encoding == encodingSignedChar
}

// tagName returns the scoped name of a struct, union or enum, with a key that
// is the same for the same text.
func (w *worker) tagName(e *entry) uint32 {
	if name := w.scopedDeclarations[w.ref(e, slotOrigin)]; name != 0 {
		return name
	}
	name := w.canonical(w.qualified(w.name(e, slotName)))
	if w.top.scope != 0 && e.flag(slotDeclaration) {
		w.scopedDeclarations[uint32(e.pos)] = name
	}
	return name
}

func (w *worker) enum(e *entry) {
	if e.class[slotOrigin] == classSignature {
		w.alias(e, w.ref(e, slotOrigin))
		return
	}
	name := w.tagName(e)
	size, sized := e.number(slotSize)
	signed := signedEncoding(e.value[slotEncoding])
	if !sized || !e.present(slotEncoding) {
		var base entry
		if w.underlying(e, &base) {
			signed = signedEncoding(base.value[slotEncoding])
			if !sized {
				size, sized = base.number(slotSize)
			}
		}
	}
	switch {
	case e.flag(slotDeclaration) && name != 0 && (!sized || size == 4):
		w.declare(e.pos, flat.Tag{Name: name, Kind: flat.Enum})
	case size == 16: // as an integer, it can still be a bitfield's type
		w.omit(enumerators, name)
		spelling, flags := "unsigned __int128", uint32(0)
		if signed {
			spelling, flags = "__int128", flat.IntSigned
		}
		w.addNode(e.pos, w.keyOf([]byte(spelling)), flat.Info(flat.Int, 0), 16, flags|128)
	case size == 0 || size > 8 || size&(size-1) != 0:
		w.opaque(e)
	case signed:
		w.open(e, actEnumerator, name, flat.Info(flat.Enum, 0)|flat.Flag, uint32(size))
	default:
		w.open(e, actEnumerator, name, flat.Info(flat.Enum, 0), uint32(size))
	}
}

// enumerator adds a value in the form of a 64-bit enum.
func (w *worker) enumerator(e *entry) {
	value, ok := e.number(slotValue)
	if !ok {
		w.omitItem(enumerators, w.name(e, slotName))
		return
	}
	// Without an encoding or an underlying type, only a value shows the sign.
	w.top.signed = w.top.signed || e.class[slotValue] == classSigned && int64(value) < 0
	w.pending = append(w.pending, w.name(e, slotName), uint32(value), uint32(value>>32))
}

func (w *worker) finishEnum(f *frame, rec flat.Record) flat.Record {
	n := w.limitItems(rec, enumerators)
	flag := rec[1] & flat.Flag
	if f.signed {
		var e entry
		if w.follow(uint32(f.pos), &e); !e.present(slotEncoding) && !e.present(slotType) {
			flag = flat.Flag
		}
	}
	if w.in.features.NoEnum64 {
		flag = 0 // which came with that kind
	} else if rec[2] > 4 {
		rec[1] = flat.Info(flat.Enum64, n) | flag
		return rec[:3+3*n]
	}
	kept := 0
	for i := range n {
		name, low, high := rec[3+3*i], rec[4+3*i], rec[5+3*i]
		if rec[2] > 4 && high != 0 && (high != math.MaxUint32 || int32(low) >= 0) {
			w.omitItem(enumerators, name)
			continue
		}
		rec[3+2*kept], rec[4+2*kept] = name, low
		kept++
	}
	rec[1] = flat.Info(flat.Enum, kept) | flag
	return rec[:3+2*kept]
}

// limitItems returns how many of a record's three-word items BTF has room for.
func (w *worker) limitItems(rec flat.Record, why reason) int {
	n := len(rec)/3 - 1
	for i := flat.MaxItems; i < n; i++ {
		w.omitItem(why, rec[3+3*i])
	}
	return min(n, flat.MaxItems)
}

// part handles the children of types other than members, enumerators and parameters.
func (w *worker) part(e *entry) {
	f := w.top
	direct := f.nested == 0
	switch {
	case e.tag == dwarf.TagSubrangeType && direct && f.kind == flat.Array:
		w.dimension(e)
	case e.tag == dwarf.TagSubrangeType:
		w.alias(e, w.ref(e, slotType))
	case e.tag == dwarf.TagUnspecifiedParameters && direct && f.kind == flat.Proto:
		w.pending = append(w.pending, 0, 0)
	case e.tag == dwarf.TagInheritance && direct && f.kind.Composite():
		w.member(e)
	case e.tag == dwarf.TagVariantPart && direct && f.kind.Composite():
		w.omit(variants, w.pending[f.start])
	case e.tag == tagGNUAnnotation:
		w.omit(gnuAnnotations, w.name(e, slotValue))
	case e.tag == tagLLVMAnnotation && f.node >= 0 && (direct || f.nested == 1 && f.kind.Composite() && w.memberEnd == e.pos):
		index := -1
		if !direct {
			index, w.memberEnd = (len(w.pending)-f.start)/3-2, e.next
		}
		if t, ok := w.annotation(e, index); ok {
			w.tags = append(w.tags, t)
		}
	}
}

// dimension multiplies an array's length, as BTF from pahole has flat arrays, unless they are to nest.
func (w *worker) dimension(e *entry) {
	count, known := e.number(slotValue)
	if upper, ok := e.number(slotUpperBound); ok && !known {
		lower, _ := e.number(slotLowerBound)
		// A bound of -1 means no elements, in whatever width it is written.
		if count = upper - lower + 1; upper == math.MaxUint32 && e.unit.format.addressSize == 4 {
			count = 0
		}
	}
	if w.nestArrays && w.top.dimensions > 0 && count <= math.MaxUint32 {
		w.pending = append(w.pending, uint32(count))
		return
	}
	length := &w.pending[w.top.start+5]
	if w.top.dimensions++; w.top.dimensions > 1 && count <= math.MaxUint32 {
		count *= uint64(*length)
	}
	if count > math.MaxUint32 {
		w.omit(hugeTypes, 0)
		count = 0
	}
	*length = uint32(count)
}

// finishArray makes an inner array of each length that dimension has put after the record.
func (w *worker) finishArray(rec flat.Record) flat.Record {
	const element, size = 3, 6
	for ; len(rec) > size; rec = rec[:len(rec)-1] {
		rec[element] = w.addExtra(0, flat.Info(flat.Array, 0), 0, rec[element], w.indexType(), rec[len(rec)-1])
	}
	return rec
}

// annotation is a btf_decl_tag or btf_type_tag attribute.
type annotation struct {
	kind  flat.Kind
	value uint32
	index int // of the member or parameter, or -1
}

func (w *worker) annotation(e *entry, index int) (annotation, bool) {
	kind := flat.DeclTag
	switch string(w.text(w.name(e, slotName))) {
	case "btf_decl_tag":
	case "btf_type_tag":
		kind = flat.TypeTag
	default:
		return annotation{}, false
	}
	if kind == flat.DeclTag && w.in.features.NoDeclTags || kind == flat.TypeTag && w.in.features.NoTypeTags {
		return annotation{}, false
	}
	value := w.name(e, slotValue)
	return annotation{kind, value, index}, len(w.text(value)) > 0
}

func (w *worker) applyTags(f *frame, rec flat.Record) {
	for _, t := range w.tags[f.tags:] {
		switch {
		case t.kind == flat.TypeTag && f.kind == flat.Pointer:
			rec[2] = w.addExtra(t.value, flat.Info(flat.TypeTag, 0), rec[2])
		case t.kind == flat.DeclTag && (f.kind.Composite() || f.kind == flat.Typedef) && t.index < rec.Items():
			w.addExtra(t.value, flat.Info(flat.DeclTag, 0), uint32(f.pos), uint32(t.index))
		default:
			w.omit(misplacedTags, t.value)
		}
	}
}
