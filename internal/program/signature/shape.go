package signature

import (
	"debug/dwarf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A shape is what calling conventions ask about a type.
type shape struct {
	size, align int64
	// leaves are its numbers and pointers. Those of a long array are left out.
	leaves    []leaf
	aggregate bool
	// longArray says that it holds an array of several elements.
	longArray bool
	// misaligned says that a member seems to be off its alignment, and straddles
	// that a number surely is. A nested struct may only be packed.
	misaligned, straddles bool
	// gaps says that it has room which alignment does not explain, as for an
	// unnamed bitfield, which DWARF leaves out.
	gaps bool
	// unknown says that DWARF does not tell how it is passed, as for a C++ class
	// that may have a copy constructor.
	unknown bool
}

type leaf struct {
	at, size int64
	float    bool
}

func (s shape) hasFloat() bool {
	return slices.ContainsFunc(s.leaves, func(l leaf) bool { return l.float })
}

// Encodings of base types, and ways to pass a class.
const (
	encodingBoolean    = 0x02
	encodingComplex    = 0x03
	encodingFloat      = 0x04
	encodingSigned     = 0x05
	encodingSignedChar = 0x06
	encodingUnsigned   = 0x07
	encodingByte       = 0x08
	encodingUTF        = 0x10

	passByReference = 4
	passByValue     = 5

	attrGNUVector dwarf.Attr = 0x2107
)

// mostLeaves is more than any convention passes in registers.
const mostLeaves = 64

// shapes remembers each type, so that nested types take no exponential time.
type shapes map[objfile.Ref]shape

func (known shapes) of(typ *entry, depth int) shape {
	if typ = typ.underlying(); typ == nil {
		return shape{align: 1}
	}
	typ.checkDepth(depth)
	s, ok := known[typ.Ref]
	if !ok {
		s = known.measure(typ, depth)
		s.align = max(s.align, typ.number(dwarf.AttrAlignment), 1)
		s.unknown = s.unknown || s.size < 0 || s.size > 1<<32
		known[typ.Ref] = s
	}
	return s
}

func scalarShape(size int64, float bool) shape {
	return shape{size: size, align: size, leaves: []leaf{{0, size, float}}, unknown: size == 0}
}

func (known shapes) measure(typ *entry, depth int) shape {
	size := typ.number(dwarf.AttrByteSize)
	switch typ.Tag {
	case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType, dwarf.TagSubroutineType:
		return scalarShape(typ.file.arch.WordSize(), false)
	case dwarf.TagEnumerationType:
		return scalarShape(size, false)
	case dwarf.TagBaseType:
		switch typ.number(dwarf.AttrEncoding) {
		case encodingComplex:
			return shape{size: size, align: size / 2, leaves: []leaf{{0, size / 2, true}, {size / 2, size / 2, true}}, unknown: size > 16}
		case encodingFloat:
			s := scalarShape(size, true)
			s.unknown = size > 8 && typ.name() != "long double"
			return s
		case encodingBoolean, encodingSigned, encodingSignedChar, encodingUnsigned, encodingByte, encodingUTF:
			return scalarShape(size, false)
		}
	case dwarf.TagArrayType:
		element, count := known.of(typ.typ(), depth+1), typ.elements()
		s := shape{size: count * element.size, align: element.align, aggregate: true, longArray: count > 1, unknown: typ.flag(attrGNUVector)}
		for i := range min(count, mostLeaves) {
			s.include(element, i*element.size)
		}
		return s
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
		return known.composite(typ, depth)
	}
	return shape{size: size, unknown: true}
}

func (known shapes) composite(typ *entry, depth int) shape {
	passing := typ.number(dwarf.AttrCalling)
	s := shape{
		size: typ.number(dwarf.AttrByteSize), aggregate: true,
		unknown: typ.flag(dwarf.AttrDeclaration) || passing == passByReference,
	}
	var end int64
	for _, member := range typ.children() {
		switch {
		case member.Tag == dwarf.TagSubprogram:
			s.unknown = s.unknown || passing != passByValue && member.makesOrEnds(typ)
		case member.Tag == dwarf.TagVariantPart, member.number(dwarf.AttrVirtuality) != 0:
			s.unknown = true
		case member.isField():
			part := known.of(member.typ(), depth+1)
			bit, ok := member.bitOffset(part.size)
			if bits := member.number(dwarf.AttrBitSize); bits > 0 {
				part.size = (bit%8 + bits + 7) / 8
				part.leaves = []leaf{{size: part.size}}
			} else if bit/8%part.align != 0 {
				s.misaligned, s.straddles = true, s.straddles || !part.aggregate
			}
			s.include(part, bit/8)
			align := max(part.align, member.number(dwarf.AttrAlignment))
			s.gaps, end = s.gaps || bit/8 > roundUp(end, align), max(end, bit/8+part.size)
			s.align, s.unknown = max(s.align, align), s.unknown || !ok
		}
	}
	s.gaps = s.gaps || s.size > roundUp(end, max(s.align, typ.number(dwarf.AttrAlignment), 1))
	return s
}

func roundUp(n, align int64) int64 { return (n + align - 1) / align * align }

func (s *shape) include(part shape, at int64) {
	for _, l := range part.leaves[:min(len(part.leaves), mostLeaves-len(s.leaves))] {
		s.leaves = append(s.leaves, leaf{at + l.at, l.size, l.float})
	}
	s.longArray, s.misaligned, s.unknown = s.longArray || part.longArray, s.misaligned || part.misaligned, s.unknown || part.unknown
	s.straddles, s.gaps = s.straddles || part.straddles && at%8 == 0, s.gaps || part.gaps
}

// makesOrEnds reports whether a method may change how its class is passed: it is
// virtual, or a constructor, a destructor or an assignment.
func (e *entry) makesOrEnds(class *entry) bool {
	name, own := e.name(), class.name()
	constructor := name == own || len(name) < len(own) && own[:len(name)+1] == name+"<"
	return name == "" || constructor || name[0] == '~' || name == "operator=" || e.number(dwarf.AttrVirtuality) != 0
}

func (e *entry) isField() bool {
	return e.Tag == dwarf.TagInheritance || e.Tag == dwarf.TagMember && !e.flag(dwarf.AttrDeclaration) && !e.flag(dwarf.AttrExternal)
}

// bitOffset returns where a member starts, given the size of its type.
func (e *entry) bitOffset(size int64) (int64, bool) {
	if bit, ok := e.Val(dwarf.AttrDataBitOffset).(int64); ok {
		return bit, true
	}
	at, ok := e.Val(dwarf.AttrDataMemberLoc).(int64)
	if fromTop, old := e.Val(dwarf.AttrBitOffset).(int64); old {
		if storage := e.number(dwarf.AttrByteSize); storage != 0 {
			size = storage
		}
		return 8*(at+size) - fromTop - e.number(dwarf.AttrBitSize), true
	}
	return 8 * at, ok || e.Val(dwarf.AttrDataMemberLoc) == nil
}

// dimensions returns the lengths of an array, the outermost first. One that is not known is 0.
func (e *entry) dimensions() (lengths []int64) {
	for _, dimension := range e.children() {
		length := dimension.number(dwarf.AttrCount)
		if last, ok := dimension.Val(dwarf.AttrUpperBound).(int64); ok {
			length = last + 1
		}
		lengths = append(lengths, max(length, 0))
	}
	return lengths
}

func (e *entry) elements() int64 {
	count := int64(1)
	for _, length := range e.dimensions() {
		count *= length
	}
	return max(count, 0)
}
