package flat

import (
	"errors"
	"fmt"
)

// Distill returns a split table's types over a new, small base, which names what they
// need of the old one. The kernel finds those types in its own BTF as it loads a module,
// so the module outlives a rebuild of the kernel. This is the .BTF.base section.
//
// The new base has numbers, declarations, and named structs, unions and enums without
// their contents. Everything else that the table refers to moves into it.
func (t *Table) Distill() (*Table, error) {
	if t.base == nil {
		return nil, errors.New("only split BTF has a base to distill")
	}
	var stubs, copies []uint32
	newID := make([]uint32, int(t.firstID())+t.Len())
	follow := func(rec Record) (last uint32) {
		for at, to, step := rec.Refs(); at < to; at += step {
			last = max(last, rec[at])
			if id := rec[at]; id != 0 && id < t.firstID() && newID[id] == 0 {
				if newID[id] = id; t.base.index().foundByName(id) {
					stubs = append(stubs, id)
				} else {
					copies = append(copies, id)
				}
			}
		}
		return last
	}
	for _, rec := range t.All() {
		follow(rec)
	}
	for i := 0; i < len(copies); i++ {
		if last := follow(t.Record(copies[i])); last >= t.firstID() {
			return nil, fmt.Errorf("the base is damaged: %s refers to type %d", t.describe(copies[i]), last)
		}
	}

	var names Strings
	names.Reset(len(stubs))
	base := &Table{bigEndian: t.bigEndian}
	for _, id := range stubs {
		stub := base.types.Add(stubOf(t.Record(id))...)
		stub[0], newID[id] = names.AddBytes(t.stringAt(stub[0])), uint32(base.Len())
	}
	base.strings = names.data

	var own []uint32
	for id := range t.All() {
		own = append(own, id)
	}
	own = append(own, copies...)
	for i, id := range own {
		newID[id] = uint32(base.Len() + 1 + i)
	}
	split := t.copyOver(base, own)
	for _, rec := range split.All() {
		rec.Retarget(newID)
	}
	if _, err := split.check(); err != nil {
		return nil, fmt.Errorf("the base is damaged: %w", err)
	}
	return split, nil
}

// foundByName reports whether a kernel can find a type by its name and size.
// It refuses a module for which it finds two.
func (b *baseIndex) foundByName(id uint32) bool {
	rec := b.Record(id)
	if rec.Tag().Name == 0 {
		return rec[0] != 0 && (rec.Kind() == Int || rec.Kind() == Float)
	}
	for other := b.first(rec, b.strings); other != 0; other = b.next[other] {
		twin := b.Record(other)
		if other != id && twin.Tag().Name != 0 && b.sameName(b.strings, rec[0], twin[0]) &&
			(twin[2] == rec[2] || twin.Kind() == Fwd || rec.Kind() == Fwd) {
			return false
		}
	}
	return true
}

func stubOf(rec Record) Record {
	if tag := rec.Tag(); tag.Name != 0 && rec.Kind() != Fwd {
		return Record{rec[0], Info(tag.Kind, 0), rec[2]}
	}
	return rec
}

// copyOver makes a table of some of t's types, with their names laid out anew to follow
// the strings of base, which may be nil. Their references stay as they are.
func (t *Table) copyOver(base *Table, ids []uint32) *Table {
	var names Strings
	names.Reset(len(ids))
	out := &Table{base: base, bigEndian: t.bigEndian}
	for _, id := range ids {
		out.types.Add(t.Record(id)...).Rename(func(offset uint32) uint32 { return names.AddBytes(t.stringAt(offset)) })
	}
	out.strings = names.compacted(&out.types, base, nil)
	return out
}
