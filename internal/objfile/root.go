package objfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// rootOf returns /proc/PID/root for a path that leads through a process, and else "".
func rootOf(path string) string {
	steps := strings.Split(path, "/")
	if len(steps) < 4 || steps[0] != "" || steps[1] != "proc" {
		return ""
	}
	for i, step := range steps[3:min(len(steps), 6)] { // it may be a thread's, under task
		if step == "root" || step == "exe" || step == "map_files" || step == "cwd" {
			return strings.Join(steps[:3+i], "/") + "/root"
		}
	}
	return ""
}

// program returns the file that was asked for, of which f may be the debug file.
func (f *File) program() *File { return cmp.Or(f.stripped, f) }

// home returns the file's path under its root, without symbolic links.
func (f *File) home() string {
	if f.file == nil {
		return f.Path
	}
	path, err := os.Readlink(descriptorPath(int(f.file.Fd())))
	if err != nil {
		path, _ = filepath.Abs(f.Path)
	}
	if outside, err := os.Readlink(f.root); err == nil { // after chroot, the link starts with the root's own path
		if inside, ok := strings.CutPrefix(path, outside+"/"); ok {
			path = "/" + inside
		}
	}
	return strings.TrimSuffix(path, " (deleted)")
}

func descriptorPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

// openIn opens a path as a process with that root would: no link and no ".." leads out.
// An empty root is bpfsh's own.
func (o *Opener) openIn(root, path string) (*File, error) {
	if root == "" {
		return o.open(path)
	}
	folder, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root, Err: err}
	}
	defer unix.Close(folder)
	fd, err := unix.Openat2(folder, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	// A rename anywhere on the machine makes the kernel doubt a "..", and ask for another try.
	for tries := 0; err == unix.EAGAIN && tries < 16; tries++ { //nolint:errorlint // it is an Errno
		fd, err = unix.Openat2(folder, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root + path, Err: err}
	}
	defer unix.Close(fd)
	f, err := o.open(descriptorPath(fd))
	if err == nil {
		f.Path, f.root = root+path, root
	}
	return f, err
}
