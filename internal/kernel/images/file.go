package images

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
)

const vdsoPath = "[vdso]"

// Version tells files apart, and one file from what it was before a change.
type Version struct {
	device   [2]uint32
	inode    uint64
	modified unix.StatxTimestamp
}

func versionOf(stat unix.Statx_t) Version {
	return Version{[2]uint32{stat.Dev_major, stat.Dev_minor}, stat.Ino, stat.Mtime}
}

// Name is the path that the file had.
func (m Mapping) Name() string { return strings.TrimSuffix(m.Path, " (deleted)") }

// IsVDSO reports whether this is the library that VDSO returns. A 32-bit process has another.
func (m Mapping) IsVDSO() bool { return m.Path == vdsoPath && m.Start>>32 != 0 }

// Locate finds a path to the very file that a process mapped. Its own path may lead
// to another by now, or only in the process's mount namespace.
func (m Mapping) Locate(pid int) (path string, _ Version, ok bool) {
	if m.Inode == 0 {
		return "", Version{}, false
	}
	if version, ok := m.isAt(m.Name()); ok {
		return m.Name(), version, true
	}
	process, err := pidns.Find(pid)
	if err != nil {
		return "", Version{}, false
	}
	for _, path := range []string{process.Dir + "/root" + m.Name(), fmt.Sprintf("%s/map_files/%x-%x", process.Dir, m.Start, m.End), process.Dir + "/exe"} {
		if version, ok := m.isAt(path); ok {
			return path, version, true
		}
	}
	return "", Version{}, false
}

// isAt does not compare devices: on overlayfs and btrfs, stat gives other numbers than a mapping has.
func (m Mapping) isAt(path string) (Version, bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	return versionOf(stat), err == nil && stat.Ino == m.Inode && !since(m.Seen, stat.Mtime) && !since(m.Seen, stat.Btime)
}

// since reports whether a file's time lies between then and now. A time in the
// future comes from another machine's clock, and says nothing.
func since(then Time, stamp unix.StatxTimestamp) bool {
	t := time.Unix(stamp.Sec, int64(stamp.Nsec))
	return t.After(then.Wall()) && !t.After(time.Now())
}

// Executable is a path to the program that a process runs, or "".
func Executable(pid int) string {
	process, err := pidns.Find(pid)
	if err != nil {
		return ""
	}
	return process.Dir + "/exe"
}

// VDSO returns bpfsh's copy of the library that the kernel gives every process, or nil.
var VDSO = sync.OnceValue(func() []byte {
	var start, end int64
	mappings, _ := procmaps.Read("/proc/self")
	for _, m := range mappings {
		if m.Path == vdsoPath {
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
	return image
})
