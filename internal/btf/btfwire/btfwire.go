// Package btfwire reads BTF record by record. It shows what a graph of types
// drops, and it answers questions about a whole kernel without building one.
package btfwire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

// Types is a table with its base.
type Types struct {
	ByID      []Record
	First     int // the first ID that is not void or the base's
	BigEndian bool
	strings   []byte
}

// Record is one type: its name, its info word, its size or target, and
// whatever its kind adds.
type Record []uint32

type kind struct {
	name        string
	fixed, item int // words before the items, and in each
}

var kinds = [...]kind{
	{"UNKNOWN", 3, 0}, {"INT", 4, 0}, {"PTR", 3, 0}, {"ARRAY", 6, 0}, {"STRUCT", 3, 3}, {"UNION", 3, 3}, {"ENUM", 3, 2},
	{"FWD", 3, 0}, {"TYPEDEF", 3, 0}, {"VOLATILE", 3, 0}, {"CONST", 3, 0}, {"RESTRICT", 3, 0}, {"FUNC", 3, 0},
	{"FUNC_PROTO", 3, 2}, {"VAR", 4, 0}, {"DATASEC", 3, 3}, {"FLOAT", 3, 0}, {"DECL_TAG", 4, 0}, {"TYPE_TAG", 3, 0}, {"ENUM64", 3, 3},
}

func (r Record) kind() *kind { return &kinds[r[1]>>24&31] }

// Kind is the kernel's name for the record's kind, such as "STRUCT".
func (r Record) Kind() string { return r.kind().name }

// Items yields the members, enumerators, parameters or variables.
func (r Record) Items() iter.Seq[[]uint32] {
	return slices.Chunk([]uint32(r[r.kind().fixed:]), max(r.kind().item, 1))
}

// Read reads a table, which extends base unless that is nil.
func Read(table, base *btfbuilder.Table) *Types {
	t := &Types{ByID: []Record{{0, 0, 0}}}
	if base != nil {
		t.add(base.Marshal())
	}
	t.First = len(t.ByID)
	t.add(table.Marshal())
	return t
}

// add trusts raw, as a table has checked it.
func (t *Types) add(raw []byte) {
	var order binary.ByteOrder = binary.LittleEndian
	if t.BigEndian = raw[0] == 0xeb; t.BigEndian {
		order = binary.BigEndian
	}
	section := func(field int) []byte {
		return raw[order.Uint32(raw[4:])+order.Uint32(raw[field:]):][:order.Uint32(raw[field+4:])]
	}
	t.strings = append(t.strings, section(16)...)
	types := section(8)
	words := make(Record, len(types)/4)
	for i := range words {
		words[i] = order.Uint32(types[4*i:])
	}
	for len(words) > 0 {
		size := words.kind().fixed + words.kind().item*int(uint16(words[1]))
		t.ByID, words = append(t.ByID, words[:size]), words[size:]
	}
}

// String returns the string at an offset.
func (t *Types) String(offset uint32) string {
	text, _, _ := bytes.Cut(t.strings[offset:], []byte{0})
	return string(text)
}

// CheckNames finds a name that starts in the middle of a string. No known tool
// writes one, and cilium/ebpf would fail on it only when that type is read.
func (t *Types) CheckNames() error {
	inside := func(offset uint32) bool { return offset > 0 && t.strings[offset-1] != 0 }
	for id := t.First; id < len(t.ByID); id++ {
		record := t.ByID[id]
		damaged := inside(record[0])
		if record.Kind() != "DATASEC" {
			for item := range record.Items() {
				damaged = damaged || inside(item[0])
			}
		}
		if damaged {
			return fmt.Errorf("BTF type section: type %d (%s) has a name that starts in the middle of a string", id, record.Kind())
		}
	}
	return nil
}
