package flat

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Offsets finds members and variables in raw BTF of this machine's byte order. It reads the
// bytes where they lie, for callers that cannot afford to Parse a whole kernel.
type Offsets struct {
	types, strings        []byte
	composites, variables []scanned // in the order of their IDs
}

// scanned is a type, and where its record starts.
type scanned struct{ id, start int32 }

// ScanOffsets keeps raw. It leaves out whatever follows damage, or a kind that it does not know.
func ScanOffsets(raw []byte) *Offsets {
	const recordHead = 12
	var header Table
	types, names, err := header.parseHeader(raw)
	if err != nil || header.bigEndian != hostBigEndian {
		return &Offsets{}
	}
	o := &Offsets{types: types, strings: names}
	for id, at := 1, 0; at+recordHead <= len(types); id++ {
		kind, items := kindAndItems(types[at:])
		next := at + 4*layouts[kind].words(items)
		if next == at || next > len(types) {
			break
		}
		switch kind {
		case Struct, Union:
			o.composites = append(o.composites, scanned{int32(id), int32(at)})
		case Var:
			o.variables = append(o.variables, scanned{int32(id), int32(at)})
		}
		at = next
	}
	return o
}

func word(data []byte, index int) int { return int(binary.NativeEndian.Uint32(data[4*index:])) }

func kindAndItems(record []byte) (Kind, int) {
	head := Record{0, uint32(word(record, 1))}
	return head.Kind(), head.Items()
}

// isNamed reports whether a record or a member has this name.
func (o *Offsets) isNamed(record []byte, name string) bool {
	start := word(record, 0)
	end := start + len(name)
	return end < len(o.strings) && o.strings[end] == 0 && string(o.strings[start:end]) == name
}

func (o *Offsets) find(entries []scanned, name string) (id int) {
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
	const deepest = 8
	i, found := slices.BinarySearchFunc(o.composites, outer, func(c scanned, id int) int { return int(c.id) - id })
	if !found || depth > deepest {
		return 0, 0
	}
	record := o.types[o.composites[i].start:]
	kind, items := kindAndItems(record)
	for i := range items {
		item := record[4*layouts[kind].words(i):]
		id, bits := word(item, 1), word(item, 2)&MaxBitfieldOffset // a bitfield's width is above its offset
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
