package aggmap

import (
	"context"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
)

// Entry is what one key holds over all CPUs. The unkeyed cell has a nil Key.
type Entry struct {
	Key []byte
	aggregate.Summary
}

// Only the half that probes write to holds anything, so reads look there alone.

// each visits the unkeyed cell, if it is in use, and then every key.
func (a *Aggregation) each(ctx context.Context, visit bpfmap.Visitor) error {
	cells, err := a.cells(nil)
	if cells != nil {
		err = visit(nil, cells)
	}
	if err != nil || a.keyed == nil {
		return err
	}
	return a.keyed[a.epoch].Each(ctx, visit)
}

// cells returns the cells of every CPU for a key, or nil.
func (a *Aggregation) cells(key []byte) ([]byte, error) {
	switch {
	case a.closed:
		return nil, ErrClosed
	case key == nil && a.unkeyed != nil:
		return a.unkeyed.Lookup(bpfmap.Slot(uint32(a.epoch)))
	case key != nil && a.keyed != nil:
		return a.keyed[a.epoch].Lookup(key)
	}
	return nil, nil
}

func (a *Aggregation) merge(into *aggregate.Summary, cells []byte) {
	for cell := range slices.Chunk(cells, a.layout.CellSize()) {
		into.AddCell(cell, a.unsigned && !a.signed)
	}
}

func (a *Aggregation) entry(key, cells []byte) Entry {
	e := Entry{slices.Clone(key), aggregate.Summary{Layout: a.layout}}
	a.merge(&e.Summary, cells)
	return e
}

// Entries reads every key, in no order, and the unkeyed cell unless it is empty.
func (a *Aggregation) Entries(ctx context.Context) ([]Entry, error) {
	var entries []Entry
	err := a.each(ctx, func(key, cells []byte) error {
		if e := a.entry(key, cells); key != nil || !e.Empty() {
			entries = append(entries, e)
		}
		return nil
	})
	return entries, err
}

// Total merges every key and the unkeyed cell.
func (a *Aggregation) Total(ctx context.Context) (aggregate.Summary, error) {
	total := aggregate.Summary{Layout: a.layout}
	err := a.each(ctx, func(_, cells []byte) error { a.merge(&total, cells); return nil })
	return total, err
}

// Get merges some keys, of which nil is the unkeyed cell, and says whether
// Entries would list any.
func (a *Aggregation) Get(keys ...[]byte) (summary aggregate.Summary, found bool, err error) {
	summary.Layout = a.layout
	for _, key := range keys {
		cells, err := a.cells(key)
		if err != nil {
			return summary, false, err
		}
		a.merge(&summary, cells)
		found = found || cells != nil && (key != nil || !summary.Empty())
	}
	return summary, found, nil
}

// PerCPU is Get with one summary for each possible CPU.
func (a *Aggregation) PerCPU(keys ...[]byte) ([]aggregate.Summary, error) {
	possible, err := cpus.Possible()
	if err != nil {
		return nil, err
	}
	summaries, size := make([]aggregate.Summary, len(possible)), a.layout.CellSize()
	for i := range summaries {
		summaries[i].Layout = a.layout
	}
	for _, key := range keys {
		cells, err := a.cells(key)
		if err != nil {
			return summaries, err
		}
		for i := range len(cells) / size {
			a.merge(&summaries[i], cells[i*size:(i+1)*size])
		}
	}
	return summaries, nil
}

func (a *Aggregation) controlWord(offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&a.shared[offset]))
}

// Lost counts the updates that found no room, since the start.
func (a *Aggregation) Lost() (uint64, error) {
	switch {
	case a.closed:
		return 0, ErrClosed
	case a.control == nil:
		return 0, nil
	}
	return a.controlWord(aggregate.LostOffset).Load(), nil
}

// Drain removes and returns everything added so far, with the unkeyed cell if
// it is in use. Each update is in exactly one drain. It cannot be cancelled,
// which would lose what it had removed.
func (a *Aggregation) Drain() ([]Entry, error) {
	if a.closed {
		return nil, ErrClosed
	}
	if a.control == nil {
		return nil, nil
	}
	old := a.epoch
	if err := a.flip(); err != nil {
		return nil, err
	}
	var entries []Entry
	keep := func(key, cells []byte) error {
		entries = append(entries, a.entry(key, cells))
		return nil
	}
	if a.unkeyed != nil {
		slot := bpfmap.Slot(uint32(old))
		cells, err := a.unkeyed.Lookup(slot)
		if err == nil {
			err = a.unkeyed.Update(slot, make([]byte, len(cells)))
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, a.entry(nil, cells))
	}
	if a.keyed == nil {
		return entries, nil
	}
	err := a.keyed[old].Drain(context.Background(), keep)
	return entries, err
}

// flip sends probes to the other half, and returns once none can still be writing to the old one.
func (a *Aggregation) flip() error {
	return bpfmap.Redirect(func() error {
		a.epoch ^= 1
		a.controlWord(aggregate.EpochOffset).Store(a.epoch)
		return nil
	})
}
