package compile

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/assemble"
)

// Map is a plain BPF map.
type Map interface {
	assemble.Map
	Type() ebpf.MapType
	// Key and Value are nil until they are defined.
	Key() btf.Type
	Value() btf.Type
	Define(key, value btf.Type) error
	// Evicts reports whether it is an LRU map.
	Evicts() bool
	// Ledger is a per-CPU array for an LRU map. Its one slot has two words: the
	// keys that probes added or failed to remove, and those that they tried to remove.
	Ledger() (assemble.Map, error)
	// Lend is Handle for code that does not write the ledger.
	Lend() (*ebpf.Map, error)
}

// Aggregation is a counter, statistics or a histogram, laid out as package
// aggregate describes.
type Aggregation interface {
	Layout() aggregate.Layout
	// Key is nil until a probe has used a key.
	Key() btf.Type
	// Storage returns the maps for keys of this type, or for no key if it is nil.
	Storage(key btf.Type) (Cells, error)
	// NoteAmount tells a counter whether an amount may be negative.
	NoteAmount(signed bool)
	// CheckSignable fails if a counter's totals are too large to be read as signed.
	CheckSignable() error
}

// Cells is where an aggregation keeps its values.
type Cells struct {
	Control assemble.Map
	// Without a key, Unkeyed holds the cell of each epoch.
	Unkeyed assemble.Map
	// With one, each epoch has a half, and Zero holds a new key's cell.
	Halves [2]assemble.Map
	Zero   assemble.Map
}

// Stream is a ring buffer or a perf buffer.
type Stream interface {
	assemble.Map
	IsRing() bool
	// Recorder is nil unless the stream overwrites.
	Recorder() *Recorder
	// WakeThreshold is how many waiting bytes are worth waking the reader for.
	WakeThreshold() int
	// Lost is an array whose first word counts the records that did not fit.
	Lost() (assemble.Map, error)
	// Lend is Handle for code that does not count its drops.
	Lend() (*ebpf.Map, error)
	// Record is nil until it is defined.
	Record() btf.Type
	Define(btf.Type)
}

// Recorder is the two halves of a stream that overwrites.
type Recorder struct {
	// Half's first word says which of Arrays to write to.
	Half   assemble.Map
	Arrays [2]assemble.Map
	// Sent has, every Stride bytes, a CPU's count of records for each half.
	Sent         assemble.Map
	CPUs, Stride int
}

// Variable is the one slot of an array.
type Variable interface {
	assemble.Map
	Value() btf.Type
}

// PerfCounter is a perf event array with one counter for each CPU.
type PerfCounter struct{ assemble.Map }

// Namespace is a predeclared name that has a meaning only in a probe.
type Namespace string

// The namespaces.
const (
	Current Namespace = "current"
	BPF     Namespace = "bpf"
)

// The typedefs of values that only the compiler makes.
const (
	// KernelStackType is one word, the id of a stack that package unwind stores.
	KernelStackType = "bpfsh_kstack_v2"
	// UserStackType is such an id, the process id, and a time at which the process
	// ran the same program (or 0).
	UserStackType = "bpfsh_ustack_v2"
	// SizedBytesType is a length in one word, then the bytes.
	SizedBytesType = "bpfsh_bytes"
)

// KernelFrames is the most frames in a kernel stack.
const KernelFrames = 127
