package flat

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// baseIndex finds types in a table that split tables extend. A kernel's build makes one for
// every module, so it takes one quick pass, and leaves all comparing to those who look something
// up. What is out of range, in a table from ParseBase, equals nothing. It never changes once made.
type baseIndex struct {
	*Table
	// heads and next chain the types of equal typeHash, in order of ID.
	heads, next []uint32
}

func (t *Table) index() *baseIndex {
	if t == nil {
		return nil
	}
	t.asBase.once.Do(func() {
		t.asBase.index = &baseIndex{Table: t}
		t.asBase.index.indexTypes()
	})
	return t.asBase.index
}

// isObject reports whether types of this kind belong to their own table, whatever a base has of the name.
func (k Kind) isObject() bool { return k == Func || k == Var || k == Datasec }

func (b *baseIndex) indexTypes() {
	b.heads, b.next = make([]uint32, 1<<bits.Len(uint(b.Len()/4))), make([]uint32, b.Len()+1)
	for id := uint32(b.Len()); id > 0; id-- {
		if rec := b.types.At(id - 1); !rec.Kind().isObject() {
			head := &b.heads[typeHash(rec, b.strings)&uint32(len(b.heads)-1)]
			b.next[id], *head = *head, id
		}
	}
}

// first returns the first type that may equal rec, which refers to the base's IDs and
// has its names in strings. For a struct, union or enum with a name, that is all that counts.
func (b *baseIndex) first(rec Record, strings []byte) uint32 {
	return b.heads[typeHash(rec, strings)&uint32(len(b.heads)-1)]
}

func typeHash(rec Record, strings []byte) uint32 {
	name, h := rec[0], uint64(rec[1])<<32|uint64(rec[2])
	switch kind := rec.Kind(); {
	case name != 0 && tagged>>kind&1 != 0:
		h = 0
	case len(rec) > 4:
		// Of the items, the first and the last tell most types apart. Only an enum needs their names.
		last := len(rec) - 1
		if kind.Composite() {
			h = h*odd + uint64(rec[last])
			last--
		} else if kind == Enum || kind == Enum64 {
			name = rec[3]
		} else if kind == Array {
			h += uint64(rec[3])
		}
		h = h*odd + uint64(rec[4])<<32 + uint64(rec[last])
	}
	if name != 0 {
		h += uint64(textHash(textAt(strings, name)))
	}
	return uint32(mix(h, odd)) & hashMask
}

// textAt gives nothing for an offset that is out of range.
func textAt(strings []byte, offset uint32) []byte {
	if int(offset) >= len(strings) {
		return nil
	}
	return cString(strings[offset:])
}

// record gives void for an ID that is out of range.
func (b *baseIndex) record(id uint32) Record {
	if int(id-1) >= b.Len() {
		return voidRecord
	}
	return b.types.At(id - 1)
}

// textHash looks at no more than three words of the text.
func textHash(text []byte) uint32 {
	var a, b uint64
	switch le, n := binary.LittleEndian, len(text); {
	case n >= 8:
		a, b = le.Uint64(text)+bits.RotateLeft64(le.Uint64(text[(n-8)/2:]), 21), le.Uint64(text[n-8:])
	case n >= 4:
		a, b = uint64(le.Uint32(text)), uint64(le.Uint32(text[n-4:]))
	case n > 0:
		a, b = uint64(text[0])<<8|uint64(text[n/2]), uint64(text[n-1])
	}
	return uint32(mix(a^odd, b^0xd6e8feb86659fd93+uint64(len(text))) * odd >> 32)
}

func startsWithString(data []byte, text string) bool {
	return len(data) > len(text) && data[len(text)] == 0 && view(data[:len(text)]) == text
}

func (b *baseIndex) sameName(strings []byte, mine, theirs uint32) bool {
	return int(theirs) < len(b.strings) && startsWithString(b.strings[theirs:], view(textAt(strings, mine)))
}

// sameTag reports whether both records declare or define one tag.
func (b *baseIndex) sameTag(mine Record, strings []byte, theirs Record) bool {
	return theirs[0] != 0 && mine.Tag().Kind == theirs.Tag().Kind && b.sameName(strings, mine[0], theirs[0])
}

// alike compares a record, whose names are in strings, with one of the base's. Of their
// references it only checks that the same ones are void.
func (b *baseIndex) alike(mine Record, strings []byte, theirs Record) bool {
	if mine[1] != theirs[1] || !b.sameName(strings, mine[0], theirs[0]) {
		return false
	}
	ref, refEnd, refStep := mine.Refs()
	name, nameEnd, nameStep := mine.ItemNames()
	for at := 2; at < len(mine); at++ {
		switch {
		case at == ref && at < refEnd:
			if ref += refStep; (mine[at] == 0) != (theirs[at] == 0) {
				return false
			}
		case at == name && at < nameEnd:
			if name += nameStep; !b.sameName(strings, mine[at], theirs[at]) {
				return false
			}
		case mine[at] != theirs[at]:
			return false
		}
	}
	return true
}

// eachOfTag yields the base's declarations and definitions of a record's tag.
func (b *baseIndex) eachOfTag(mine Record, strings []byte, visit func(id uint32, theirs Record)) {
	for id := b.first(mine, strings); id != 0; id = b.next[id] {
		if theirs := b.types.At(id - 1); b.sameTag(mine, strings, theirs) {
			visit(id, theirs)
		}
	}
}

// definesOtherwise reports whether the base gives a definition's tag another shape.
func (b *baseIndex) definesOtherwise(types *Records, strings []byte, id uint32) (differs bool) {
	b.eachOfTag(types.At(id-1), strings, func(baseID uint32, theirs Record) {
		differs = differs || !theirs.Declaration() && !b.sameShape(types, strings, id, baseID)
	})
	return differs
}

// sameShape compares two types down to the tags that they lead to.
func (b *baseIndex) sameShape(types *Records, strings []byte, id, baseID uint32) bool {
	// Remembering pairs costs more than meeting them again, until there are this many.
	const few = 512
	var seen map[[2]uint32]bool
	work := append(make([][2]uint32, 0, 64), [2]uint32{id, baseID})
	for steps := 0; len(work) > 0; steps++ {
		pair := work[len(work)-1]
		work = work[:len(work)-1]
		if steps == few {
			seen = map[[2]uint32]bool{}
		}
		if seen[pair] {
			continue
		} else if seen != nil {
			seen[pair] = true
		}
		mine, theirs := types.At(pair[0]-1), b.record(pair[1])
		if steps > 0 && mine.Tag().Name != 0 {
			if !b.sameTag(mine, strings, theirs) {
				return false
			}
			continue
		}
		if !b.alike(mine, strings, theirs) {
			return false
		}
		for at, to, step := mine.Refs(); at < to; at += step {
			if mine[at] != 0 {
				work = append(work, [2]uint32{mine[at], theirs[at]})
			}
		}
	}
	return true
}

// wordsOf reads a section as words, where it lies if the machine can.
func wordsOf(section []byte, bigEndian, mayKeep bool) []uint32 {
	if start := unsafe.Pointer(unsafe.SliceData(section)); mayKeep && bigEndian == hostBigEndian && uintptr(start)%4 == 0 {
		return unsafe.Slice((*uint32)(start), len(section)/4)
	}
	words := make([]uint32, len(section)/4)
	if bigEndian {
		for i := range words {
			words[i] = binary.BigEndian.Uint32(section[4*i:])
		}
	} else {
		for i := range words {
			words[i] = binary.LittleEndian.Uint32(section[4*i:])
		}
	}
	return words
}
