package reader

import (
	"debug/dwarf"
	"encoding/binary"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// recipe says where a short entry of a fixed size keeps its attributes, after any inline name.

type recipe struct {
	role                            role
	size                            uint8
	naming                          naming
	nameAt, typeAt, valueAt, moreAt uint8
	shift                           uint8 // from a member's value to its offset in bits
	// A number is the word at its place, masked, plus its constant. An absent one is 0.
	nameMask, typeMask         uint32
	valueMask, value, moreMask uint32
	more                       uint8
	kind                       flat.Kind
	children                   bool
	common                     bool // a member that commonMembers reads
}

// role is what is done with an entry by its recipe.
type role uint8

const (
	roleNone       role = iota // it has no recipe
	roleMember                 // value is its offset, and more a bitfield's width
	roleEnumerator             // value is its value
	roleParameter
	roleDimension // the length is value plus more
	roleSkip
	roleSkipTree // the type's place holds its sibling
	roleDerived
	roleDeclaration
	roleComposite // value is its size
	roleEnum      // value is its size, and more its encoding
	rolePrototype
	roleArray
)

type naming uint8

const (
	namedByOffset naming = iota
	nameless
	namedInline
	namedByIndex
)

const (
	maxQuick  = 64               // bytes in an entry with a recipe
	quickSpan = 2 + maxQuick + 4 // bytes that reading one may touch
)

// recipeFor finds a recipe for a compiled abbreviation of a little-endian unit.
func recipeFor(a *abbrev) recipe {
	r := recipe{naming: nameless, children: a.children, shift: 3}
	// The slots that hold the type and the two numbers, and those that may be present besides.
	reference, value, more, spare := slotType, slotCount, slotCount, uint32(1<<slotSibling)
	has := func(s slot) bool { return a.has&(1<<s) != 0 }
	switch leaf := !a.children; {
	case a.action == actSkip:
		r.role, reference, spare = roleSkip, slotCount, ^uint32(0)
	case a.action == actSkipTree:
		r.role, reference, spare = roleSkipTree, slotSibling, ^uint32(0)
	case a.action == actMember && leaf && has(slotType) && has(slotDataBitOffset):
		r.role, r.shift, value, more = roleMember, 0, slotDataBitOffset, slotBitSize
	case a.action == actMember && leaf && has(slotType):
		r.role, value = roleMember, slotValue
	case a.action == actEnumerator && leaf && has(slotValue):
		r.role, value = roleEnumerator, slotValue
	case a.action == actParameter && leaf:
		r.role, spare = roleParameter, ^uint32(0)
	case a.tag == dwarf.TagSubrangeType && leaf && has(slotUpperBound):
		r.role, r.more, value = roleDimension, 1, slotUpperBound
	case a.tag == dwarf.TagSubrangeType && leaf:
		r.role, value = roleDimension, slotValue
	case a.action == actDerived && leaf && has(slotName) == (a.tag == dwarf.TagTypedef):
		r.role, r.kind, spare = roleDerived, derivedKinds[a.tag], 1<<slotSize
	case a.tag == dwarf.TagStructType || a.tag == dwarf.TagUnionType:
		if r.kind = flat.Struct; a.tag == dwarf.TagUnionType {
			r.kind = flat.Union
		}
		if leaf && has(slotName) && has(slotDeclaration) {
			r.role, value = roleDeclaration, slotDeclaration
		} else if has(slotSize) {
			r.role, value = roleComposite, slotSize
		}
	case a.tag == dwarf.TagEnumerationType && has(slotSize) && has(slotEncoding):
		r.role, r.kind, value, more = roleEnum, flat.Enum, slotSize, slotEncoding
	case a.tag == dwarf.TagSubroutineType:
		r.role = rolePrototype
	case a.tag == dwarf.TagArrayType && !leaf:
		r.role = roleArray
	}
	at := 0
	for i := range a.steps {
		s := &a.steps[i]
		at += int(s.skip)
		mask, short := uint32(s.mask), s.read == readFixed && s.width <= 4
		constant := s.read == readConstant && s.constant >= 0 && s.constant <= 0xffff
		switch {
		case s.slot == slotName && s.read == readString && at == 0 && i == 0:
			r.naming = namedInline
		case s.read > readFixed:
			return recipe{}
		case s.slot == slotName && short && s.class == classStrOffset:
			r.naming, r.nameAt, r.nameMask = namedByOffset, uint8(at), mask
		case s.slot == slotName && short && s.class == classStrIndex:
			r.naming, r.nameAt, r.nameMask = namedByIndex, uint8(at), mask
		case s.slot == reference && short && s.class == classUnitRef:
			r.typeAt, r.typeMask = uint8(at), mask
		case s.slot == value && s.class == classFlag && s.read == readConstant && r.role == roleDeclaration:
		case s.slot == value && s.class != classFlag && r.role != roleDeclaration && (constant || short && s.class == classUnsigned):
			r.valueAt, r.valueMask, r.value = uint8(at), mask, uint32(s.constant)
		case s.slot == more && s.class != classFlag && (constant && s.constant <= 0xff || short && s.class == classUnsigned):
			r.moreAt, r.moreMask, r.more = uint8(at), mask, uint8(s.constant)
		case s.slot == reference || spare&(1<<s.slot) == 0:
			return recipe{}
		}
		at += int(s.width)
	}
	if at += int(a.tail); at > maxQuick {
		return recipe{}
	}
	r.size = uint8(at)
	r.common = r.role == roleMember && r.shift != 0 && r.naming == namedByOffset && r.nameAt == 0 && r.nameMask&r.typeMask == 1<<32-1 && r.valueMask <= 0xffff
	return r
}

// body is an entry's attributes, and whatever follows them.
type body [maxQuick + 4]byte

func (b *body) word(at uint8) uint32 { return binary.LittleEndian.Uint32(b[at%maxQuick:]) }

func (r *recipe) valueIn(b *body) uint32 { return b.word(r.valueAt)&r.valueMask | r.value }

func (r *recipe) moreIn(b *body) uint32 { return b.word(r.moreAt)&r.moreMask | uint32(r.more) }

// reach is what a unit's entries may refer to.
type reach struct {
	start, size uint32 // of the unit
	strings     uint32
}

// typeIn gives the position of an entry's type, or 0 if it has none.
func (r *recipe) typeIn(b *body, limits reach) (pos uint32, sound bool) {
	offset := b.word(r.typeAt) & r.typeMask
	return (limits.start + offset) & -(r.typeMask & 1), offset-r.typeMask&1 < limits.size-1
}

// recipeAt returns the recipe of the entry at pos, or nil, and where its attributes start.
// The caller has checked that quickSpan bytes are there.
func recipeAt(data []byte, pos int, recipes []recipe) (*recipe, int) {
	code := int(data[pos])
	if pos++; code >= 0x80 {
		code, pos = code&0x7f|int(data[pos])<<7, pos+1
	}
	if code >= len(recipes) {
		return nil, pos
	}
	return &recipes[code], pos
}
