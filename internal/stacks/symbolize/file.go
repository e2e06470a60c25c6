package symbolize

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

const vdso = "[vdso]"

// table is a file's functions in order of their place in it. A nil table has none.
type table struct {
	functions []elfsym.Function
	readable  map[int]string
}

type fileVersion struct {
	device   [2]uint32
	inode    uint64
	modified unix.StatxTimestamp
}

type openedMapping struct {
	file *images.File
	seen images.Time
}

func pathOf(m images.Mapping) string { return strings.TrimSuffix(m.Path, " (deleted)") }

func (s *Symbolizer) tableOf(pid int, m images.Mapping) *table {
	if m.Path == vdso {
		if m.Start>>32 == 0 { // a 32-bit process has another
			return nil
		}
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

// open reads the very file that was mapped. Its path may lead to another by
// now, or only in the process's own mount namespace.
func (s *Symbolizer) open(pid int, m images.Mapping) *table {
	paths := []string{pathOf(m)}
	if process, err := pidns.Find(pid); err == nil {
		paths = append(paths, process.Dir+"/root"+pathOf(m), fmt.Sprintf("%s/map_files/%x-%x", process.Dir, m.Start, m.End), process.Dir+"/exe")
	}
	// Devices are not compared: on overlayfs and btrfs, stat gives other numbers than a mapping has.
	for _, path := range paths {
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
		if err != nil || stat.Ino != m.Inode || since(m.Seen, stat.Mtime) || since(m.Seen, stat.Btime) {
			continue
		}
		version := fileVersion{[2]uint32{stat.Dev_major, stat.Dev_minor}, stat.Ino, stat.Mtime}
		if _, read := s.tables[version]; !read {
			s.tables[version] = readTable(path)
		}
		return s.tables[version]
	}
	return nil
}

// since reports whether a file's time lies between then and now. A time in the
// future comes from another machine's clock, and says nothing.
func since(then images.Time, stamp unix.StatxTimestamp) bool {
	t := time.Unix(stamp.Sec, int64(stamp.Nsec))
	return t.After(then.Wall()) && !t.After(time.Now())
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
	var start, end int64
	mappings, _ := procmaps.Read("/proc/self")
	for _, m := range mappings {
		if m.Path == vdso {
			start, end = int64(m.Start), int64(m.End)
		}
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil
	}
	defer memory.Close()
	image := make([]byte, end-start)
	if _, err := memory.ReadAt(image, start); err != nil {
		return nil
	}
	library, err := objfile.Parse(image)
	if err != nil {
		return nil
	}
	file, err := elfsym.Read(library)
	if err != nil {
		return nil
	}
	return newTable(file)
})
