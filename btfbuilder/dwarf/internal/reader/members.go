package reader

import (
	"cmp"
	"debug/dwarf"
	"math"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Operations of DWARF expressions.
const (
	opAddr         = 0x03
	opConst1u      = 0x08
	opConstu       = 0x10
	opConsts       = 0x11
	opPlusUconst   = 0x23
	opLit0         = 0x30
	opReg0         = 0x50
	opReg31        = 0x6f
	opAddrx        = 0xa1
	opGNUAddrIndex = 0xfb
)

// bitfield is kept beside a struct until it is known that all its offsets
// leave room for the widths.
type bitfield struct {
	member int
	bits   uint32
}

func (w *worker) composite(e *entry) {
	if e.class[slotOrigin] == classSignature {
		w.alias(e, w.ref(e, slotOrigin))
		return
	}
	tag := flat.Tag{Name: w.tagName(e), Kind: flat.Struct}
	if e.tag == dwarf.TagUnionType {
		tag.Kind = flat.Union
	}
	size, sized := e.number(slotSize)
	if !e.flag(slotDeclaration) && (size > math.MaxUint32 || !sized && e.present(slotSize)) {
		w.omit(hugeTypes, tag.Name)
		sized, w.foreign = false, true
	}
	if sized && !e.flag(slotDeclaration) {
		w.open(e, actMember, tag.Name, flat.Info(tag.Kind, 0), uint32(size))
	} else {
		if tag.Name == 0 {
			tag.Name = w.keyOf([]byte("__unnamed__"))
		}
		w.declare(e.pos, tag)
		if e.children {
			w.push(e, frame{node: -1, scope: w.top.scope})
		}
	}
	if e.children && e.unit.language != languageC && tag.Name != 0 {
		w.top.scope = tag.Name
	}
}

// member adds a member, or a base class as a member without a name.
func (w *worker) member(e *entry) {
	if e.flag(slotDeclaration) || e.flag(slotExternal) {
		return // a static member is not part of the layout
	}
	name := w.name(e, slotName)
	offset, ok := w.memberOffset(e)
	bits, _ := e.number(slotBitSize)
	// Looking at the type of every bitfield would be slow, so only suspects are.
	if bits > 0 && (w.endian || bits >= 32 && bits&(bits-1) == 0) {
		var base entry
		if w.underlying(e, &base) && base.action == actComposite && offset%8 == 0 {
			bits = 0 // clang gives a width to an atomic struct that it pads
		}
		ok = ok && (base.abbrev == nil || !base.reversed())
	}
	if !ok || offset > math.MaxUint32 || bits > math.MaxUint8 || w.top.kind == flat.Union && offset != 0 && bits == 0 {
		if e.tag == dwarf.TagInheritance {
			w.omit(virtualBases, w.pending[w.top.start])
		} else {
			w.omitItem(unplacedMembers, name)
		}
		return
	}
	if bits > 0 {
		w.bitfields = append(w.bitfields, bitfield{(len(w.pending)-w.top.start)/3 - 1, uint32(bits)})
	}
	w.pending = append(w.pending, name, w.ref(e, slotType), uint32(offset))
	w.memberEnd = e.next
}

// memberOffset returns a member's offset in bits, if that is a constant.
func (w *worker) memberOffset(e *entry) (uint64, bool) {
	if e.present(slotDataBitOffset) {
		return e.number(slotDataBitOffset)
	}
	place, ok := e.number(slotValue)
	if e.class[slotValue] == classBlock { // as DWARF 2 has it
		c := e.expression(slotValue)
		if op := c.Fixed(1); op == opPlusUconst || op == opConstu {
			place = c.ULEB()
			ok = c.Pos == len(c.Data)
		}
	}
	if !ok && e.present(slotValue) || place > math.MaxUint32 {
		return 0, false
	}
	if !e.present(slotBitOffset) {
		return 8 * place, true
	}

	// This older form counts from the most significant bit of a storage unit,
	// and is negative if a packed field starts before that.
	fromTop, ok := e.number(slotBitOffset)
	fromTop = uint64(int32(fromTop))
	if e.unit.BigEndian {
		return 8*place + fromTop, ok
	}
	storage, sized := e.number(slotSize)
	if !sized {
		var base entry
		if w.underlying(e, &base) {
			storage, sized = base.number(slotSize)
		}
	}
	return 8*(place+storage) - fromTop - e.value[slotBitSize], ok && sized
}

// expression returns a cursor over a block attribute.
func (e *entry) expression(s slot) objfile.Cursor {
	c := e.unit.Cursor
	c.Pos = int(e.value[s] >> 32)
	c.Data = c.Data[:c.Pos+int(uint32(e.value[s]))]
	return c
}

func (w *worker) finishComposite(u *unit, f *frame, rec flat.Record) flat.Record {
	n := w.limitItems(rec, unplacedMembers)
	rec = rec[:3+3*n]
	mask := uint32(math.MaxUint32)
	if fields := w.bitfields[f.bitfields:]; len(fields) > 0 {
		var furthest uint32
		for at := 5; at < len(rec); at += 3 {
			furthest = max(furthest, rec[at])
		}
		if furthest > flat.MaxBitfieldOffset {
			rec = w.dropBitfields(f, rec, fields, unplacedMembers) // the struct is too big to have any
		} else {
			rec[1], mask = rec[1]|flat.Flag, flat.MaxBitfieldOffset
			for _, b := range fields {
				if b.member < n {
					rec[5+3*b.member] |= b.bits << 24
				}
			}
			if !u.byGCC && f.kind == flat.Struct {
				if hidden := w.hiddenBitfields(rec, fields); len(hidden) > 0 {
					rec = w.dropBitfields(f, rec, hidden, misplacedBitfields)
				}
			}
		}
	}
	if u.language != languageC && len(w.tags) == f.tags {
		sortMembers(rec, mask)
	}
	rec[1] |= uint32(len(rec)/3 - 1)
	return rec
}

// hiddenBitfields finds the members that start within the bitfield before them.
// clang 14 describes a bitfield as wide as its type as a plain member, and
// rounds its offset down to a byte. Nameless padding may lie between the two,
// so where one ends is only a guess at where the other starts.
func (w *worker) hiddenBitfields(rec flat.Record, fields []bitfield) (hidden []bitfield) {
	for _, b := range fields {
		if 5+3*b.member >= len(rec) {
			break
		}
		end := rec[5+3*b.member]&flat.MaxBitfieldOffset + b.bits
		// A width in the offset's top byte ends the run.
		for next := b.member + 1; 5+3*next < len(rec) && rec[5+3*next] < end; next++ {
			var base entry
			if !w.underlyingAt(rec[4+3*next], &base) || base.tag != dwarf.TagBaseType && base.tag != dwarf.TagEnumerationType {
				break // an empty class may lie anywhere
			}
			size, _ := base.number(slotSize)
			hidden, end = append(hidden, bitfield{member: next}), end+8*uint32(min(size, 16))
		}
	}
	return hidden
}

// dropBitfields keeps the other members of a struct.
func (w *worker) dropBitfields(f *frame, rec flat.Record, fields []bitfield, why reason) flat.Record {
	kept := 3
	for at := 3; at < len(rec); at += 3 {
		if len(fields) > 0 && fields[0].member == at/3-1 {
			w.omitItem(why, rec[at])
			fields = fields[1:]
			continue
		}
		kept += copy(rec[kept:], rec[at:at+3])
	}
	for _, t := range w.tags[f.tags:] {
		w.omit(misplacedTags, t.value)
	}
	w.tags = w.tags[:f.tags]
	return rec[:kept]
}

// sortMembers puts members in order of offset, as BTF requires and Rust does not.
func sortMembers(rec flat.Record, mask uint32) {
	sorted := true
	for at := 8; at < len(rec); at += 3 {
		sorted = sorted && rec[at-3]&mask <= rec[at]&mask
	}
	if sorted {
		return
	}
	var members [][3]uint32
	for member := range slices.Chunk(rec[3:], 3) {
		members = append(members, [3]uint32(member))
	}
	slices.SortStableFunc(members, func(a, b [3]uint32) int { return cmp.Compare(a[2]&mask, b[2]&mask) })
	for i, member := range members {
		copy(rec[3+3*i:], member[:])
	}
}
