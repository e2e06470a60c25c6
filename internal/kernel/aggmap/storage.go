// Package aggmap keeps the cells of an aggregation in the kernel. There are two
// halves: probes write to the one that the epoch names while a drain empties
// the other.
package aggmap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// ErrClosed is the error of any use of a closed aggregation.
var ErrClosed = errors.New("the aggregation is closed")

// Aggregation is a counter, statistics or a histogram. Each kernel object is
// made when a probe first needs it.
type Aggregation struct {
	layout            aggregate.Layout
	name              string
	maxEntries        uint32
	signed, unsigned  bool // the amounts that have been compiled
	manyKeys, sampled bool
	closed            bool

	control *bpfmap.Global
	shared  []byte // control's value, mapped
	epoch   uint64
	unkeyed *bpfmap.Map
	keyed   []*bpfmap.Map // both halves, or none
	zero    *bpfmap.Global
}

// New describes an aggregation. A maxEntries of 0 picks one that suits the
// sizes of the cell and the key.
func New(layout aggregate.Layout, name string, maxEntries uint32) *Aggregation {
	if name == "" {
		name = layout.Kind.String()
	}
	return &Aggregation{layout: layout, name: name, maxEntries: maxEntries}
}

// Layout is the shape of the cells.
func (a *Aggregation) Layout() aggregate.Layout { return a.layout }

// MaxEntries is the capacity in keys, or 0 while it awaits the key's type.
func (a *Aggregation) MaxEntries() uint32 { return a.maxEntries }

// ExpectStacks raises the default capacity, for keys as varied as stacks. If they are
// sampled, they come slowly enough for the kernel to allocate each one as it comes.
func (a *Aggregation) ExpectStacks(sampled bool) { a.manyKeys, a.sampled = true, sampled }

// NoteAmount records the type of an amount that a probe adds to a counter,
// which reads as signed unless all of them were unsigned. Call Control first.
func (a *Aggregation) NoteAmount(signed bool) {
	a.signed, a.unsigned = a.signed || signed, a.unsigned || !signed
	if signed && a.control != nil {
		a.controlWord(aggregate.SignedOffset).Store(1)
	}
}

// CheckSignable fails if a counter holds a total that would read as negative
// once a probe may subtract from it.
func (a *Aggregation) CheckSignable() error {
	kind, matters := a.layout.Kind.(aggregate.SignSensitive)
	if a.signed || !matters {
		return nil
	}
	return a.each(context.Background(), func(_, cells []byte) error {
		for cell := range slices.Chunk(cells, a.layout.CellSize()) {
			if err := kind.CheckSignable(cell); err != nil {
				return err
			}
		}
		return nil
	})
}

// Control returns the one-slot array that holds the epoch and the lost count.
func (a *Aggregation) Control() (*bpfmap.Map, error) {
	if a.closed {
		return nil, ErrClosed
	}
	if a.control == nil {
		// It is mapped because an update would overwrite the lost count too.
		control, err := bpfmap.NewGlobal(a.name+"_ctl", bpfmap.Words(aggregate.ControlSize/8), unix.BPF_F_MMAPABLE)
		if err != nil {
			return nil, err
		}
		handle, _ := control.Handle()
		a.shared, err = unix.Mmap(handle.FD(), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			control.Close()
			return nil, errno.Explain(err, "map the aggregation's control words")
		}
		a.control = control
	}
	return a.control.Map, nil
}

// Unkeyed returns a per-CPU array of two cells, indexed by epoch.
func (a *Aggregation) Unkeyed() (*bpfmap.Map, error) {
	_, err := a.Control()
	if err == nil && a.unkeyed == nil {
		var m *bpfmap.Map
		if m, err = bpfmap.New(bpfmap.Spec{Type: ebpf.PerCPUArray, Name: a.name, Value: a.layout.CellType(), MaxEntries: 2}); err == nil {
			a.unkeyed = m
		}
	}
	return a.unkeyed, err
}

// UsedUnkeyed reports whether a probe has asked for Unkeyed.
func (a *Aggregation) UsedUnkeyed() bool { return a.unkeyed != nil }

// Key is the type of the keys, or nil until Keyed has been called.
func (a *Aggregation) Key() btf.Type {
	if a.keyed == nil {
		return nil
	}
	return a.keyed[0].Key()
}

// Keyed returns two per-CPU hashes, indexed by epoch. The first call fixes Key.
func (a *Aggregation) Keyed(key btf.Type) (halves [2]*bpfmap.Map, err error) {
	if _, err := a.Control(); err != nil {
		return halves, err
	}
	if a.keyed != nil {
		return [2]*bpfmap.Map(a.keyed), nil
	}
	spec := bpfmap.Spec{Type: ebpf.PerCPUHash, Name: a.name, Key: key, Value: a.layout.CellType(), MaxEntries: a.maxEntries}
	keySize, err := btf.Sizeof(key)
	if err != nil {
		return halves, fmt.Errorf("the key type: %w", err)
	}
	possible, err := cpus.Possible()
	if err != nil {
		return halves, err
	}
	if a.sampled {
		spec.Flags, spec.MaxEntries = unix.BPF_F_NO_PREALLOC, cmp.Or(a.maxEntries, uint32(max(1<<17, samplesOfOneCPU*len(possible))))
	}
	if spec.MaxEntries == 0 {
		spec.MaxEntries = defaultEntries(keySize, a.layout.CellSize(), len(possible), a.manyKeys)
	}
	for i := range halves {
		if halves[i], err = bpfmap.New(spec); err != nil {
			halves[0].Close()
			return [2]*bpfmap.Map{}, err
		}
	}
	a.keyed, a.maxEntries = halves[:], spec.MaxEntries
	return halves, nil
}

// samplesOfOneCPU is what a profile takes in a minute at the usual rate.
const samplesOfOneCPU = 99 * 60

// StackKeys is how many keys with stacks in them a table should hold, if each takes so many bytes.
func StackKeys(entrySize int) uint32 {
	const mostBytes = 32 << 20
	return uint32(min(max(1<<16, samplesOfOneCPU*runtime.NumCPU()), mostBytes/max(entrySize, 1)))
}

// defaultEntries keeps creation to milliseconds: all cells are allocated then.
func defaultEntries(keySize, cellSize, possibleCPUs int, manyKeys bool) uint32 {
	const (
		keyBytes     = 8 << 20
		bytesEachCPU = 4 << 20
		bytesAllCPUs = 128 << 20
		fewest       = 64
	)
	cellBytes := min(bytesEachCPU, bytesAllCPUs/possibleCPUs)
	n := min(bpfmap.DefaultEntries, keyBytes/(2*max(keySize, 1)))
	if manyKeys {
		n = int(StackKeys(2 * keySize))
	}
	n = min(n, cellBytes/(2*cellSize))
	return uint32(max(n&^(fewest-1), fewest))
}

// Zero returns a one-slot array with an empty cell that programs cannot write,
// for inserting a new key.
func (a *Aggregation) Zero() (*bpfmap.Map, error) {
	if a.closed {
		return nil, ErrClosed
	}
	if a.zero == nil {
		zero, err := bpfmap.NewGlobal(a.name+"_zero", a.layout.CellType(), unix.BPF_F_RDONLY_PROG)
		if err != nil {
			return nil, err
		}
		a.zero = zero
	}
	return a.zero.Map, nil
}

// Closed reports whether Close has been called.
func (a *Aggregation) Closed() bool { return a.closed }

// Close releases the kernel objects.
func (a *Aggregation) Close() error {
	if a.closed {
		return nil
	}
	a.closed = true
	errs := []error{a.unkeyed.Close()}
	for _, half := range a.keyed {
		errs = append(errs, half.Close())
	}
	if a.zero != nil {
		errs = append(errs, a.zero.Close())
	}
	if a.control != nil {
		errs = append(errs, unix.Munmap(a.shared), a.control.Close())
	}
	return errors.Join(errs...)
}
