package reader

import (
	"debug/dwarf"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Tags and attributes that debug/dwarf has no name for.
const (
	tagGNUCallSite      dwarf.Tag  = 0x4109
	tagGNUParameterPack dwarf.Tag  = 0x4108
	tagLLVMAnnotation   dwarf.Tag  = 0x6000
	tagGNUAnnotation    dwarf.Tag  = 0x6001
	attrMIPSLinkage     dwarf.Attr = 0x2007
	attrGNUVector       dwarf.Attr = 0x2107
	attrGNUDwoName      dwarf.Attr = 0x2130
)

// slot is where a decoded entry keeps an attribute.
type slot uint8

const (
	slotIgnored slot = iota
	slotName
	slotType
	slotValue // a member's place, a constant, a location or an array's count
	slotSize
	slotBitSize
	slotBitOffset
	slotDataBitOffset
	slotEncoding
	slotDeclaration
	slotExternal
	slotOrigin // or specification, or signature
	slotLowPC
	slotRanges
	slotLinkageName
	slotConvention
	slotConstant // of a parameter
	slotSibling
	slotCount

	// No entry has both attributes of a pair.
	slotLanguage       = slotEncoding
	slotStrOffsetsBase = slotBitSize
	slotAddrBase       = slotBitOffset
	slotLoclistsBase   = slotDataBitOffset
	slotRnglistsBase   = slotSize
	slotDwoName        = slotDeclaration
	slotLowerBound     = slotBitOffset
	slotUpperBound     = slotDataBitOffset
	slotPrototyped     = slotDataBitOffset
	slotProducer       = slotLinkageName
	slotInline         = slotBitSize
	slotEndianity      = slotConvention
	slotVector         = slotExternal
)

var slotOf = [0x8d]slot{
	dwarf.AttrName: slotName, dwarf.AttrType: slotType, dwarf.AttrByteSize: slotSize,
	dwarf.AttrDataMemberLoc: slotValue, dwarf.AttrConstValue: slotValue, dwarf.AttrLocation: slotValue, dwarf.AttrCount: slotValue,
	dwarf.AttrBitSize: slotBitSize, dwarf.AttrBitOffset: slotBitOffset, dwarf.AttrDataBitOffset: slotDataBitOffset,
	dwarf.AttrEncoding: slotEncoding, dwarf.AttrDeclaration: slotDeclaration, dwarf.AttrExternal: slotExternal,
	dwarf.AttrAbstractOrigin: slotOrigin, dwarf.AttrSpecification: slotOrigin, dwarf.AttrSignature: slotOrigin,
	dwarf.AttrLowpc: slotLowPC, dwarf.AttrRanges: slotRanges, dwarf.AttrLinkageName: slotLinkageName,
	dwarf.AttrCalling: slotConvention, dwarf.AttrInline: slotInline, dwarf.AttrSibling: slotSibling,
	dwarf.AttrPrototyped: slotPrototyped, dwarf.AttrProducer: slotProducer,
	dwarf.AttrLowerBound: slotLowerBound, dwarf.AttrUpperBound: slotUpperBound,
	dwarf.AttrLanguage: slotLanguage, dwarf.AttrStrOffsetsBase: slotStrOffsetsBase, dwarf.AttrAddrBase: slotAddrBase,
	dwarf.AttrLoclistsBase: slotLoclistsBase, dwarf.AttrRnglistsBase: slotRnglistsBase, dwarf.AttrDwoName: slotDwoName,
}

func slotFor(tag dwarf.Tag, attr uint64) slot {
	switch {
	case attr == uint64(dwarf.AttrConstValue) && (tag == dwarf.TagFormalParameter || tag == dwarf.TagVariable):
		return slotConstant
	case attr == uint64(dwarf.AttrPrototyped) && tag != dwarf.TagSubprogram:
		return slotIgnored
	case attr == uint64(dwarf.AttrEndianity) && tag == dwarf.TagBaseType:
		return slotEndianity
	case attr < uint64(len(slotOf)):
		return slotOf[attr]
	case attr == uint64(attrMIPSLinkage):
		return slotLinkageName
	case attr == uint64(attrGNUDwoName):
		return slotDwoName
	case attr == uint64(attrGNUVector) && tag == dwarf.TagArrayType:
		return slotVector
	}
	return slotIgnored
}

// action is what the walk does with an entry.
type action uint8

const (
	actUndefined action = iota // no abbreviation has this code
	actSkip
	actSkipTree // nothing below it matters either
	actMember
	actEnumerator
	actParameter
	actDerived // a pointer, qualifier or typedef
	actComposite
	actType // any other
	actPart // any other part of a type
	actScope
	actFunction
	actVariable
)

var actionOf = [0x4c]action{
	dwarf.TagMember: actMember, dwarf.TagEnumerator: actEnumerator, dwarf.TagFormalParameter: actParameter,
	dwarf.TagPointerType: actDerived, dwarf.TagConstType: actDerived, dwarf.TagVolatileType: actDerived,
	dwarf.TagRestrictType: actDerived, dwarf.TagTypedef: actDerived,
	dwarf.TagStructType: actComposite, dwarf.TagUnionType: actComposite, dwarf.TagClassType: actComposite,
	dwarf.TagInterfaceType: actComposite,
	dwarf.TagBaseType:      actType, dwarf.TagEnumerationType: actType, dwarf.TagArrayType: actType,
	dwarf.TagSubroutineType: actType, dwarf.TagAtomicType: actType, dwarf.TagUnspecifiedType: actType,
	dwarf.TagReferenceType: actType, dwarf.TagRvalueReferenceType: actType, dwarf.TagPtrToMemberType: actType,
	dwarf.TagStringType: actType, dwarf.TagSetType: actType, dwarf.TagFileType: actType, dwarf.TagPackedType: actType,
	dwarf.TagSharedType: actType, dwarf.TagImmutableType: actType, dwarf.TagDynamicType: actType,
	dwarf.TagCoarrayType: actType, dwarf.TagTemplateAlias: actType,
	dwarf.TagSubrangeType: actPart, dwarf.TagUnspecifiedParameters: actPart, dwarf.TagInheritance: actPart,
	dwarf.TagVariantPart: actPart,
	dwarf.TagNamespace:   actScope, dwarf.TagModule: actScope,
	dwarf.TagSubprogram: actFunction, dwarf.TagVariable: actVariable,
	dwarf.TagInlinedSubroutine: actSkipTree, dwarf.TagCallSite: actSkipTree,
}

// step reads one attribute, after passing over ignored ones of fixed size.
type step struct {
	form
	slot     slot
	skip     uint16
	constant int64  // for an implicit constant
	mask     uint64 // if it is the low bytes of a little-endian word
}

// abbrev is an abbreviation, compiled for speed.
type abbrev struct {
	action   action
	children bool
	aligned  bool   // it has DW_AT_alignment
	far      bool   // some attribute can refer outside the unit
	tail     uint16 // ignored bytes after the last step
	has      uint32 // a bit for each slot
	tag      dwarf.Tag
	steps    []step
}

// abbrevTable is one unit's abbreviations.
type abbrevTable struct {
	key     abbrevKey
	dense   []*abbrev // by code
	recipes []recipe  // likewise
	sparse  map[uint64]*abbrev
	linked  bool // some attribute can refer outside the unit
	endian  bool // some base type states its byte order
}

type abbrevKey struct {
	data    *[]byte
	section string
	offset  uint64
	format  format
}

// maxAttributes bounds the work for an entry, whose attributes may take no bytes.
const maxAttributes = 200

// abbrevCache holds compiled abbreviations by their bytes, as units mostly have the same ones.
type abbrevCache struct {
	format format
	known  []knownAbbrev // by hash
	steps  []step        // scratch space
}

// knownAbbrev repeats what a table needs of it, to save a cache miss.
type knownAbbrev struct {
	text   abbrevText
	recipe recipe
	odd    bool // far or endian
	*abbrev
}

// abbrevText is the bytes of an abbreviation, padded with zeros.
type abbrevText [4]uint64

// likelyText reads up to the first two zeros, which end all abbreviations but those with a constant of 0.
// Its length is 0 if they are not near.
func likelyText(data []byte) (text abbrevText, length int) {
	const low = 0x7f7f7f7f7f7f7f7f
	if len(data) < 8*len(text)+1 {
		return text, 0
	}
	for i := range text {
		text[i] = binary.LittleEndian.Uint64(data[8*i:])
		pairs := text[i] | binary.LittleEndian.Uint64(data[8*i+1:])
		if zeros := ^(pairs&low + low | pairs | low); zeros != 0 {
			n := bits.TrailingZeros64(zeros) / 8
			text[i] &= 1<<(8*n) - 1
			return text, 8*i + n + 2
		}
	}
	return text, 0
}

// next compiles the abbreviation at the cursor, unless it is known. The result is valid until the next call.
func (t *abbrevCache) next(c *objfile.Cursor) *knownAbbrev {
	const odd = 0x9e3779b97f4a7c15
	text, length := likelyText(c.Data[c.Pos:])
	hash := ((text[0]*odd+text[1])*odd + text[2] + text[3]) * odd
	known := &t.known[(hash^hash>>29)*odd>>40&uint64(len(t.known)-1)]
	if length > 2 && known.text == text {
		c.Pos += length
		return known
	}
	start := c.Pos
	a := t.compile(c)
	if c.Pos-start != length {
		text = abbrevText{}
	}
	*known = knownAbbrev{text: text, abbrev: a, odd: a.far || a.statesByteOrder()}
	if !t.format.bigEndian {
		known.recipe = recipeFor(a)
	}
	return known
}

func (a *abbrev) statesByteOrder() bool {
	return a.tag == dwarf.TagBaseType && a.has&(1<<slotEndianity) != 0
}

// compile reads the table at key.offset, and returns its length in bytes.
func (t *abbrevTable) compile(key abbrevKey, cache *abbrevCache) int {
	const twoByteCodes = 1 << 14
	data := *key.data
	*t = abbrevTable{key: key, dense: append(t.dense[:0], nil), recipes: append(t.recipes[:0], recipe{})}
	if size := 1 << min(bits.Len(uint(len(data)/64)), 12); len(cache.known) < size || cache.format != key.format {
		*cache = abbrevCache{format: key.format, known: make([]knownAbbrev, size)}
	}
	c := objfile.Cursor{Data: data, Section: key.section}
	c.Seek(key.offset)
	for c.Pos < len(data) {
		code := c.ULEB()
		if code == 0 {
			break
		}
		a := cache.next(&c)
		if code == uint64(len(t.dense)) {
			if t.dense = append(t.dense, a.abbrev); code < twoByteCodes {
				t.recipes = append(t.recipes, a.recipe)
			}
		} else {
			if t.sparse == nil {
				t.sparse = map[uint64]*abbrev{}
			}
			t.sparse[code] = a.abbrev
		}
		if a.odd {
			t.linked, t.endian = t.linked || a.far, t.endian || a.statesByteOrder()
		}
	}
	return c.Pos - int(key.offset)
}

func (t *abbrevCache) compile(c *objfile.Cursor) *abbrev {
	a := &abbrev{tag: dwarf.Tag(c.ULEB()), children: c.Fixed(1) != 0}
	t.compileAttributes(a, c, t.format.forms())
	a.chooseAction()
	return a
}

func (t *abbrevCache) compileAttributes(a *abbrev, c *objfile.Cursor, forms *formTable) {
	t.steps = t.steps[:0]
	for n := 0; ; n++ {
		at := c.Pos
		var attr, code uint64
		if b := c.Data[at:]; len(b) >= 2 && b[0]|b[1] < 0x80 {
			attr, code, c.Pos = uint64(b[0]), uint64(b[1]), at+2
		} else {
			attr, code = c.ULEB(), c.ULEB()
		}
		if attr == 0 && code == 0 {
			break
		}
		s := step{form: forms.lookup(code), slot: slotFor(a.tag, attr), skip: a.tail}
		if s.read == readInvalid || n == maxAttributes {
			objfile.Fail(objfile.Damaged(c.Section, uint64(at), "%s", formProblem(code, n)))
		}
		if code == formImplicitConst {
			s.constant = c.SLEB()
		}
		a.aligned = a.aligned || attr == uint64(dwarf.AttrAlignment)
		far := s.class.far() || s.read == readIndirect
		a.far = a.far || far
		if s.slot == slotIgnored && s.read <= readFixed && !far {
			a.tail += uint16(s.width)
			continue
		}
		if s.read == readFixed && s.width <= 8 && !t.format.bigEndian {
			s.mask = 1<<(8*s.width) - 1
		}
		a.has |= 1 << s.slot
		a.tail, t.steps = 0, append(t.steps, s)
	}
	a.steps = slices.Clone(t.steps)
}

func (a *abbrev) chooseAction() {
	switch {
	case a.tag < dwarf.Tag(len(actionOf)) && actionOf[a.tag] != actUndefined:
		a.action = actionOf[a.tag]
	case a.tag == tagLLVMAnnotation || a.tag == tagGNUAnnotation:
		a.action = actPart
	case a.tag == tagGNUCallSite:
		a.action = actSkipTree
	default:
		a.action = actSkip
	}
	const code = 1<<slotLowPC | 1<<slotRanges
	switch {
	case a.action == actFunction && a.has&(1<<slotDeclaration) != 0:
		a.action = actSkip
	case a.action == actFunction && a.has&(1<<slotInline) != 0 && a.has&(code|1<<slotExternal) == 0:
		a.action = actSkip // only an origin for others, but it may define types
	case a.action == actVariable && !a.hasExpression():
		a.action = actSkip
	case a.action == actSkipTree && a.has&(1<<slotSibling) == 0:
		a.action = actSkip
	}
}

func (a *abbrev) hasExpression() bool {
	for i := range a.steps {
		if s := &a.steps[i]; s.slot == slotValue {
			return s.class == classBlock || s.read == readIndirect
		}
	}
	return false
}
