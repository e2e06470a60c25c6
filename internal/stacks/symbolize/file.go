package symbolize

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// table is functions or variables in order of their place in a file. A nil table has none.
type table struct {
	functions []elfsym.Function
	readable  map[int]string
}

// file is what has been read of a program or a library.
type file struct {
	*table
	buildID string
	extent  extent
	used    uint64 // by the symbolizer's clock

	// These are read when they are first needed.
	variables   *table
	source      *source
	lacksSource bool
	calls       map[uint64][]call // by offset
}

// openFile returns nil for a file that cannot be read.
func openFile(path string) *file { return readFile(objfile.Open(path)) }

func readFile(binary *objfile.File, err error) *file {
	if err != nil {
		return nil
	}
	defer binary.Close()
	symbols, err := elfsym.Read(binary)
	if err != nil {
		return nil
	}
	functions := newTable(slices.Concat(symbols.Functions, symbols.Cold))
	return &file{table: functions, buildID: binary.BuildID(), extent: readExtent(binary), calls: map[uint64][]call{}}
}

func newTable(functions []elfsym.Function) *table {
	// Of several names for one function, people know the plainest: write, not __GI___libc_write.
	obscurity := func(f elfsym.Function) int {
		return 1000*(len(f.Name)-len(strings.TrimLeft(f.Name, "_"))+strings.Count(f.Name, "@")) + len(f.Name)
	}
	functions = slices.DeleteFunc(functions, func(f elfsym.Function) bool { return f.Size == 0 })
	slices.SortStableFunc(functions, func(a, b elfsym.Function) int {
		if a.Offset != b.Offset {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return obscurity(a) - obscurity(b)
	})
	functions = slices.CompactFunc(functions, func(a, b elfsym.Function) bool { return a.Offset == b.Offset })
	return &table{functions, map[int]string{}}
}

// find returns the function that holds an offset in the file, and where it starts.
func (t *table) find(offset uint64) (name string, start uint64, ok bool) {
	if t == nil {
		return "", 0, false
	}
	i := sort.Search(len(t.functions), func(i int) bool { return t.functions[i].Offset > offset }) - 1
	if i < 0 || offset-t.functions[i].Offset >= t.functions[i].Size {
		return "", 0, false
	}
	if t.readable[i] == "" {
		t.readable[i] = t.functions[i].Printed()
	}
	return t.readable[i], t.functions[i].Offset, true
}
