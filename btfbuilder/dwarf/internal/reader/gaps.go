package reader

import (
	"bytes"
	"math/bits"
	"slices"
	"strconv"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// clang's DWARF misdescribes two kinds of member, and leaves no trace of that but a gap after them:
//
//   - Before version 16, a bitfield as wide as its type is a plain member, at the byte that holds its
//     first bit. Only in a packed struct can that bit be any but the byte's first.
//   - An _Atomic struct is padded to a power of two, but keeps its own size, which misplaces
//     the elements of an array. DWARF 5 at least says that it is atomic.
//
// Nameless bitfields leave the same gaps, so members before those are left out too.
const firstClangWithWideBitfields = 16

// clangVersion returns the major version in a DW_AT_producer, or 0.
func clangVersion(producer []byte) int {
	_, version, _ := bytes.Cut(producer, []byte("clang version "))
	version, _, _ = bytes.Cut(version, []byte("."))
	major, _ := strconv.Atoi(string(version))
	return major
}

// extent is the room that a type takes, in bits. If it is not known, align is 0.
type extent struct {
	size, align uint64
	// paddedSize is the size of an array if its elements are atomic, and else 0.
	paddedSize        uint64
	integer, scalar   bool
	composite, atomic bool // atomic: an array whose elements are known to be padded
	measured          bool
}

// placedMember is a member with its extent. For a bitfield, end is by its width.
type placedMember struct {
	*extent
	start, end uint64
	bitfield   bool
}

// composite is where a struct or union is in the DWARF and among the nodes.
type composite struct{ pos, node int }

// dropMisdescribed goes through the job's structs, once all its nodes are made.
func (w *worker) dropMisdescribed() {
	var wideBitfields, unmarkedAtomics bool
	for i := range w.units {
		if u := &w.units[i]; u.clang > 0 {
			wideBitfields = wideBitfields || u.clang < firstClangWithWideBitfields
			unmarkedAtomics = unmarkedAtomics || u.format.version < 5
		}
	}
	if !wideBitfields && !unmarkedAtomics && len(w.paddedArrays) == 0 {
		return
	}
	w.extents = slices.Grow(w.extents[:0], len(w.nodes))[:len(w.nodes)]
	clear(w.extents)
	for _, c := range w.composites {
		rec := w.recordOf(c.node)
		members := w.placeMembers(rec)
		dropped := map[int]reason{}
		whole := w.measure(c.node, 0)
		packing := packingOf(members, whole.size)
		for i, m := range members {
			if m.atomic {
				dropped[i] = paddedAtomics
			}
			next, align := whole.size, whole.align
			if i+1 < len(members) {
				if next, align = members[i+1].start, members[i+1].align; members[i+1].bitfield && packing != 0 {
					align = 1
				}
			}
			if packing != 0 {
				align = min(align, packing)
			}
			if rec.Kind() != flat.Struct || m.bitfield || m.align == 0 || align == 0 || next <= (m.end+align-1)/align*align {
				continue
			}
			switch {
			case unmarkedAtomics && m.paddedSize != 0 && m.start+m.paddedSize <= next && !w.statesAlignment(c.pos, next):
				dropped[i] = paddedAtomics
			case wideBitfields && packing != 0 && m.integer && !w.statesAlignment(c.pos, next):
				for j, end := i, m.end; j >= 0 && members[j].integer && !members[j].bitfield && members[j].end == end; j-- {
					dropped[j], end = misplacedBitfields, members[j].start
				}
			}
		}
		if len(dropped) > 0 {
			w.dropMembers(c, dropped)
		}
	}
}

func (w *worker) recordOf(index int) flat.Record {
	n := &w.nodes[index]
	if n.start == n.end { // a declaration
		return flat.Record{0, flat.Info(flat.Fwd, 0), 0}
	}
	return w.words[n.start+1 : n.end]
}

func (w *worker) placeMembers(rec flat.Record) []placedMember {
	w.placed = w.placed[:0]
	for at := 3; at < len(rec); at += 3 {
		m := placedMember{extent: w.measureRef(rec[at+1], 0), start: uint64(rec[at+2])}
		if m.end = m.start + m.size; rec[1]&flat.Flag != 0 && m.start > flat.MaxBitfieldOffset {
			m.start, m.end, m.bitfield = m.start&flat.MaxBitfieldOffset, m.start&flat.MaxBitfieldOffset+m.start>>24, true
		}
		w.placed = append(w.placed, m)
	}
	return w.placed
}

// packingOf returns the greatest alignment that a struct can have been packed to, or 0 if nothing shows that it is packed.
func packingOf(members []placedMember, size uint64) (packing uint64) {
	limit := uint64(1) << 62
	for _, m := range members {
		if !m.scalar || m.align == 0 {
			continue
		}
		offsets := size
		if !m.bitfield {
			offsets |= m.start
		} else if width := m.end - m.start; width <= m.size && m.start%m.align+width > m.size {
			// It straddles two units, and not because C++ lets it be wider than its type.
			limit = min(limit, max(m.align, 8))
			packing = limit
		}
		if offsets%m.align != 0 {
			limit = min(limit, offsets&-offsets)
			packing = limit
		}
	}
	return packing
}

var unknownExtent extent

func (w *worker) measureRef(ref uint32, depth int) *extent {
	if ref == 0 || depth == maxChain {
		return &unknownExtent
	}
	if _, found := slices.BinarySearch(w.paddedArrays, ref); found {
		return &extent{atomic: true}
	}
	return w.measure(w.nodeIndex(ref), depth+1)
}

func (w *worker) measure(index, depth int) *extent {
	const largestPadded = 16 * 8
	x := &w.extents[index]
	if x.measured {
		return x
	}
	x.measured = true
	word := 8 * uint64(w.units[0].format.addressSize)
	switch rec := w.recordOf(index); {
	case rec.Kind() == flat.Void || rec.Kind().Alias():
		*x = *w.measureRef(rec[2], depth)
	case rec.Kind() == flat.Pointer:
		*x = extent{size: word, align: word, scalar: true}
	case rec.Kind() == flat.Int || rec.Kind() == flat.Enum || rec.Kind() == flat.Enum64 || rec.Kind() == flat.Float:
		size := 8 * uint64(rec[2])
		*x = extent{size: size, align: min(size&-size, word), scalar: true, integer: rec.Kind() != flat.Float}
	case rec.Kind() == flat.Array:
		element, count := w.measureRef(rec[3], depth), uint64(rec[5])
		*x = extent{size: element.size * count, align: element.align, paddedSize: element.paddedSize * count, atomic: element.atomic}
		if element.composite && count > 1 && element.size < largestPadded && bits.OnesCount64(element.size) > 1 {
			x.paddedSize = count << bits.Len64(element.size)
		}
	case rec.Kind().Composite():
		*x = extent{size: 8 * uint64(rec[2]), align: 8, composite: true, measured: true}
		for at := 4; at < len(rec); at += 3 {
			x.align = max(x.align, w.measureRef(rec[at], depth).align)
		}
	}
	x.measured = true
	return x
}

// statesAlignment reports whether an attribute aligns the member that starts at a bit of
// the struct at pos or, if none starts there, the struct itself.
func (w *worker) statesAlignment(pos int, bit uint64) bool {
	var e entry
	w.follow(uint32(pos), &e)
	aligned := e.aligned
	for depth := 1; depth > 0 && e.next < len(e.unit.Data); {
		e.unit.decode(e.next, &e)
		if w.reread += e.next - e.pos; e.abbrev == nil {
			depth--
			continue
		}
		if depth == 1 && e.action == actMember {
			if offset, _ := w.memberOffset(&e); offset == bit {
				return e.aligned
			}
			aligned = aligned || e.aligned
		}
		if e.children {
			depth++
		}
	}
	return aligned
}

func (w *worker) dropMembers(c composite, dropped map[int]reason) {
	rec := w.recordOf(c.node)
	newIndex, kept := make([]int, rec.Items()), 0
	for i := range newIndex {
		if why := dropped[i]; why != 0 {
			w.omitItemOf(why, rec[0], rec[3+3*i])
			newIndex[i] = -1
			continue
		}
		copy(rec[3+3*kept:], rec[3+3*i:][:3])
		newIndex[i], kept = kept, kept+1
	}
	rec[1] -= uint32(len(dropped))
	w.reread += len(w.nodes) - w.firstExtra
	w.nodes[c.node].end -= uint32(3 * len(dropped))
	for i := w.firstExtra; i < len(w.nodes); i++ {
		if tag := w.recordOf(i); tag.Kind() == flat.DeclTag && tag[2] == uint32(c.pos) && int32(tag[3]) >= 0 {
			if tag[3] = uint32(newIndex[tag[3]]); int32(tag[3]) < 0 {
				tag[1] = flat.Info(flat.Void, 0)
			}
		}
	}
}
