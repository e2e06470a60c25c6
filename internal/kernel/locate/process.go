package locate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
)

const deletedMark = " (deleted)"

// A process is the folder in /proc of one of its threads that is alive.
type process string

const self process = "/proc/self"

func running() (dirs []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if name := entry.Name(); '0' <= name[0] && name[0] <= '9' {
			dirs = append(dirs, "/proc/"+name)
		}
	}
	return dirs
}

// alive finds a thread that has the process's memory, as the first may have ended.
func alive(dir string) (process, bool) {
	if _, err := os.Readlink(dir + "/exe"); !os.IsNotExist(err) {
		return process(dir), err == nil
	}
	const ofOneThread = 3 // links to the folder: its own two, and the thread's
	var tasks unix.Stat_t
	if unix.Stat(dir+"/task", &tasks) != nil || tasks.Nlink <= ofOneThread {
		return "", false
	}
	threads, _ := os.ReadDir(dir + "/task")
	for _, thread := range threads {
		if _, err := os.Readlink("/proc/" + thread.Name() + "/exe"); err == nil {
			return process("/proc/" + thread.Name()), true
		}
	}
	return "", false
}

// distinct returns one process for each program that they run.
func distinct(dirs []string) (processes []process) {
	var seen []File
	for _, dir := range dirs {
		p, ok := alive(dir)
		if program, _ := fileAt(p.path("exe")); ok && !slices.ContainsFunc(seen, program.Same) {
			seen, processes = append(seen, program), append(processes, p)
		}
	}
	return processes
}

func (p process) path(name string) string { return string(p) + "/" + name }

// HasCodeAt reports whether a process has a file's code mapped at an address.
func HasCodeAt(dir string, address uint64) bool {
	p, ok := alive(dir)
	return ok && slices.ContainsFunc(procmaps.Code(string(p)), func(m procmaps.Mapping) bool { return m.Start <= address && address < m.End })
}

func (q query) mappedBy(dirs []string) (found files) {
	if OwnerOf(q.name) != "" {
		return nil // that is one file for everybody
	}
	for _, dir := range dirs {
		if p, ok := alive(dir); ok {
			found.add(p.maps(q, found)...)
		}
	}
	return found
}

// maps returns the files of a name that the process has mapped, except those that are known.
func (p process) maps(q query, known files) (found files) {
	fits := func(m procmaps.Mapping, path string) bool { return q.fitsBase(filepath.Base(path)) }
	if q.isPath() {
		fits = p.pathMatcher(q)
	}
	for _, m := range procmaps.Code(string(p)) {
		if !fits(m, strings.TrimSuffix(m.Path, deletedMark)) {
			continue
		}
		if mapped, ok := fileAt(p.linkTo(m)); ok && slices.ContainsFunc(known, mapped.Same) {
			continue
		}
		file, ok := p.fileOf(m)
		if outside, _ := fileAt(q.name); q.isPath() && file.Same(outside) && p.sharesRoot() {
			file = outside // as it was spelled
		}
		if ok && (!q.isPattern || runsHere(machineOf(file.Path))) {
			found.add(file)
		}
	}
	return found
}

// pathMatcher tells the mappings that a path stands for: what is there in the process's root or in
// bpfsh's, and what was there when it was loaded.
func (p process) pathMatcher(q query) func(m procmaps.Mapping, path string) bool {
	if q.isPattern {
		return func(_ procmaps.Mapping, path string) bool {
			fits, _ := filepath.Match(q.glob(), p.inside(path))
			return fits
		}
	}
	target, _ := p.resolve(q.name)
	folder, _ := p.resolve(filepath.Dir(q.name))
	outside, _ := fileAt(q.name)
	program := ""
	if p.startedAs(q.name) {
		program, _ = os.Readlink(p.path("exe"))
	}
	return func(m procmaps.Mapping, path string) bool {
		base, wanted := filepath.Base(path), filepath.Base(q.name)
		switch {
		case path == target, p.inside(path) == q.name, m.Path == program:
			return true
		case filepath.Dir(path) == folder && (base == wanted || isShared(wanted) && isLibrary(base, wanted)):
			return true // an upgrade has moved the link libz.so.1 on from libz.so.1.2
		case uint32(m.Inode) == uint32(outside.stat.Ino):
			file, _ := p.fileOf(m)
			return file.Same(outside)
		}
		return false
	}
}

// startedAs reports whether the process's program was at a path when it started. A link on
// that path may lead to another release by now, or the file may have been moved aside.
func (p process) startedAs(path string) bool {
	const execName, pair = 31, 16 // AT_EXECFN, in a vector of types and values
	vector, _ := os.ReadFile(p.path("auxv"))
	for entry := range slices.Chunk(vector, pair) {
		if len(entry) < pair || binary.NativeEndian.Uint64(entry) != execName {
			continue
		}
		memory, err := os.Open(p.path("mem"))
		if err != nil {
			return false
		}
		defer memory.Close()
		text := make([]byte, unix.PathMax)
		n, _ := memory.ReadAt(text, int64(binary.NativeEndian.Uint64(entry[pair/2:]))) // it ends with the stack
		name, _, _ := bytes.Cut(text[:n], []byte{0})
		if p.absolute(string(name)) != path {
			return false
		}
		now, exists := p.open(path)
		return !exists || runsHere(machineOf(now.Path)) // and not a script
	}
	return false
}

func (p process) linkTo(m procmaps.Mapping) string {
	return p.path(fmt.Sprintf("map_files/%x-%x", m.Start, m.End))
}

// fileOf returns a mapped file by the plainest path that leads to it.
func (p process) fileOf(m procmaps.Mapping) (File, bool) {
	mapped, known := fileAt(p.linkTo(m))
	// Only CAP_SYS_ADMIN and CAP_CHECKPOINT_RESTORE may follow that link.
	named, ok := fileAt(p.reach(m.Path))
	if ok && (known && named.Same(mapped) || !known && !strings.HasSuffix(m.Path, deletedMark)) {
		return named, true
	}
	if strings.HasSuffix(m.Path, deletedMark) {
		mapped.Name = p.reach(m.Path)
	}
	if !known { // so that opening it says why it cannot be probed
		mapped.Path, mapped.stat.Ino = p.linkTo(m), m.Inode
		_, err := os.Lstat(mapped.Path)
		return mapped, err == nil
	}
	return mapped, true
}

func (p process) sharesRoot() bool {
	theirs, _ := os.Stat(p.path("root"))
	ours, _ := os.Stat("/")
	return os.SameFile(theirs, ours)
}

// inside takes from a path, as /proc shows it, the folder that the process was confined to by chroot.
func (p process) inside(shown string) string {
	root, _ := os.Readlink(p.path("root"))
	if rest, ok := strings.CutPrefix(shown+"/", root+"/"); ok {
		return filepath.Clean("/" + rest)
	}
	return shown
}

// reach returns bpfsh's way to a file that /proc shows at a path of the process.
func (p process) reach(shown string) string {
	through := p.path("root") + p.inside(shown)
	theirs, errTheirs := os.Stat(through)
	ours, errOurs := os.Stat(shown)
	if p.sharesRoot() && (os.SameFile(theirs, ours) || errTheirs != nil && errOurs != nil) {
		return shown
	}
	return through
}

// resolve follows a path's links as the process would, and returns it as /proc would show it.
func (p process) resolve(path string) (shown string, ok bool) {
	root, err := unix.Open(p.path("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(root)
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	fd, err := unix.Openat2(root, path, &how)
	for tries := 0; errors.Is(err, unix.EAGAIN) && tries < 100; tries++ { // a rename somewhere raced with a ".."
		fd, err = unix.Openat2(root, path, &how)
	}
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	shown, err = os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	return shown, err == nil
}

// open returns the file that the process has at an absolute path.
func (p process) open(path string) (File, bool) {
	outside, ok := fileAt(path)
	if p == self || OwnerOf(path) != "" {
		return outside, ok
	}
	shown, ok := p.resolve(path)
	if !ok {
		return File{}, false
	}
	file, ok := fileAt(p.reach(shown))
	if file.Same(outside) && p.sharesRoot() {
		return outside, true
	}
	return file, ok
}

func (p process) absolute(path string) string {
	if !filepath.IsAbs(path) {
		folder, _ := os.Readlink(p.path("cwd"))
		return filepath.Join(p.inside(folder), path)
	}
	return filepath.Clean(path)
}

// getenv gives a variable as it was when the process started.
func (p process) getenv(name string) string {
	if p == self {
		return os.Getenv(name)
	}
	all, _ := os.ReadFile(p.path("environ"))
	for entry := range strings.SplitSeq(string(all), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
