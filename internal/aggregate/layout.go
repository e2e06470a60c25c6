package aggregate

import (
	"encoding/binary"

	"github.com/cilium/ebpf/btf"
)

// The byte offsets of the words of an aggregation's control value.
const (
	EpochOffset  = 0 // 0 or 1: the half that probes write to
	LostOffset   = 8
	SignedOffset = 16 // 1 once any probe may add a negative amount to a counter
	ControlSize  = 24
)

const (
	// SignBit makes unsigned order agree with signed order when flipped.
	SignBit = 1 << 63
	// MaxCellSize is the kernel's limit on a per-CPU value.
	MaxCellSize = 32 << 10
)

// Layout is the shape of an aggregation's cells.
type Layout struct {
	Kind Kind
	// Buckets are linear if Step is not zero, and else logarithmic, with
	// 2^Precision of them to each power of two.
	Precision       int
	Low, High, Step int64
}

// CellSize is the size of a cell in bytes.
func (l Layout) CellSize() int { return l.Kind.cellSize(l) }

// CellType names the words of a cell for bpftool.
func (l Layout) CellType() btf.Type { return l.Kind.cellType(l) }

// Record does to a cell what a probe does with one sample or amount. It is the
// reference that generated code is checked against.
func (l Layout) Record(cell []byte, v Int) { l.Kind.record(l, cell, v) }

// A cell's words are addressed by their offsets in bytes.
type cell []byte

func (c cell) get(offset int) uint64      { return binary.NativeEndian.Uint64(c[offset:]) }
func (c cell) set(offset int, w uint64)   { binary.NativeEndian.PutUint64(c[offset:], w) }
func (c cell) add(offset int, w uint64)   { c.set(offset, c.get(offset)+w) }
func (c cell) raise(offset int, w uint64) { c.set(offset, max(c.get(offset), w)) }

func unsignedWord() *btf.Int { return &btf.Int{Name: "u64", Size: 8} }
func signedWord() *btf.Int   { return &btf.Int{Name: "s64", Size: 8, Encoding: btf.Signed} }
