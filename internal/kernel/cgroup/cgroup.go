// Package cgroup opens control groups in the hierarchy that perf events use, and in v2.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Cgroup is one control group. It holds no descriptor, so a script can name
// thousands, and needs no closing.
type Cgroup struct {
	Hierarchy
	ID   uint64 // as BPF programs see it
	Path string // from the hierarchy's root, as in /system.slice
	Dir  string // in the file system
}

// Open finds a cgroup by its path from the hierarchy's root or by its full path.
func Open(name string) (*Cgroup, error) {
	h, err := HierarchyOf(name)
	if err != nil {
		return nil, err
	}
	return h.Open(name)
}

// Open finds a cgroup of this hierarchy.
func (h Hierarchy) Open(name string) (*Cgroup, error) {
	if name == "" {
		return nil, errors.New(`the cgroup's path is empty; the root is "/"`)
	}
	fromRoot, dir, err := h.locate(name)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	switch err := unix.Stat(dir, &stat); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("no cgroup %q in the hierarchy at %s%s", name, h.Mount, h.suggest(fromRoot))
	case err != nil:
		return nil, fmt.Errorf("cgroup %q: %w", name, err)
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return nil, fmt.Errorf("%s is a file, not a cgroup", dir)
	}
	return &Cgroup{Hierarchy: h, ID: stat.Ino, Path: fromRoot, Dir: dir}, nil
}

// Reopen returns the cgroup that is at its path now, or itself if there is none.
func (c *Cgroup) Reopen() *Cgroup {
	var stat unix.Stat_t
	if unix.Stat(c.Dir, &stat) != nil {
		return c
	}
	return &Cgroup{Hierarchy: c.Hierarchy, ID: stat.Ino, Path: c.Path, Dir: c.Dir}
}

// Level is the cgroup's depth in the kernel's tree, where the root is 0.
func (c *Cgroup) Level() (int, error) {
	if !c.pathsAreAbsolute() {
		return 0, fault.Unsupportedf("a cgroup namespace hides the depth of %s; run in the host's (docker: --cgroupns=host)", c.Path)
	}
	return strings.Count(strings.TrimSuffix(c.Path, "/"), "/"), nil
}

// File opens the cgroup's descriptor, for perf events, cgroup arrays and
// clone3. The caller closes it.
func (c *Cgroup) File() (*os.File, error) {
	file, err := os.Open(c.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cgroup %s has been removed", c.Path)
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Ino != c.ID {
		file.Close()
		return nil, fmt.Errorf("cgroup %s has been removed and made again; open it anew", c.Path)
	}
	return file, nil
}

// Add moves a process, with all its threads, into the cgroup.
func (c *Cgroup) Add(pid int) error {
	err := c.write("cgroup.procs", strconv.Itoa(pid))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS):
		return fault.Unsupportedf("move process %d into cgroup %s: %w; this needs root and a writable %s", pid, c.Path, err, c.Mount)
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("cgroup %s hands controllers to its children, so it cannot hold processes; use one of its children", c.Path)
	}
	return fmt.Errorf("move process %d into cgroup %s: %w", pid, c.Path, err)
}

func (c *Cgroup) write(name, text string) error {
	dir, err := c.File()
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(text))
	return err
}
