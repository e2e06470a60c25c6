package symbolize

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// table is a file's functions in order of their place in it. A nil table has none.
type table struct {
	functions []elfsym.Function
	readable  map[int]string
}

type openedMapping struct {
	file *images.File
	seen images.Time
}

func (s *Symbolizer) tableOf(pid int, m images.Mapping) *table {
	if m.IsVDSO() {
		return ownVDSO()
	}
	const mostRemembered = 1 << 16
	key := openedMapping{m.File, m.Seen}
	found, ok := s.opened[key]
	if !ok {
		if len(s.opened) == mostRemembered {
			clear(s.opened)
		}
		found = s.open(pid, m)
		s.opened[key] = found
	}
	return found
}

func (s *Symbolizer) open(pid int, m images.Mapping) *table {
	path, version, ok := m.Locate(pid)
	if !ok {
		return nil
	}
	if _, read := s.tables[version]; !read {
		s.tables[version] = readTable(path)
	}
	return s.tables[version]
}

func readTable(path string) *table {
	file, err := elfsym.Open(path)
	if err != nil {
		return nil
	}
	return newTable(file)
}

func newTable(file *elfsym.File) *table {
	functions := slices.Concat(file.Functions, file.Cold)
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

// ownVDSO reads bpfsh's copy of the library that the kernel gives every process.
func ownVDSO() *table {
	if shared := readVDSO(); shared != nil {
		return &table{shared.functions, map[int]string{}}
	}
	return nil
}

var readVDSO = sync.OnceValue(func() *table {
	library, err := objfile.Parse(images.VDSO())
	if err != nil {
		return nil
	}
	file, err := elfsym.Read(library)
	if err != nil {
		return nil
	}
	return newTable(file)
})
