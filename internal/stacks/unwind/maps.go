package unwind

import (
	"context"
	"errors"
	"os"
	"runtime"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/program/cfi"
	"github.com/bpfsh/bpfsh/internal/program/cpython"
)

// The capacities of the maps.
const (
	mostNodes         = 1 << 17 // 1 KiB each, allocated as they come
	mostRules         = 1 << 15
	cachedRules       = 1 << 15
	mostPostponed     = 4096
	mostSavedBlocks   = 8192
	mostSavedMappings = 128
	mostInterpreters  = 1024
	stagedPythonNames = 8192
	mostImages        = 1 << 15 // one that is pushed out gets a new time, which is as good
)

// stagedPieces is how many new pieces the kernel holds until the script takes them.
func stagedPieces() int { return 1 << 16 * min((runtime.NumCPU()+15)/16, 8) }

// kernelMaps are all the maps of the Starlark. Those of a group are made together,
// when a program that refers to one is loaded.
type kernelMaps struct {
	storing, walking group

	pieces           typedMap[uint64, piece]
	piecesAdded      typedMap[uint32, uint64]
	files            typedMap[identity, table]
	vdso             typedMap[uint32, table]
	nodes            typedMap[nodeKey, node]
	rules            typedMap[uint32, cfi.Rule]
	ruleCache        typedMap[uint32, cachedRule]
	postponed        typedMap[uint64, start]
	savedBlocks      typedMap[blockKey, block]
	savedMappings    typedMap[uint32, code]
	request          typedMap[uint32, request]
	interpreters     typedMap[uint16, cpython.Layout]
	pythonNames      typedMap[uint64, pythonFunction]
	wakeups, tickets *lazyMap // ring buffers
}

func newKernelMaps() *kernelMaps {
	m := new(kernelMaps)
	m.pieces.declare(&m.storing, "pieces", ebpf.Hash, stagedPieces())
	m.piecesAdded.declare(&m.storing, "pieces_added", ebpf.Array, 1)
	m.wakeups = m.storing.add(bpfmap.Spec{Type: ebpf.RingBuf, Name: "wakeups", MaxEntries: uint32(os.Getpagesize())})

	m.files.declare(&m.walking, "files", ebpf.Hash, 2*mostFiles)
	m.vdso.declare(&m.walking, "vdso", ebpf.Array, 1)
	m.nodes.declare(&m.walking, "nodes", ebpf.Hash, mostNodes)
	m.files.spec.Flags, m.nodes.spec.Flags = unix.BPF_F_NO_PREALLOC, unix.BPF_F_NO_PREALLOC
	m.rules.declare(&m.walking, "rules", ebpf.Array, mostRules)
	m.ruleCache.declare(&m.walking, "rule_cache", ebpf.Array, cachedRules)
	m.postponed.declare(&m.walking, "postponed", ebpf.Hash, mostPostponed)
	m.savedBlocks.declare(&m.walking, "saved_blocks", ebpf.Hash, mostSavedBlocks)
	m.savedMappings.declare(&m.walking, "saved_mappings", ebpf.Array, mostSavedMappings)
	m.request.declare(&m.walking, "request", ebpf.Array, 1)
	m.interpreters.declare(&m.walking, "interpreters", ebpf.Hash, mostInterpreters)
	m.pythonNames.declare(&m.walking, "python_names", ebpf.Hash, stagedPythonNames)
	new(typedMap[imageKey, uint64]).declare(&m.walking, "image_times", ebpf.LRUHash, mostImages)
	m.tickets = m.walking.add(bpfmap.Spec{Type: ebpf.RingBuf, Name: "tickets", MaxEntries: 32 * mostPostponed})
	return m
}

// group is maps that are made and closed together.
type group struct {
	maps   []*lazyMap
	isOpen bool
	// opened runs once they have been made.
	opened func() error
}

func (g *group) add(spec bpfmap.Spec) *lazyMap {
	m := &lazyMap{group: g, spec: spec}
	g.maps = append(g.maps, m)
	return m
}

func (g *group) open() (err error) {
	if g.isOpen {
		return nil
	}
	for _, m := range g.maps {
		if m.made, err = bpfmap.New(m.spec); err != nil {
			return errors.Join(err, g.close())
		}
	}
	g.isOpen = true
	if err := g.opened(); err != nil {
		return errors.Join(err, g.close())
	}
	return nil
}

func (g *group) close() (err error) {
	for _, m := range g.maps {
		err = errors.Join(err, m.made.Close())
	}
	g.isOpen = false
	return err
}

// lazyMap is a map as the Starlark and the compiler see it.
type lazyMap struct {
	group *group
	spec  bpfmap.Spec
	made  *bpfmap.Map
}

func (m *lazyMap) Handle() (*ebpf.Map, error) {
	if err := m.group.open(); err != nil {
		return nil, err
	}
	return m.made.Handle()
}

func (m *lazyMap) String() string                { return m.spec.Name }
func (m *lazyMap) Lend() (*ebpf.Map, error)      { return m.Handle() }
func (m *lazyMap) Type() ebpf.MapType            { return m.spec.Type }
func (m *lazyMap) Key() btf.Type                 { return m.spec.Key }
func (m *lazyMap) Value() btf.Type               { return m.spec.Value }
func (m *lazyMap) Define(_, _ btf.Type) error    { return nil }
func (m *lazyMap) Evicts() bool                  { return false } // nobody counts them
func (m *lazyMap) Ledger() (assemble.Map, error) { return nil, errors.ErrUnsupported }

// variable is an array of one slot, which the Starlark reads as NAME.value.
type variable struct{ m *lazyMap }

func (v variable) String() string             { return v.m.String() }
func (v variable) Handle() (*ebpf.Map, error) { return v.m.Handle() }
func (v variable) Value() btf.Type            { return v.m.Value() }

func (m *lazyMap) forScript() starlark.Value {
	if m.spec.MaxEntries == 1 {
		return resource{variable{m}}
	}
	return resource{m}
}

// typedMap is a map as Go sees it.
type typedMap[K, V any] struct{ *lazyMap }

func (m *typedMap[K, V]) declare(in *group, name string, kind ebpf.MapType, entries int) {
	m.lazyMap = in.add(bpfmap.Spec{Type: kind, Name: name, Key: typeOf[K](), Value: typeOf[V](), MaxEntries: uint32(entries)})
}

func (m typedMap[K, V]) get(key K) (value V, found bool, err error) {
	data, err := m.made.Lookup(bytesOf(&key))
	copy(bytesOf(&value), data)
	return value, data != nil, err
}

func (m typedMap[K, V]) put(key K, value V) error {
	return m.made.Update(bytesOf(&key), bytesOf(&value))
}

func (m typedMap[K, V]) remove(key K) error { return m.made.Delete(bytesOf(&key)) }

func (m typedMap[K, V]) visitor(visit func(K, V)) bpfmap.Visitor {
	return func(rawKey, rawValue []byte) error {
		var key K
		var value V
		copy(bytesOf(&key), rawKey)
		copy(bytesOf(&value), rawValue)
		visit(key, value)
		return nil
	}
}

func (m typedMap[K, V]) each(visit func(K, V)) error {
	return m.made.Each(context.Background(), m.visitor(visit))
}

func (m typedMap[K, V]) drain(visit func(K, V)) error {
	return m.made.Drain(context.Background(), m.visitor(visit))
}
