package bpfmap

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/slots"
)

// batchBytes bounds the memory of one batch.
const batchBytes = 1 << 20

// A Visitor sees one entry. Its arguments are valid only during the call.
type Visitor func(key, value []byte) error

// Each visits every entry, once. Probes may change the map meanwhile.
func (m *Map) Each(ctx context.Context, visit Visitor) error {
	return m.scan(ctx, false, visit)
}

// Drain visits and removes every entry of a map that is not Dense.
func (m *Map) Drain(ctx context.Context, visit Visitor) error {
	return m.scan(ctx, true, visit)
}

// Len counts the entries.
func (m *Map) Len(ctx context.Context) (int, error) {
	if m.Dense() && m.Defined() && !m.closed {
		return int(m.spec.MaxEntries), nil
	}
	n := 0
	err := m.Each(ctx, func(_, _ []byte) error { n++; return nil })
	return n, err
}

// Clear removes every entry, or zeroes every slot of a Dense map.
func (m *Map) Clear(ctx context.Context) error {
	switch {
	case m.closed || !m.Defined() || !m.Indexed():
		return m.Drain(ctx, func(_, _ []byte) error { return nil })
	case m.Dense():
		return m.Fill(ctx, slots.All(m.spec.MaxEntries), make([]byte, m.EntrySize()))
	}
	for slot := range m.spec.MaxEntries {
		if err := m.Delete(Slot(slot)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Map) batchLen() int {
	return max(1, min(int(m.spec.MaxEntries), batchBytes/(int(m.handle.KeySize())+m.EntrySize())))
}

func (m *Map) scan(ctx context.Context, remove bool, visit Visitor) error {
	switch {
	case m.closed:
		return ErrClosed
	case m.handle == nil:
		return nil
	case m.handle.KeySize() == 0:
		return fmt.Errorf("a %s map has no keys to list", KindName(m.spec.Type))
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case m.Indexed() && !m.Dense(), m.spec.Type == ebpf.LPMTrie:
		// Their batches only walk the keys: some kernels fail with EINTR at an
		// empty slot, and all repeat a trie's keys if one is deleted meanwhile.
		return m.walk(ctx, remove, visit)
	}
	current, following := new(batch), new(batch)
	if m.readBatch(current, nil, remove); isRefusal(current.err) {
		return m.walk(ctx, remove, visit)
	}
	for {
		last := errors.Is(current.err, unix.ENOENT)
		if current.err != nil && !last {
			return m.explain(current.err, "read")
		}
		if remove {
			m.evictions.own -= int64(current.count)
		}
		// The kernel takes as long over a batch as a visitor does, so the two
		// overlap. A drain cannot read ahead: if visit failed, entries would be lost.
		var ahead sync.WaitGroup
		if !last && !remove {
			ahead.Go(func() { m.readBatch(following, current, false) })
		}
		err := m.visitBatch(current, visit)
		ahead.Wait()
		switch {
		case err != nil || last:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case remove:
			m.readBatch(following, current, true)
		}
		current, following = following, current
	}
}

// batch is the answer to one batch look-up.
type batch struct {
	keys, values []byte
	cursor       []byte // where the next one starts
	count        int
	err          error // ENOENT for the last, which may still hold entries
}

// readBatch reads the batch after previous, or the first if that is nil, into b.
func (m *Map) readBatch(b, previous *batch, remove bool) {
	command := uintptr(unix.BPF_MAP_LOOKUP_BATCH)
	if remove {
		command = unix.BPF_MAP_LOOKUP_AND_DELETE_BATCH
	}
	var from []byte
	if previous != nil {
		from = previous.cursor
	}
	keySize := int(m.handle.KeySize())
	for room := max(m.batchLen(), len(b.keys)/keySize); ; room *= 2 {
		if len(b.keys) < room*keySize {
			b.keys, b.values, b.cursor = make([]byte, room*keySize), make([]byte, room*m.EntrySize()), make([]byte, max(keySize, 4))
		}
		b.count, b.err = batchCall(command, m.handle, from, b.cursor, b.keys, b.values, room)
		if !errors.Is(b.err, unix.ENOSPC) { // which means that one hash bucket is larger than the batch
			return
		}
	}
}

func (m *Map) visitBatch(b *batch, visit Visitor) error {
	keySize, entrySize := int(m.handle.KeySize()), m.EntrySize()
	for i := range b.count {
		if err := visit(b.keys[i*keySize:(i+1)*keySize], b.values[i*entrySize:(i+1)*entrySize]); err != nil {
			return err
		}
	}
	return nil
}

// walk scans the kinds that have no sound batch commands.
func (m *Map) walk(ctx context.Context, remove bool, visit Visitor) error {
	keys, err := m.listKeys(ctx)
	if err != nil {
		return err
	}
	fetch := m.Lookup
	if remove {
		fetch = m.Take
	}
	for _, key := range keys {
		value, err := fetch(key)
		if value != nil && err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listKeys drops repeats: the kernel starts again when the last key has gone.
func (m *Map) listKeys(ctx context.Context) ([][]byte, error) {
	var keys [][]byte
	seen := map[string]bool{}
	for key := []byte(nil); ctx.Err() == nil; {
		next := make([]byte, m.handle.KeySize())
		switch err := elementCall(unix.BPF_MAP_GET_NEXT_KEY, m.handle, key, next); {
		case errors.Is(err, unix.ENOENT):
			return keys, nil
		case err != nil:
			return nil, m.explain(err, "list")
		case !seen[string(next)]:
			seen[string(next)] = true
			keys = append(keys, next)
		}
		key = next
	}
	return nil, context.Cause(ctx)
}

// Fill sets these slots of an array to one value of EntrySize bytes. It writes
// nothing unless the array has all of them.
func (m *Map) Fill(ctx context.Context, set slots.Set, value []byte) error {
	if _, err := m.Handle(); err != nil {
		return err
	}
	if !m.Indexed() {
		return fmt.Errorf("only arrays have slots, and this is a %s map; use update", KindName(m.spec.Type))
	}
	m.filled = true
	if last, ok := set.Last(); ok {
		if err := m.CheckSlot(uint64(last)); err != nil {
			return err
		}
	}
	if len(value) != m.EntrySize() {
		return fmt.Errorf("the value has %d bytes, and the map takes %d", len(value), m.EntrySize())
	}
	count := m.batchLen()
	keys := make([]byte, 0, 4*count)
	var values []byte
	flush := func() error {
		if values == nil {
			values = bytes.Repeat(value, len(keys)/4)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return m.updateSlots(keys, values)
	}
	for slot := range set.Slots() {
		if keys = binary.NativeEndian.AppendUint32(keys, slot); len(keys) == 4*count {
			if err := flush(); err != nil {
				return err
			}
			keys = keys[:0]
		}
	}
	return flush()
}

func (m *Map) updateSlots(keys, values []byte) error {
	_, err := batchCall(unix.BPF_MAP_UPDATE_BATCH, m.handle, nil, nil, keys, values, len(keys)/4)
	if !isRefusal(err) {
		return m.explain(err, "write to")
	}
	for key := range slices.Chunk(keys, 4) {
		if err := m.Update(key, values[:m.EntrySize()]); err != nil {
			return err
		}
	}
	return nil
}
