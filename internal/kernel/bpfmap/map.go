// Package bpfmap makes, opens, reads and writes BPF maps as bytes.
package bpfmap

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// ErrClosed is the error of any use of a closed map.
var ErrClosed = errors.New("the map is closed")

// Spec describes a map.
type Spec struct {
	Type ebpf.MapType
	Name string
	// Key and Value are nil until known, and btf.Void where the kind has none.
	Key, Value btf.Type
	MaxEntries uint32
	Flags      uint32
	Inner      *ebpf.MapSpec // what a map of maps holds
}

// Map is a BPF map. It has no kernel object until both of its types are known,
// and until then reads as empty.
type Map struct {
	spec   Spec
	handle *ebpf.Map
	cpus   int // values for each key
	closed bool
	// sizedByDefault says that the map was given no capacity.
	sizedByDefault bool
	// These say how the probes that have been compiled write its values.
	addedTo, overwritten bool
	// filled says that something other than a probe may have put entries in it.
	filled bool

	evictions evictions
}

// New makes a map. Kinds whose types or flags the kernel fixes get them here.
func New(spec Spec) (*Map, error) {
	sizedByDefault := spec.MaxEntries == 0
	spec, err := withDefaults(spec)
	if err != nil {
		return nil, err
	}
	m, err := describe(spec)
	if err != nil {
		return nil, err
	}
	m.sizedByDefault = sizedByDefault
	return m, m.Define(nil, nil)
}

// NoteWrite records that a probe adds to a value, or changes it in another way.
func (m *Map) NoteWrite(adds bool) {
	m.addedTo, m.overwritten = m.addedTo || adds, m.overwritten || !adds
}

// OnlyAddedTo reports whether the values are sums.
func (m *Map) OnlyAddedTo() bool { return m.addedTo && !m.overwritten }

// ExpectKeys raises the default capacity of a hash that has not been made yet.
func (m *Map) ExpectKeys(n uint32) {
	if m.sizedByDefault && m.handle == nil && !m.Indexed() {
		m.spec.MaxEntries = max(m.spec.MaxEntries, n)
	}
}

func describe(spec Spec) (*Map, error) {
	m := &Map{spec: spec, cpus: 1}
	if !m.PerCPU() && spec.Type != ebpf.PerfEventArray {
		return m, nil
	}
	possible, err := cpus.Possible()
	if err != nil {
		return nil, err
	}
	if m.PerCPU() {
		m.cpus = len(possible)
	}
	if _, err := libraryKnowsCPUs(); err != nil {
		return nil, errno.Explain(err, "count the CPUs")
	}
	return m, nil
}

// libraryKnowsCPUs has the library count them while it can: it keeps a failure for good.
var libraryKnowsCPUs = errno.Once(func() (int, error) {
	if err := errno.CheckSpare(1); err != nil {
		return 0, err
	}
	return ebpf.PossibleCPU()
})

// Define supplies the types that are still unknown, and makes the kernel
// object once both are. Known types stay, and a failure changes nothing.
func (m *Map) Define(key, value btf.Type) error {
	if m.closed {
		return ErrClosed
	}
	if m.handle != nil {
		return nil
	}
	spec := m.spec
	spec.Key, spec.Value = cmp.Or(spec.Key, key), cmp.Or(spec.Value, value)
	if spec.Key != nil && spec.Value != nil {
		handle, err := create(spec)
		if err != nil {
			return err
		}
		m.handle, spec.MaxEntries = handle, handle.MaxEntries()
	}
	m.spec = spec
	return nil
}

// MaxPerCPUValue is the most bytes that a per-CPU value can have.
const MaxPerCPUValue = 32 << 10

func create(spec Spec) (*ebpf.Map, error) {
	if kinds[spec.Type].indexed && !foreign.IsNative(spec.Key) {
		return nil, errors.New("the key type is another machine's, and the kernel reads a slot's number as its own; use btf.u32")
	}
	keySize, err := sizeof(spec.Key)
	if err != nil {
		return nil, fmt.Errorf("the key type: %w", err)
	}
	valueSize, err := sizeof(spec.Value)
	if err != nil {
		return nil, fmt.Errorf("the value type: %w", err)
	}
	if kinds[spec.Type].perCPU && valueSize > MaxPerCPUValue {
		return nil, fmt.Errorf("a per-CPU value holds at most %d bytes, and this type has %d", MaxPerCPUValue, valueSize)
	}
	raw := &ebpf.MapSpec{
		Type: spec.Type, Name: spec.Name, KeySize: keySize, ValueSize: valueSize,
		MaxEntries: spec.MaxEntries, Flags: spec.Flags, InnerMap: spec.Inner,
	}
	if kinds[spec.Type].value == nil {
		raw.Key, raw.Value = foreign.ForKernel(spec.Key), foreign.ForKernel(spec.Value)
	}
	handle, err := ebpf.NewMap(raw)
	if err == nil {
		return handle, nil
	}
	action := fmt.Sprintf("make the %s map (max_entries=%d, %d-byte keys, %d-byte values)", KindName(spec.Type), spec.MaxEntries, keySize, valueSize)
	switch {
	case errors.Is(err, unix.E2BIG):
		return nil, fmt.Errorf("cannot %s: that is too large for the kernel", action)
	case errors.Is(err, unix.EINVAL):
		return nil, explainInvalid(spec.Type, action, err)
	}
	return nil, errno.Explain(err, action)
}

func sizeof(t btf.Type) (uint32, error) {
	if IsVoid(t) {
		return 0, nil
	}
	size, err := foreign.Sizeof(t)
	if err == nil && size > math.MaxUint32 {
		err = fmt.Errorf("%d bytes is too large", size)
	}
	return uint32(size), err
}

// IsVoid reports whether t stands for no key or no value.
func IsVoid(t btf.Type) bool {
	_, void := t.(*btf.Void)
	return void
}

// Handle returns the kernel object, which stays the map's own.
func (m *Map) Handle() (*ebpf.Map, error) {
	switch {
	case m.closed:
		return nil, ErrClosed
	case m.handle != nil:
		return m.handle, nil
	case m.spec.Key == nil:
		return nil, errors.New("the map has no types yet; make it with key= and value=")
	}
	return nil, errors.New("the map has no value type yet; make it with value=")
}

// Type is the map's kind.
func (m *Map) Type() ebpf.MapType { return m.spec.Type }

// Name is the name that the map was given, or "".
func (m *Map) Name() string { return m.spec.Name }

// Key is the type of the keys, or nil if it is not known yet.
func (m *Map) Key() btf.Type { return m.spec.Key }

// Value is the type of the values, or nil if it is not known yet.
func (m *Map) Value() btf.Type { return m.spec.Value }

// MaxEntries is the map's capacity.
func (m *Map) MaxEntries() uint32 { return m.spec.MaxEntries }

// Defined reports whether the kernel object has been made.
func (m *Map) Defined() bool { return m.handle != nil }

// Closed reports whether Close has been called.
func (m *Map) Closed() bool { return m.closed }

// PerCPU reports whether each key has a value for every possible CPU.
func (m *Map) PerCPU() bool { return kinds[m.spec.Type].perCPU }

// Indexed reports whether the keys are the slots 0 to MaxEntries-1.
func (m *Map) Indexed() bool { return kinds[m.spec.Type].indexed }

// Dense reports whether every slot always has a value.
func (m *Map) Dense() bool { return m.spec.Type == ebpf.Array || m.spec.Type == ebpf.PerCPUArray }

// CPUs is the number of values that each key has.
func (m *Map) CPUs() int { return m.cpus }

// Stride is the distance between the values of two CPUs in an entry's bytes.
func (m *Map) Stride() int {
	if m.PerCPU() {
		return int(m.handle.ValueSize()+7) &^ 7
	}
	return int(m.handle.ValueSize())
}

// EntrySize is the number of value bytes that one key has, over all CPUs.
func (m *Map) EntrySize() int { return m.Stride() * m.cpus }

// ID is the number by which the kernel and bpftool know the map.
func (m *Map) ID() (uint32, error) {
	handle, err := m.Handle()
	if err != nil {
		return 0, err
	}
	info, err := infoOf(handle)
	return info.id, err
}

// Close drops this reference. The map lives on while a program or a pin holds it.
func (m *Map) Close() error {
	if m == nil || m.closed {
		return nil
	}
	m.closed = true
	return errors.Join(m.handle.Close(), m.evictions.ledger.Close())
}
