package reader

import (
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Nine entries in ten are short, of a fixed size, and hold only a name, a type and a number or two
// that matter. This file reads those straight into records, by their recipes. It gives up on anything unusual,
// and on damage, before it has changed anything, and leaves the entry to the general walk.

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
		if r == nil || r.role == roleNone || r.role == roleDimension {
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
