package srcmap

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"io"
	"path"
	"slices"
	"sort"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Position is a place in the source. Line 0 marks code that belongs to no line.
type Position struct {
	File         string
	Line, Column int
}

// Row is a row of a line table. The last one at an address describes the code from there on.
type Row struct {
	Position
	Address uint64
	// View counts the earlier rows at the address. They are steps of the source that took no code.
	View int
	// Statement says that a statement begins here.
	Statement, PrologueEnd bool
}

// A table is a unit's line table. Its rows are read on first use.
type table struct {
	unit   *objfile.Unit
	reader *dwarf.LineReader // nil once the rows are read
	files  []string
	rows   []Row
}

func (m *Map) tableOf(u *objfile.Unit) *table {
	t := m.tables[u]
	if t == nil {
		t = &table{unit: u, reader: u.Lines()}
		if t.reader != nil {
			for _, file := range t.reader.Files() {
				t.files = append(t.files, nameOf(file))
			}
		}
		m.tables[u] = t
	}
	return t
}

func nameOf(file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	return path.Clean(file.Name)
}

// Files returns the source files of a unit. DW_AT_decl_file and DW_AT_call_file in its entries index them.
func (m *Map) Files(u *objfile.Unit) []string { return m.tableOf(u).files }

// Rows returns the line table of a unit, in order of address.
func (m *Map) Rows(u *objfile.Unit) []Row { return m.tableOf(u).all() }

func (t *table) all() []Row {
	if t.reader == nil {
		return t.rows
	}
	var rows, sequence []Row
	names := map[*dwarf.LineFile]string{}
	t.reader.Reset()
	for line := new(dwarf.LineEntry); ; {
		if err := t.reader.Next(line); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.unit.Root().Failf("the unit's line table cannot be read: %v", err)
		}
		if line.EndSequence {
			if len(sequence) > 0 && isKept(sequence[0].Address) {
				rows = append(rows, sequence[:firstFrom(sequence, line.Address)]...)
			}
			sequence = sequence[:0]
			continue
		}
		if names[line.File] == "" {
			names[line.File] = nameOf(line.File)
		}
		row := Row{Position{names[line.File], line.Line, line.Column}, line.Address, 0, line.IsStmt, line.PrologueEnd}
		if n := len(sequence); n > 0 && sequence[n-1].Address == row.Address {
			row.View = sequence[n-1].View + 1
		}
		sequence = append(sequence, row)
	}
	slices.SortStableFunc(rows, byAddress)
	t.rows, t.reader = rows, nil
	return rows
}

func byAddress(a, b Row) int { return cmp.Compare(a.Address, b.Address) }

// firstFrom returns the index of the first row at or after an address.
func firstFrom(rows []Row, address uint64) int {
	return sort.Search(len(rows), func(i int) bool { return rows[i].Address >= address })
}

func (t *table) rowsOf(f *Function) (rows []Row) {
	all := t.all()
	for _, r := range f.Ranges {
		if first, end := firstFrom(all, r[0]), firstFrom(all, r[1]); first < end {
			rows = append(rows, all[first:end]...)
		}
	}
	slices.SortStableFunc(rows, byAddress)
	// The function before may end with a row at this one's address. Views start anew after it.
	first, end := firstFrom(rows, f.Start()), firstFrom(rows, f.Start()+1)
	if left := slices.IndexFunc(rows[first:end], func(r Row) bool { return r.Statement }); left > 0 {
		for i := first; i < end; i++ {
			rows[i].View -= left
		}
		rows = slices.Delete(rows, first, first+left)
	}
	return rows
}

// RowsAt returns the rows that start at an address.
func (f *Function) RowsAt(address uint64) []Row {
	return f.Rows[firstFrom(f.Rows, address):firstFrom(f.Rows, address+1)]
}

// PositionOf returns the place in the source of the instruction at an address.
func (f *Function) PositionOf(address uint64) Position {
	if after := firstFrom(f.Rows, address+1); after > 0 {
		return f.Rows[after-1].Position
	}
	return Position{}
}
