package btfwire

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Offsets finds members and variables in BTF of this machine's byte order. It decodes no more
// than it must, for callers that cannot afford to index a whole kernel.
type Offsets struct {
	types, strings        []byte
	composites, variables []entry // in the order of their IDs
}

// An entry is a type, and where its record starts.
type entry struct{ id, start int32 }

// ScanOffsets keeps raw. It leaves out whatever follows damage, or a kind that it does not know.
func ScanOffsets(raw []byte) *Offsets {
	const magic, headerSize, recordHead = 0xeb9f, 24, 12
	if len(raw) < headerSize || binary.NativeEndian.Uint16(raw) != magic {
		return &Offsets{}
	}
	section := func(field int) []byte {
		start := min(word(raw, 1)+word(raw, field), len(raw))
		return raw[start:min(start+word(raw, field+1), len(raw))]
	}
	o := &Offsets{types: section(2), strings: section(4)}
	for id, at := 1, 0; at+recordHead <= len(o.types); id++ {
		number, items := shape(o.types[at:])
		if number == 0 || number >= len(kinds) {
			break
		}
		next := at + 4*(kinds[number].fixed+kinds[number].item*items)
		if next > len(o.types) {
			break
		}
		switch number {
		case structKind, unionKind:
			o.composites = append(o.composites, entry{int32(id), int32(at)})
		case variableKind:
			o.variables = append(o.variables, entry{int32(id), int32(at)})
		}
		at = next
	}
	return o
}

const structKind, unionKind, variableKind = 4, 5, 14

func word(data []byte, index int) int { return int(binary.NativeEndian.Uint32(data[4*index:])) }

func shape(record []byte) (kind, items int) {
	info := word(record, 1)
	return info >> 24 & 31, info & 0xffff
}

// isNamed reports whether a record or a member has this name.
func (o *Offsets) isNamed(record []byte, name string) bool {
	start := word(record, 0)
	end := start + len(name)
	return end < len(o.strings) && o.strings[end] == 0 && string(o.strings[start:end]) == name
}

func (o *Offsets) find(entries []entry, name string) (id int) {
	for _, e := range entries {
		if o.isNamed(o.types[e.start:], name) {
			return int(e.id)
		}
	}
	return 0
}

// Variable gives the type ID of a variable, or 0 if there is none.
func (o *Offsets) Variable(name string) int { return o.find(o.variables, name) }

// Of gives the offset in bytes of a path such as "task_struct.thread_info.flags".
// It looks inside anonymous members, but not behind typedefs.
func (o *Offsets) Of(path string) (offset int, found bool) {
	names := strings.Split(path, ".")
	id := o.find(o.composites, names[0])
	for _, name := range names[1:] {
		var bits int
		if id, bits = o.member(id, name, 0); id == 0 {
			return 0, false
		}
		offset += bits / 8
	}
	return offset, id != 0
}

// member gives the type and the offset in bits of a member, or the type 0 if there is none.
func (o *Offsets) member(outer int, name string, depth int) (id, bits int) {
	const deepest, offsetMask = 8, 1<<24 - 1 // a bitfield's width is above its offset
	i, found := slices.BinarySearchFunc(o.composites, outer, func(c entry, id int) int { return int(c.id) - id })
	if !found || depth > deepest {
		return 0, 0
	}
	record := o.types[o.composites[i].start:]
	number, items := shape(record)
	for i := range items {
		item := record[4*(kinds[number].fixed+i*kinds[number].item):]
		id, bits := word(item, 1), word(item, 2)&offsetMask
		if o.isNamed(item, name) {
			return id, bits
		}
		if o.isNamed(item, "") {
			if id, inner := o.member(id, name, depth+1); id != 0 {
				return id, bits + inner
			}
		}
	}
	return 0, 0
}
