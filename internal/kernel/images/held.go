package images

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Held keeps a file within reach after it has been deleted, or its container has ended.
type Held struct {
	Version Version
	origin  string // the path that it was found at

	mutex sync.Mutex
	file  *os.File // nil once it has been released
}

// Hold takes hold of the open file that was found at a path.
func Hold(fd int, origin string) *Held {
	h := &Held{origin: origin}
	var own, root unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &own) // it is open
	_ = unix.Statx(unix.AT_FDCWD, "/", 0, unix.STATX_MNT_ID, &root)
	h.Version = versionOf(own)
	// A private copy of the mount lets the original be unmounted. Only bpfsh's own namespace gives one.
	if own.Mnt_id != root.Mnt_id {
		if tree, err := unix.OpenTree(fd, "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err == nil {
			h.file = os.NewFile(uintptr(tree), origin)
			return h
		}
	}
	h.file, _ = os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", fd), unix.O_PATH, 0)
	return h
}

// Inode is the file's, or 0 for a nil Held.
func (h *Held) Inode() uint64 {
	if h == nil {
		return 0
	}
	return h.Version.inode
}

// Path leads to the file. It is "" if that has been released or changed.
func (h *Held) Path() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.file != nil {
		if path := fmt.Sprintf("/proc/self/fd/%d", h.file.Fd()); h.isAt(path) {
			return path
		}
	}
	return ""
}

func (h *Held) isAt(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS, &stat) == nil && versionOf(stat) == h.Version
}

// Gone reports whether the file is no longer where it was found.
func (h *Held) Gone() bool { return !h.isAt(h.origin) }

// Release lets the file go.
func (h *Held) Release() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	_ = h.file.Close() // it was never read or written
	h.file = nil
}
