package stream

import (
	"cmp"
	"slices"
)

// A batch holds records that have left the kernel's buffers. Those of several CPUs are given out by time.
type batch struct {
	entries []entry
	first   int // of the entries that are not yet taken
	data    []byte
}

type entry struct {
	time       uint64
	start, end int // in data
}

func (b *batch) len() int { return len(b.entries) - b.first }

func (b *batch) add(time uint64, record []byte) {
	b.entries = append(b.entries, entry{time, len(b.data), len(b.data) + len(record)})
	b.data = append(b.data, record...)
}

// sort keeps the order of records that a coarse clock gave one time.
func (b *batch) sort() {
	slices.SortStableFunc(b.entries[b.first:], func(x, y entry) int { return cmp.Compare(x.time, y.time) })
}

// take removes the first record, which is valid until the next compact.
func (b *batch) take() []byte {
	e := b.entries[b.first]
	b.first++
	return b.data[e.start:e.end]
}

// compact frees the room of the records that were taken.
func (b *batch) compact() {
	switch {
	case b.len() == 0:
		*b = batch{entries: b.entries[:0], data: b.data[:0]}
	case b.first > 0:
		var rest batch
		rest.takeAll(b)
		*b = rest
	}
}

func (b *batch) takeAll(from *batch) {
	for from.len() > 0 {
		time := from.entries[from.first].time
		b.add(time, from.take())
	}
}
