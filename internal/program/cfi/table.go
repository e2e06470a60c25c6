// Package cfi turns a program's call frame information into a table that says, for
// each instruction, how to find the caller. It reads .eh_frame, .debug_frame and Go's
// function table, and knows the code that linkers make without any of them.
package cfi

import (
	"cmp"
	"debug/elf"
	"errors"
	"math"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Row gives the rule from an offset in the file up to the next row.
type Row struct {
	Offset uint32
	Rule   uint32 // an index of Table.Rules
}

// Table covers a whole file. Its first row is at offset 0, and its first rule is Unknown.
type Table struct {
	Rows  []Row
	Rules []Rule
}

// At returns the rule for an offset in the file.
func (t *Table) At(offset uint32) Rule {
	i, found := slices.BinarySearchFunc(t.Rows, offset, func(r Row, offset uint32) int { return cmp.Compare(r.Offset, offset) })
	if !found {
		i--
	}
	return t.Rules[t.Rows[i].Rule]
}

// Read makes the table of a file for x86-64 or arm64.
func Read(file *objfile.File) (_ *Table, err error) {
	defer objfile.Guard(file.Path, &err)
	b := &builder{file: file, rules: []Rule{{}}, numbers: map[Rule]uint32{{}: 0}}
	switch {
	case file.Class == elf.ELFCLASS64 && file.Machine == elf.EM_X86_64:
		b.Machine = AMD64
	case file.Class == elf.ELFCLASS64 && file.Machine == elf.EM_AARCH64 && !file.BigEndian():
		b.Machine = ARM64
	default:
		return nil, errors.New("unwind tables are read only for x86-64 and arm64")
	}
	// Of two descriptions of one function, the first counts.
	for _, add := range []func(){b.addSignalReturn, b.addGo, b.addEHFrame, b.addDebugFrame, b.addStubs, b.addInitAndFini, b.extendSignalReturns} {
		if err := catch(add); err != nil {
			return nil, err
		}
	}
	return b.finish(), nil
}

func catch(read func()) (err error) {
	defer objfile.Catch(&err)
	read()
	return nil
}

// builder gathers functions in any order.
type builder struct {
	Machine
	file       *objfile.File
	functions  []function
	rows       []Row // with offsets from the start of their function
	rules      []Rule
	numbers    map[Rule]uint32
	signalEnds []uint64
	hasGo      bool
}

type function struct {
	start, end  uint64 // addresses
	first, last int    // of rows
}

// begin starts a function, for add to describe.
func (b *builder) begin(start, end uint64) {
	b.functions = append(b.functions, function{start, end, len(b.rows), len(b.rows)})
}

// add gives a rule from an address on. Addresses must not go down.
func (b *builder) add(address uint64, rule Rule) {
	f := &b.functions[len(b.functions)-1]
	if address < f.start || address >= f.end {
		return
	}
	number, known := b.numbers[rule]
	if !known {
		number = uint32(len(b.rules))
		b.numbers[rule], b.rules = number, append(b.rules, rule)
	}
	b.rows = append(b.rows, Row{uint32(address - f.start), number})
	f.last++
}

// segment finds the executable segment that holds a range of addresses.
func (b *builder) segment(start, end uint64) *elf.Prog {
	for _, p := range b.file.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && p.Vaddr <= start && start < end && end-p.Vaddr <= p.Filesz {
			return p
		}
	}
	return nil
}

// codeIs reports whether these bytes are at an address.
func (b *builder) codeIs(address uint64, want string) bool {
	p, code := b.segment(address, address+uint64(len(want))), make([]byte, len(want))
	if p == nil {
		return false
	}
	_, err := p.ReadAt(code, int64(address-p.Vaddr))
	return err == nil && string(code) == want
}

func (b *builder) finish() *Table {
	slices.SortStableFunc(b.functions, func(x, y function) int { return cmp.Compare(x.start, y.start) })
	rows := append(make([]Row, 0, len(b.rows)+len(b.functions)+1), Row{})
	put := func(offset uint64, rule uint32) {
		if last := len(rows) - 1; uint64(rows[last].Offset) >= offset {
			offset, rows = uint64(rows[last].Offset), rows[:last]
		}
		if len(rows) == 0 || rows[len(rows)-1].Rule != rule {
			rows = append(rows, Row{uint32(offset), rule})
		}
	}
	var covered uint64
	for _, f := range b.functions {
		p := b.segment(f.start, f.end)
		if p == nil {
			continue
		}
		start, end := f.start-p.Vaddr+p.Off, f.end-p.Vaddr+p.Off
		if start < covered || end < start || end >= math.MaxUint32 {
			continue
		}
		for _, row := range b.rows[f.first:f.last] {
			put(start+uint64(row.Offset), row.Rule)
		}
		put(end, 0)
		covered = end
	}
	return &Table{rows, b.rules}
}
