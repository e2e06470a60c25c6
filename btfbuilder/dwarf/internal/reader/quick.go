package reader

import (
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Nine entries in ten are short, of a fixed size, and hold only a name, a type and a number or two
// that matter. This file reads those straight into records. It gives up on anything unusual, and
// on damage, before it has changed anything, and leaves the entry to the general walk.

// recipe says where such an entry keeps its attributes, after any inline name.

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

// oddName reads a name that is not an offset in .debug_str, and returns where the other
// attributes start. That is 0 if too few bytes follow.
func (w *worker) oddName(u *unit, r *recipe, pos int) (key uint32, next int) {
	switch r.naming {
	case namedInline:
		if key, next = w.inlineName(u, pos-1, pos); next+quickSpan > len(u.Data) {
			return 0, 0
		}
		return key, next
	case namedByIndex:
		return w.indexedKey(u, pos-1, uint64((*body)(u.Data[pos:]).word(r.nameAt)&r.nameMask)), pos
	}
	return 0, pos
}

// quickEntries reads entries for as long as they have recipes, and returns where it stopped.
func (w *worker) quickEntries(u *unit, pos int) int {
	data, recipes, top := u.Data, u.abbrevs.recipes, w.top
	limits := reach{uint32(u.start), uint32(len(data) - u.start), uint32(len(w.in.str))}
	for pos+quickSpan <= len(data) {
		if data[pos] == 0 {
			if top.nested == 0 {
				break
			}
			top.nested--
			pos++
			continue
		}
		r, next := recipeAt(data, pos, recipes)
		if r == nil || r.role == roleNone {
			break
		}
		if r.role == roleDimension {
			break
		}
		if r.role == roleSkip || r.role < roleSkip && (top.nested > 0 || top.collects != collectors[r.role]) {
			for more := r.naming == namedInline; more && next < len(data); next++ {
				more = data[next] != 0
			}
			if next += int(r.size); next > len(data) {
				break
			}
			if pos = next; r.children {
				top.nested++
			}
			continue
		}
		var name uint32
		if r.naming != namedByOffset {
			if name, next = w.oddName(u, r, next); next == 0 {
				break
			}
		}
		b := (*body)(data[next:])
		if r.naming == namedByOffset {
			if name = b.word(r.nameAt)&r.nameMask + 1; name-1 >= limits.strings {
				break
			}
		}
		target, sound := r.typeIn(b, limits)
		switch next += int(r.size); {
		case !sound:
			return pos
		case r.role < roleSkip:
			if !w.quickItem(r, b, name, target) {
				return pos
			}
		case r.role == roleSkipTree:
			if w.thorough || int(target) < next {
				return pos
			}
			next = int(target)
		case r.role == roleDerived:
			if r.kind == flat.Typedef && name == 0 {
				return pos
			}
			start := uint32(len(w.words))
			w.words = append(w.words, 0, name, flat.Info(r.kind, 0), target)
			index := w.reserveNode(pos)
			w.nodes[index], w.derivedNodes = node{start: start, end: start + 4}, append(w.derivedNodes, memo{name, flat.Info(r.kind, 0), target, uint32(index)})
		case u.language != languageC || top.scope != 0:
			return pos
		case r.role == roleDeclaration:
			w.declare(pos, flat.Tag{Name: name, Kind: r.kind})
		default:
			if next = w.quickType(u, r, b, name, target, pos, next); next == 0 {
				return pos
			}
		}
		pos = next
	}
	return pos
}

var collectors = [roleSkip]action{roleMember: actMember, roleEnumerator: actEnumerator, roleParameter: actParameter}

// quickItem adds to a type that the general walk has opened.
func (w *worker) quickItem(r *recipe, b *body, name, target uint32) bool {
	switch value := r.valueIn(b); {
	case r.role == roleParameter:
		w.pending = append(w.pending, 0, target)
	case r.role == roleEnumerator:
		w.pending = append(w.pending, name, value, 0)
	case r.shift != 0 && (value == 0 || value < 1<<29 && w.top.kind == flat.Struct):
		w.pending = append(w.pending, name, target, 8*value)
	default:
		return false
	}
	return true
}

// quickType reads the type at pos with its children, which start at next. It returns where they end, or 0.
func (w *worker) quickType(u *unit, r *recipe, b *body, name, target uint32, pos, next int) int {
	start := len(w.words)
	words, items := w.words, roleNone
	switch size := r.valueIn(b); r.role {
	case roleComposite:
		words, items = append(words, 0, name, flat.Info(r.kind, 0), size), roleMember
	case roleEnum:
		if size == 0 || size > 4 || size == 3 {
			return 0
		}
		words, items = append(words, 0, name, flat.Info(flat.Enum, 0), size), roleEnumerator
		if signedEncoding(uint64(r.moreIn(b))) && !w.in.features.NoEnum64 {
			words[start+2] |= flat.Flag
		}
	case rolePrototype:
		words, items = append(words, 0, 0, flat.Info(flat.Proto, 0), target), roleParameter
	case roleArray:
		if !u.byGCC {
			return 0
		}
		items = roleDimension
	}
	if r.children {
		var count int
		if words, count, next = w.quickItems(u, items, words, start, next); next == 0 || count > flat.MaxItems {
			return 0
		}
		if items != roleDimension {
			words[start+2] |= uint32(count)
		} else if count == 1 {
			words = append(words[:start], 0, 0, flat.Info(flat.Array, 0), 0, target, 0, words[start])
		} else {
			return 0
		}
	}
	w.words = words
	index := w.reserveNode(pos)
	w.nodes[index] = node{start: uint32(start), end: uint32(len(words))}
	switch {
	case r.role == roleArray:
		indexType := w.indexType()
		w.words[start+5] = indexType
	case r.role == rolePrototype:
		w.prototypes = append(w.prototypes, uint32(index))
	case name != 0:
		w.define(index, flat.Tag{Name: name, Kind: r.kind}, w.inFunction())
	}
	if r.role == roleComposite && !u.byGCC {
		w.composites = append(w.composites, composite{pos, index})
	}
	return next
}

// commonMembers writes a run of GCC's usual members of a struct to out, and returns their number
// and their end. A third of all entries pass through here. Their offsets leave room for bitfields.
func commonMembers(out []uint32, data []byte, pos int, recipes []recipe, limits reach) (count, next int) {
	recipes, room := recipes[:min(len(recipes), 0x80)], len(out)
	for len(out) >= 3 && pos+quickSpan <= len(data) {
		entry := (*[quickSpan]byte)(data[pos:])
		if int(entry[0]) >= len(recipes) {
			break
		}
		r, b := &recipes[entry[0]], (*body)(entry[1:])
		name, target := b.word(0), b.word(r.typeAt)
		if !r.common || name >= limits.strings || target-1 >= limits.size-1 {
			break
		}
		out[0], out[1], out[2] = name+1, limits.start+target, 8*r.valueIn(b)
		out, pos = out[3:], pos+1+int(r.size)
	}
	return (room - len(out)) / 3, pos
}

// quickItems appends a type's children to its shape, which starts at words[start].
// It returns how many there are and where they end, which is 0 if one is unusual.
func (w *worker) quickItems(u *unit, role role, words []uint32, start, pos int) (_ []uint32, count, next int) {
	data, recipes := u.Data, u.abbrevs.recipes
	limits := reach{uint32(u.start), uint32(len(data) - u.start), uint32(len(w.in.str))}
	var offsets uint64 // all of them, and all widths, ORed
	var widths, bound uint32
	for ; ; count++ {
		if role == roleMember && words[start+2] == flat.Info(flat.Struct, 0) {
			words = slices.Grow(words, 3*64)
			var n int
			n, pos = commonMembers(words[len(words):cap(words)], data, pos, recipes, limits)
			words, count = words[:len(words)+3*n], count+n
		}
		if pos+quickSpan > len(data) {
			return nil, 0, 0
		}
		if data[pos] == 0 {
			break
		}
		var r *recipe
		if r, pos = recipeAt(data, pos, recipes); r == nil || r.role != role {
			return nil, 0, 0
		}
		var name uint32
		if r.naming == namedByOffset {
			if name = (*body)(data[pos:]).word(r.nameAt)&r.nameMask + 1; name-1 >= limits.strings {
				return nil, 0, 0
			}
		} else if r.naming != nameless {
			if name, pos = w.oddName(u, r, pos); pos == 0 {
				return nil, 0, 0
			}
		}
		b := (*body)(data[pos:])
		pos += int(r.size)
		target, sound := r.typeIn(b, limits)
		switch value := r.valueIn(b); {
		case !sound:
			return nil, 0, 0
		case role == roleMember:
			offset, width := uint64(value)<<(r.shift&3), r.moreIn(b)
			words, offsets, widths = append(words, name, target, uint32(offset)|width<<24), offsets|offset, widths|width
		case role == roleParameter:
			words = append(words, 0, target)
		case role == roleEnumerator:
			words = append(words, name, value)
		default:
			words, bound = append(words, value+uint32(r.more)), value
		}
	}
	switch {
	case bound == 1<<32-1:
	case role == roleMember && (offsets>>32 != 0 || offsets != 0 && flat.Record(words[start+1:]).Kind() == flat.Union):
	case widths == 0:
		return words, count, pos + 1
	case widths <= 0xff && offsets <= flat.MaxBitfieldOffset && u.byGCC && !w.endian:
		words[start+2] |= flat.Flag
		return words, count, pos + 1
	}
	return nil, 0, 0
}
