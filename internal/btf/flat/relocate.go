package flat

import (
	"errors"
	"fmt"
	"slices"
)

// Relocate undoes Distill, as a kernel does when it loads a module: it returns a table's
// types over a whole base, in which it finds each type of the distilled one by name and size.
func (t *Table) Relocate(base *Table) (*Table, error) {
	if base.base != nil || base.bigEndian != t.bigEndian {
		return nil, errors.New("the base is split BTF, or has another byte order")
	}
	newID := make([]uint32, t.LastID()+1)
	embedded := t.embeddedStubs()
	for id, stub := range t.base.All() {
		found := base.index().findStub(stub, t.base.strings, embedded[id])
		if len(found) != 1 {
			return nil, fmt.Errorf("the base has %d types like the %s %q of %d bytes that this needs; is it the right base?",
				len(found), stub.Kind(), t.Name(stub[0]), stub[2])
		}
		newID[id] = found[0]
	}
	var own []uint32
	for id := range t.All() {
		newID[id], own = base.LastID()+1+uint32(len(own)), append(own, id)
	}
	split := t.copyOver(base, own)
	for _, rec := range split.All() {
		rec.Retarget(newID)
	}
	if id, err := split.check(); err != nil {
		return nil, split.damagedType(id, err)
	}
	return split, nil
}

// embeddedStubs finds the base's types whose size the table's own layouts depend on.
func (t *Table) embeddedStubs() map[uint32]bool {
	held := map[uint32]bool{}
	for _, rec := range t.All() {
		for at := 4; rec.Kind().Composite() && at < len(rec); at += 3 {
			for id := rec[at]; !held[id]; {
				held[id] = true
				if inner := t.Record(id); inner.Kind() == Array {
					id = inner[3]
				} else if inner.Kind().Alias() {
					id = inner[2]
				}
			}
		}
	}
	return held
}

// findStub returns the types that a stub may stand for. A struct that is only pointed to may have grown.
func (b *baseIndex) findStub(stub Record, strings []byte, embedded bool) (found []uint32) {
	if stub.Tag().Name == 0 { // a number
		for id := b.first(stub, strings); id != 0; id = b.next[id] {
			if b.alike(stub, strings, b.record(id)) {
				return []uint32{id}
			}
		}
		return nil
	}
	var declared []uint32
	b.eachOfTag(stub, strings, func(id uint32, theirs Record) {
		if theirs.Kind() == Fwd {
			declared = append(declared, id)
		} else {
			found = append(found, id)
		}
	})
	switch {
	case stub.Kind() == Fwd && len(found) != 1 && declared != nil:
		return declared[:1]
	case stub.Kind() != Fwd && (embedded || len(found) > 1):
		return slices.DeleteFunc(found, func(id uint32) bool { return b.record(id)[2] != stub[2] })
	}
	return found
}
