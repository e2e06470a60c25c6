// Package perfmap reads /tmp/perf-PID.map, in which a process names the code that it makes.
package perfmap

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Function is a line of a map.
type Function struct {
	Name       string
	Start, End uint64
	order      int
	reach      uint64 // the greatest End of this and all that start before it
}

// Map is the map of one program of one process. The file need not exist yet.
type Map struct {
	name    string
	owner   uint32
	started time.Time

	mutex     sync.Mutex
	folder    *os.File // held, so that it outlasts a container
	file      *os.File
	functions []Function // in order of Start
	offset    int64      // how much has been read
	lastLine  []byte
	readAt    time.Time
}

// The limits on what is read of a file.
const (
	mostBytes   = 256 << 20
	longestLine = 64 << 10
)

// Hold opens the file if it exists by now, so that it outlasts its name.
func (m *Map) Hold() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.file == nil {
		m.open()
	}
}

// open takes only a plain file that the process or root wrote while it ran. Anybody can write in /tmp.
func (m *Map) open() {
	var stat unix.Stat_t
	if m.folder == nil || unix.Fstatat(int(m.folder.Fd()), m.name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	fd, err := unix.Openat(int(m.folder.Fd()), m.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), m.name)
	const coarseClock = 50 * time.Millisecond
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.ModTime().After(m.started.Add(-coarseClock)) {
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner == m.owner || owner == 0 {
			file, m.file = m.file, file
		}
	}
	file.Close()
}

// refresh reads the lines that have been added, or all if the file has been written anew.
func (m *Map) refresh() {
	m.readAt = time.Now()
	if m.open(); m.file == nil {
		return
	}
	last := make([]byte, len(m.lastLine))
	if _, _ = m.file.ReadAt(last, m.offset-int64(len(last))); !bytes.Equal(last, m.lastLine) {
		m.functions, m.offset, m.lastLine = nil, 0, nil
	}
	known := len(m.functions)
	lines := bufio.NewReaderSize(io.NewSectionReader(m.file, m.offset, mostBytes-m.offset), longestLine)
	for continued := false; ; {
		line, err := lines.ReadSlice('\n')
		if err != nil && len(line) < longestLine { // the rest of a last line may be yet to come
			break
		}
		m.offset, m.lastLine = m.offset+int64(len(line)), append(m.lastLine[:0], line...)
		if f, ok := parse(string(line)); ok && !continued {
			f.order = len(m.functions)
			m.functions = append(m.functions, f)
		}
		continued = err != nil
	}
	if len(m.functions) == known {
		return
	}
	slices.SortFunc(m.functions, func(a, b Function) int { return cmp.Compare(a.Start, b.Start) })
	var reach uint64
	for i := range m.functions {
		reach = max(reach, m.functions[i].End)
		m.functions[i].reach = reach
	}
}

// parse reads START SIZE NAME. The numbers are in hex, which Java starts with 0x.
func parse(line string) (f Function, ok bool) {
	var numbers [2]uint64
	for i := range numbers {
		var word string
		var err error
		word, line, _ = strings.Cut(strings.TrimSpace(line), " ")
		if numbers[i], err = strconv.ParseUint(strings.TrimPrefix(word, "0x"), 16, 64); err != nil {
			return f, false
		}
	}
	f = Function{Name: strings.TrimSpace(line), Start: numbers[0], End: numbers[0] + numbers[1]}
	return f, f.Name != "" && f.End > f.Start
}

// Find returns the last function that was written for an address, reading on to a time at least.
func (m *Map) Find(address uint64, until time.Time) (found Function, ok bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.readAt.Before(until) {
		m.refresh()
	}
	i := sort.Search(len(m.functions), func(i int) bool { return m.functions[i].Start > address }) - 1
	for ; i >= 0 && m.functions[i].reach > address; i-- {
		if f := m.functions[i]; address < f.End && (!ok || f.order > found.order) {
			found, ok = f, true
		}
	}
	return found, ok
}

// Finish reads the map of a process that has ended, and closes it.
func (m *Map) Finish() {
	m.mutex.Lock()
	m.refresh()
	m.mutex.Unlock()
	m.Close()
}

// Close lets the files go. What has been read stays.
func (m *Map) Close() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.folder.Close()
	m.file.Close()
	m.folder, m.file = nil, nil
}
