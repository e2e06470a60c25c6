package flat

import "bytes"

// Excerpts cuts single structs out of raw BTF of this machine's byte order. Like Offsets, it is for
// callers that cannot afford to Parse a whole kernel, and it trusts the bytes as the kernel does its own.
type Excerpts struct {
	*Offsets
	starts []int32 // by ID
}

// ScanExcerpts keeps raw. It gives nil if that has a kind which it does not know.
func ScanExcerpts(raw []byte) *Excerpts {
	var header Table
	types, names, err := header.parseHeader(raw)
	if err != nil || header.bigEndian != hostBigEndian {
		return nil
	}
	const recordHead, usualRecord = 12, 20
	e := &Excerpts{&Offsets{types: types, strings: names}, make([]int32, 1, len(types)/usualRecord)}
	for at := 0; at+recordHead <= len(types); {
		kind, items := kindAndItems(types[at:])
		next := at + 4*layouts[kind].words(items)
		if next == at || next > len(types) {
			return nil
		}
		e.starts, at = append(e.starts, int32(at)), next
	}
	return e
}

// Struct gives the ID of the first struct of a name, or 0.
func (e *Excerpts) Struct(name string) uint32 {
	for id, start := range e.starts[1:] {
		if kind, _ := kindAndItems(e.types[start:]); kind == Struct && e.isNamed(e.types[start:], name) {
			return uint32(id + 1)
		}
	}
	return 0
}

// Cut gives raw BTF whose first type is this one. The named structs and unions that it only points to are
// forward declarations there; declared has their IDs in the whole, by their IDs in the excerpt. Tags are left out.
func (e *Excerpts) Cut(root uint32) (raw []byte, declared map[uint32]uint32) {
	type use struct {
		id            uint32
		behindPointer bool
	}
	part := Table{bigEndian: hostBigEndian, strings: []byte{0}}
	queue, newID, declared := []use{{id: root}}, map[use]uint32{{id: root}: 1}, map[uint32]uint32{}
	var record Record
	for i := 0; i < len(queue); i++ {
		stored := e.types[e.starts[queue[i].id]:]
		kind, items := kindAndItems(stored)
		record = record[:0]
		if queue[i].behindPointer && kind.Composite() && word(stored, 0) != 0 {
			record, declared[uint32(i+1)] = append(record, uint32(word(stored, 0)), Info(Fwd, 0)|uint32(kind-Struct)*Flag, 0), queue[i].id
		} else {
			for at := range layouts[kind].words(items) {
				record = append(record, uint32(word(stored, at)))
			}
		}
		record.Rename(func(offset uint32) uint32 {
			start, name := len(part.strings), e.strings[offset:]
			part.strings = append(part.strings, name[:bytes.IndexByte(name, 0)+1]...)
			return uint32(start)
		})
		behindPointer := kind == Pointer || kind == Proto || kind.Alias() && queue[i].behindPointer
		for at, to, step := record.Refs(); at < to; at += step {
			if next := (use{record[at], behindPointer}); next.id != 0 {
				if newID[next] == 0 {
					queue = append(queue, next)
					newID[next] = uint32(len(queue))
				}
				record[at] = newID[next]
			}
		}
		part.types.Add(record...)
	}
	return part.Marshal(), declared
}
