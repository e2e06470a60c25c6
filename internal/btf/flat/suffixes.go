package flat

import "errors"

// findSuffixes notes whether a name is the end of another string, as some encoders have it.
//
// Split BTF on the wrong base has such names too. It shows itself by strings that no name starts at.
func (t *Table) findSuffixes() error {
	used := make([]bool, len(t.strings))
	var first uint32 // the first type with such a name
	for id, rec := range t.All() {
		note := func(offset uint32) {
			owner := t.base
			if offset >= t.firstString() {
				owner, offset = t, offset-t.firstString()
				used[offset] = true
			}
			if first == 0 && offset > 0 && owner.strings[offset-1] != 0 {
				first = id
			}
		}
		note(rec[0])
		for at, to, step := rec.ItemNames(); at < to; at += step {
			note(rec[at])
		}
	}
	if t.suffixes = first != 0; !t.suffixes || t.base == nil {
		return nil
	}
	for at := 0; at < len(t.strings); at += len(cString(t.strings[at:])) + 1 {
		if !used[at] && t.strings[at] != 0 {
			return t.damagedType(first, errors.New("a name starts inside another"+t.baseHint()))
		}
	}
	return nil
}

// WithoutSuffixes returns the same types with each name a string of its own, as cilium/ebpf
// needs them. That is t itself unless it, or its base, was read from BTF that shares suffixes.
func (t *Table) WithoutSuffixes() *Table {
	if t == nil || !t.suffixes && (t.base == nil || !t.base.suffixes) {
		return t
	}
	t.unshared.once.Do(func() {
		ids := make([]uint32, 0, t.Len())
		for id := range t.All() {
			ids = append(ids, id)
		}
		t.unshared.table = t.copyOver(t.base.WithoutSuffixes(), ids)
	})
	return t.unshared.table
}
