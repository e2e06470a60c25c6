package bpfmap

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// The kernel evicts from an LRU map without a trace. So every writer keeps
// accounts, and the keys that were added, were not removed and are not there
// have been evicted.

// The words of a ledger. A probe counts a key after it has added it, and before
// it tries to remove it; if that fails, it counts the key as added again. The
// difference then never overstates what the map should hold.
const (
	addedOffset   = 0
	removedOffset = 8
	ledgerSize    = 16
)

// evictions is the accounts of an LRU map.
type evictions struct {
	what   string // the map, for a warning
	ledger *Map   // the probes' accounts, or nil
	own    int64  // the keys added from user space, less those removed
	known  uint64
	seen   uint64
	lent   bool // some writer keeps no accounts
}

// Evicts reports whether the kernel removes keys to make room.
func (m *Map) Evicts() bool { return m.spec.Type == ebpf.LRUHash || m.spec.Type == ebpf.LRUCPUHash }

// Introduce says what a warning calls the map.
func (m *Map) Introduce(what string) { m.evictions.what = what }

// Introduction is what a warning calls the map.
func (m *Map) Introduction() string { return m.evictions.what }

// Ledger returns a per-CPU array of one slot, in whose two words probes count the
// keys that they add and remove.
func (m *Map) Ledger() (_ *Map, err error) {
	if m.closed {
		return nil, ErrClosed
	}
	if m.evictions.ledger == nil {
		name := cmp.Or(m.spec.Name, "lru") + "_keys"
		ledger, err := New(Spec{Type: ebpf.PerCPUArray, Name: name, Value: Words(ledgerSize / 8)})
		if err != nil {
			return nil, err
		}
		m.evictions.ledger = ledger
	}
	return m.evictions.ledger, nil
}

// Lend is Handle for a writer that does not count the keys that it adds and removes.
func (m *Map) Lend() (*ebpf.Map, error) {
	handle, err := m.Handle()
	if err == nil {
		_, _, err = m.Evicted(context.Background()) // the last chance to know
		m.evictions.lent = true
	}
	return handle, err
}

// Evicted counts the keys that the kernel has evicted. While probes write, it
// may leave the latest for the next call. It is complete unless the map is lent.
func (m *Map) Evicted(ctx context.Context) (count uint64, complete bool, err error) {
	e := &m.evictions
	switch {
	case m.closed:
		return 0, false, ErrClosed
	case !m.Evicts():
		return 0, true, nil
	case e.lent:
		return e.known, false, nil
	}
	added, addedErr := e.total(addedOffset)
	present, lenErr := m.Len(ctx)
	removed, removedErr := e.total(removedOffset)
	if err := cmp.Or(addedErr, lenErr, removedErr); err != nil {
		return 0, false, err
	}
	e.known = max(e.known, uint64(max(0, e.own+added-removed-int64(present))))
	return e.known, true, nil
}

func (e *evictions) total(offset int) (sum int64, err error) {
	if e.ledger == nil {
		return 0, nil
	}
	words, err := e.ledger.Lookup(Slot(0))
	for ofCPU := range slices.Chunk(words, ledgerSize) {
		sum += int64(binary.NativeEndian.Uint64(ofCPU[offset:]))
	}
	return sum, err
}

// NoteSeen records that the user has been told of so many evictions.
func (m *Map) NoteSeen(evicted uint64) { m.evictions.seen = evicted }

// UnseenLosses describes the evictions that the user has not been told of.
func (m *Map) UnseenLosses() []string {
	evicted, complete, err := m.Evicted(context.Background())
	if err != nil || evicted <= m.evictions.seen {
		return nil
	}
	count := fmt.Sprint(evicted)
	if !complete {
		count = "at least " + count
	}
	return []string{fmt.Sprintf("%s evicted %s of its keys (it holds %d); raise max_entries=, or look at .evicted",
		m.evictions.what, count, m.spec.MaxEntries)}
}

// put writes an entry. For an LRU map it has to learn whether the key is new.
func (m *Map) put(key, value []byte) error {
	if !m.Evicts() {
		return updateCall(m.handle, key, value, unix.BPF_ANY)
	}
	for {
		err := updateCall(m.handle, key, value, unix.BPF_NOEXIST)
		if err == nil {
			m.evictions.own++
		}
		if !errors.Is(err, unix.EEXIST) {
			return err
		}
		// The key is gone again only if it was removed or evicted this instant.
		if err := updateCall(m.handle, key, value, unix.BPF_EXIST); !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}
