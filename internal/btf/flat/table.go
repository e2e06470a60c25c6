package flat

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"sync"

	"github.com/cilium/ebpf/btf"
)

const (
	magic      = 0xeb9f
	headerSize = 24
)

var hostBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// Table is a finished set of types. It never changes, so goroutines may share it.
type Table struct {
	base      *Table
	types     Records
	strings   []byte
	bigEndian bool
	suffixes  bool     // some name starts inside another string
	ids       *typeIDs // of the btf.Type values that it was encoded from

	// What the split tables that extend this one share, made on first use.
	asBase struct {
		once  sync.Once
		index *baseIndex
	}
	unshared struct {
		once  sync.Once
		table *Table
	}
	baseSpec struct {
		once sync.Once
		spec *btf.Spec
		err  error
	}
}

// Len returns the number of types, without void and without the base's.
func (t *Table) Len() int { return t.types.Len() }

// Base returns the table that t extends, or nil.
func (t *Table) Base() *Table { return t.base }

// BigEndian reports the byte order that t marshals in.
func (t *Table) BigEndian() bool { return t.bigEndian }

// LastID returns the highest ID in use.
func (t *Table) LastID() uint32 { return t.firstID() + uint32(t.Len()) - 1 }

func (t *Table) firstID() uint32 {
	if t.base == nil {
		return 1
	}
	return 1 + uint32(t.base.Len())
}

func (t *Table) firstString() uint32 {
	if t.base == nil {
		return 0
	}
	return uint32(len(t.base.strings))
}

var voidRecord = Record{0, 0, 0}

// Record returns the type with an ID, which may be void or the base's. Do not change it.
func (t *Table) Record(id uint32) Record {
	if id == 0 {
		return voidRecord
	}
	if id < t.firstID() {
		return t.base.Record(id)
	}
	return t.types.At(id - t.firstID())
}

// All yields the table's own types, with their IDs.
func (t *Table) All() iter.Seq2[uint32, Record] {
	return func(yield func(uint32, Record) bool) {
		for i := range uint32(t.Len()) {
			if !yield(t.firstID()+i, t.types.At(i)) {
				return
			}
		}
	}
}

// Name returns the string at an offset that one of the table's records holds.
func (t *Table) Name(offset uint32) string { return string(t.stringAt(offset)) }

func (t *Table) stringAt(offset uint32) []byte {
	if offset < t.firstString() {
		return t.base.stringAt(offset)
	}
	return textAt(t.strings, offset-t.firstString())
}

// describe names a type for an error message.
func (t *Table) describe(id uint32) string {
	rec := t.Record(id)
	if rec[0] == 0 {
		return fmt.Sprintf("type %d (%s)", id, rec.Kind())
	}
	return fmt.Sprintf("type %d (%s %.80q)", id, rec.Kind(), t.stringAt(rec[0]))
}

// Marshal returns the table as raw BTF.
func (t *Table) Marshal() []byte { return t.marshal(nil) }

// MarshalWithLayout adds the section that gives the size of each kind of record, by which
// a reader can pass over kinds that it does not know. Kernels before 7.1 refuse it.
func (t *Table) MarshalWithLayout() []byte {
	const recordHead = 3
	var layout []byte
	for _, l := range layouts[:Enum64+1] {
		layout = append(layout, 4*(max(l.fixed, recordHead)-recordHead), 4*l.item, 0, 0)
	}
	return t.marshal(layout)
}

func (t *Table) marshal(layout []byte) []byte {
	typeLen, layoutLen := uint32(4*len(t.types.Words)), uint32(len(layout))
	header := []uint32{headerSize, 0, typeLen, typeLen + layoutLen, uint32(len(t.strings))}
	if layout != nil {
		header[0] += 8
		header = append(header, typeLen, layoutLen)
	}
	out := make([]byte, header[0]+typeLen, int(header[0]+typeLen+layoutLen)+len(t.strings))
	if t.bigEndian {
		binary.BigEndian.PutUint16(out, magic)
	} else {
		binary.LittleEndian.PutUint16(out, magic)
	}
	out[2] = 1 // the version
	t.putWords(out[4:], header)
	t.putWords(out[header[0]:], t.types.Words)
	return append(append(out, layout...), t.strings...)
}

func (t *Table) putWords(out []byte, words []uint32) {
	if t.bigEndian {
		for i, w := range words {
			binary.BigEndian.PutUint32(out[4*i:], w)
		}
		return
	}
	for i, w := range words {
		binary.LittleEndian.PutUint32(out[4*i:], w)
	}
}

// Spec returns the table's types as a graph.
func (t *Table) Spec() (*btf.Spec, error) {
	if err := t.checkDepth(); err != nil {
		return nil, err
	}
	raw := bytes.NewReader(t.WithoutSuffixes().Marshal())
	if t.base == nil {
		return btf.LoadSpecFromReader(raw)
	}
	shared := &t.base.baseSpec
	shared.once.Do(func() { shared.spec, shared.err = t.base.Spec() })
	if shared.err != nil {
		return nil, shared.err
	}
	return btf.LoadSplitSpecFromReader(raw, shared.spec)
}
