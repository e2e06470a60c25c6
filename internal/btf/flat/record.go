// Package flat holds BTF types the way the wire format does: as records of
// 32-bit words that name each other by ID. Working on that form, with no
// pointers to chase or collect, is what makes encoding, merging and
// deduplicating fast.
package flat

import (
	"iter"
	"slices"
)

// Kind is a BTF type kind.
type Kind uint8

// The kinds, numbered as on the wire.
const (
	Void Kind = iota
	Int
	Pointer
	Array
	Struct
	Union
	Enum
	Fwd
	Typedef
	Volatile
	Const
	Restrict
	Func
	Proto
	Var
	Datasec
	Float
	DeclTag
	TypeTag
	Enum64
)

// Limits and flags of the wire format.
const (
	MaxItems          = 0xffff   // members, enumerators, parameters or variables of one type
	MaxBitfieldOffset = 0xffffff // of any member, once a struct has a bitfield
	Flag              = 1 << 31  // the kind flag in a record's info word
	IntSigned         = 1 << 24
	IntBool           = 4 << 24
)

// layout says where a kind keeps its strings and references. Each kind's
// references happen to be evenly spaced.
type layout struct {
	name      string
	fixed     uint8 // words before the items
	item      uint8 // words in each item
	itemNamed bool  // an item starts with a string
	ref       uint8 // the first reference, or 0
	refStep   uint8
	refTrim   uint8 // trailing words that are not references
}

var layouts = [32]layout{
	Void:     {name: "void"},
	Int:      {name: "int", fixed: 4},
	Pointer:  {name: "pointer", fixed: 3, ref: 2, refStep: 2},
	Array:    {name: "array", fixed: 6, ref: 3, refStep: 1, refTrim: 1},
	Struct:   {name: "struct", fixed: 3, item: 3, itemNamed: true, ref: 4, refStep: 3},
	Union:    {name: "union", fixed: 3, item: 3, itemNamed: true, ref: 4, refStep: 3},
	Enum:     {name: "enum", fixed: 3, item: 2, itemNamed: true},
	Fwd:      {name: "forward declaration", fixed: 3},
	Typedef:  {name: "typedef", fixed: 3, ref: 2, refStep: 2},
	Volatile: {name: "volatile", fixed: 3, ref: 2, refStep: 2},
	Const:    {name: "const", fixed: 3, ref: 2, refStep: 2},
	Restrict: {name: "restrict", fixed: 3, ref: 2, refStep: 2},
	Func:     {name: "function", fixed: 3, ref: 2, refStep: 2},
	Proto:    {name: "prototype", fixed: 3, item: 2, itemNamed: true, ref: 2, refStep: 2},
	Var:      {name: "variable", fixed: 4, ref: 2, refStep: 2},
	Datasec:  {name: "data section", fixed: 3, item: 3, ref: 3, refStep: 3},
	Float:    {name: "float", fixed: 3},
	DeclTag:  {name: "declaration tag", fixed: 4, ref: 2, refStep: 2},
	TypeTag:  {name: "type tag", fixed: 3, ref: 2, refStep: 2},
	Enum64:   {name: "enum", fixed: 3, item: 3, itemNamed: true},
}

// words is the size of a record with so many items.
func (l *layout) words(items int) int { return int(l.fixed) + int(l.item)*items }

func (k Kind) String() string { return layouts[k&31].name }

// Composite reports whether k is a struct or a union.
func (k Kind) Composite() bool { return k == Struct || k == Union }

// Alias reports whether k only renames or qualifies another type.
func (k Kind) Alias() bool { return k >= Typedef && k <= Restrict || k == TypeTag }

// Info builds a record's second word.
func Info(k Kind, items int) uint32 { return uint32(k)<<24 | uint32(items) }

// Record is one type: its name, its info word, its size or target, and
// whatever its kind adds.
type Record []uint32

// Kind returns the record's kind.
func (r Record) Kind() Kind { return Kind(r[1] >> 24 & 31) }

// Items returns the number of members, enumerators, parameters or variables.
// For a function it is the linkage.
func (r Record) Items() int { return int(r[1] & MaxItems) }

// EachItem yields the words of each member, enumerator, parameter or variable.
func (r Record) EachItem() iter.Seq[[]uint32] {
	l := &layouts[r.Kind()]
	return slices.Chunk([]uint32(r[l.fixed:]), max(int(l.item), 1))
}

// Refs locates the type IDs: they are r[i] for i := from; i < to; i += step.
func (r Record) Refs() (from, to, step int) {
	l := &layouts[r[1]>>24&31]
	if l.ref == 0 {
		return 0, 0, 1
	}
	return int(l.ref), len(r) - int(l.refTrim), int(l.refStep)
}

// ItemNames locates the strings other than r[0], as Refs does.
func (r Record) ItemNames() (from, to, step int) {
	l := &layouts[r[1]>>24&31]
	if !l.itemNamed {
		return 0, 0, 1
	}
	return 3, len(r), int(l.item)
}

// Rename replaces each string offset other than 0 with what rename makes of it.
func (r Record) Rename(rename func(offset uint32) uint32) {
	if r[0] != 0 {
		r[0] = rename(r[0])
	}
	for at, to, step := r.ItemNames(); at < to; at += step {
		if r[at] != 0 {
			r[at] = rename(r[at])
		}
	}
}

// Retarget replaces each type ID with newID[ID].
func (r Record) Retarget(newID []uint32) {
	for at, to, step := r.Refs(); at < to; at += step {
		r[at] = newID[r[at]]
	}
}

// Records is a list of records, stored end to end.
type Records struct {
	Words []uint32
	ends  []uint32
}

// Len returns the number of records.
func (rs *Records) Len() int { return max(len(rs.ends)-1, 0) }

// At returns record i, counted from zero.
func (rs *Records) At(i uint32) Record { return rs.Words[rs.ends[i]:rs.ends[i+1]] }

// Add appends a copy of words as a record, and returns the copy.
func (rs *Records) Add(words ...uint32) Record {
	start := len(rs.Words)
	rs.Words = append(rs.Words, words...)
	rs.End()
	return rs.Words[start:]
}

// End makes a record of whatever was appended to Words since the last one.
func (rs *Records) End() {
	if len(rs.ends) == 0 {
		rs.ends = append(rs.ends, 0)
	}
	rs.ends = append(rs.ends, uint32(len(rs.Words)))
}

// Reset empties the list, leaving room for so many records and words.
func (rs *Records) Reset(records, words int) {
	rs.Words, rs.ends = emptied(rs.Words, words), emptied(rs.ends, records+1)
}

func emptied[T any](s []T, capacity int) []T {
	if cap(s) < capacity {
		return make([]T, 0, capacity)
	}
	return s[:0]
}

// zeroed returns n zeros, in s's storage if they fit.
func zeroed[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	s = s[:n]
	clear(s)
	return s
}
