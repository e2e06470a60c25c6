package btfbuilder

import (
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Table is a set of types in BTF's wire form. It never changes once made, so
// goroutines may share it.
type Table flat.Table

func (t *Table) flat() *flat.Table { return (*flat.Table)(t) }

// NewTable encodes the given types and all that they refer to, in this
// machine's byte order. It does not change them, and it does not deduplicate.
//
// IDs count from 1 in the order given, except that data sections follow the
// other arguments. Use [Table.TypeID] to look one up.
func NewTable(types ...btf.Type) (*Table, error) {
	t, err := flat.Encode(types)
	return (*Table)(t), err
}

// Parse reads raw BTF of either byte order. Split BTF, such as a kernel
// module's, needs its base; otherwise base is nil. An error for damaged input
// gives the section and the offset in it.
//
// In a parsed table every reference is in range and of a fitting kind, no type
// contains itself, and every cycle passes through a struct or union.
func Parse(raw []byte, base *Table) (*Table, error) {
	t, err := flat.Parse(raw, base.flat())
	return (*Table)(t), err
}

// Merge returns one table that holds each distinct type of the tables once, in
// order of first appearance. A split table brings its base along.
//
// Two types merge only if they are equal all the way down, through any cycles.
// A forward declaration becomes the definition of its name if there is just
// one, or else the one that an otherwise equal named type has in its place.
func Merge(tables ...*Table) (*Table, error) {
	parts := make([]*flat.Table, len(tables))
	for i, t := range tables {
		parts[i] = t.flat()
	}
	merged, err := flat.Merge(parts)
	return (*Table)(merged), err
}

// Len returns the number of types, not counting void or a base's types.
func (t *Table) Len() int { return t.flat().Len() }

// Marshal returns the table as raw BTF.
func (t *Table) Marshal() []byte { return t.flat().Marshal() }

// Spec returns the table's types as a new graph, with the same IDs. It refuses
// a chain or cycle of over 100,000 types, which would overflow the Go stack.
func (t *Table) Spec() (*btf.Spec, error) { return t.flat().Spec() }

// TypeID returns the ID of a type that [NewTable] was given or reached.
func (t *Table) TypeID(typ btf.Type) (btf.TypeID, bool) {
	id, ok := t.flat().TypeID(typ)
	return btf.TypeID(id), ok
}
