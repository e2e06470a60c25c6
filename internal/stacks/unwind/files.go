package unwind

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/cpython"
)

// load gives the kernel the table of the file at a path, unless it has it. It
// returns nil for a file that cannot be opened.
func (u *Unwinder) load(path string) (*loadedFile, error) {
	// Opening a device may have effects.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // a probe counts the stacks that this breaks
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil //nolint:nilerr // likewise
	}
	defer unix.Close(fd)
	id, err := u.identityOf(fd)
	if err != nil || id == (identity{}) {
		return nil, err
	}
	if file := u.tables.byIdentity[id]; file != nil {
		return file, nil
	}
	file, err := objfile.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
	var python *cpython.Layout
	if err == nil {
		python, _ = cpython.Read(file) // a damaged file is no interpreter
	}
	return u.tables.add(id, images.Hold(fd, path), rowsOf(file, err), python)
}

// identityOf maps a file and asks what a probe would see. On overlayfs and btrfs,
// stat gives other numbers.
func (u *Unwinder) identityOf(fd int) (identity, error) {
	mapped, err := unix.Mmap(fd, 0, 1, unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return identity{}, nil //nolint:nilerr // then no process has it mapped either
	}
	defer unix.Munmap(mapped) //nolint:errcheck // it is mapped
	var r request
	for try := 0; try < 3 && err == nil && r.File == (identity{}); try++ { // another thread may be changing the mappings
		r.Address = uint64(uintptr(unsafe.Pointer(&mapped[0])))
		err = u.run(&u.identify, &r)
	}
	return r.File, err
}

// tableOf loads the table of one of a process's mappings.
func (u *Unwinder) tableOf(pid int, m images.Mapping) (table, error) {
	if m.IsVDSO() {
		return u.tables.vdso, nil
	}
	path, version, ok := m.Locate(pid)
	if !ok {
		return table{}, nil
	}
	if file := u.tables.byVersion[version]; file != nil {
		return file.table, nil
	}
	file, err := u.load(path)
	if file == nil {
		return table{}, err
	}
	delete(u.tables.byVersion, file.version)
	file.version, u.tables.byVersion[version] = version, file
	return file.table, err
}

// Prepare loads the tables that running processes need, and those of the libraries
// that they are about to map. It returns after patience if that is not 0, and goes on.
func (u *Unwinder) Prepare(ctx context.Context, pids []int, patience time.Duration) {
	done := make(chan struct{})
	u.work(func(running context.Context) error {
		defer close(done)
		for _, pid := range pids {
			u.prepare(running, pid)
		}
		return nil
	})
	var impatient <-chan time.Time
	if patience != 0 {
		impatient = time.After(patience)
	}
	select {
	case <-done:
	case <-impatient:
	case <-ctx.Done():
	}
}

func (u *Unwinder) prepare(ctx context.Context, pid int) {
	const programAndLinker = 2
	files := map[uint64]bool{}
	for _, m := range u.history.Image(pid, images.Now()).Mappings() {
		if m.Inode != 0 && !files[m.Inode] && ctx.Err() == nil {
			files[m.Inode] = true
			u.locked(func() error {
				_, err := u.tableOf(pid, m)
				return err
			})
		}
	}
	if len(files) == programAndLinker {
		u.PrepareProgram(ctx, images.Executable(pid))
	}
}

// PrepareInterpreters loads the tables of those files of a process that are named like Python.
// A probe reads Python frames only once it knows their interpreter.
func (u *Unwinder) PrepareInterpreters(pid int) {
	for _, m := range u.history.Image(pid, images.Now()).Mappings() {
		if strings.HasPrefix(strings.TrimPrefix(filepath.Base(m.Name()), "lib"), "python") {
			u.locked(func() error {
				_, err := u.tableOf(pid, m)
				return err
			})
		}
	}
}

// PrepareProgram loads the tables of a program and of the libraries that it names.
// That is only a guess at what it will map, which spares probes from postponing.
func (u *Unwinder) PrepareProgram(ctx context.Context, path string) {
	for file := range locate.WithLibraries(path) {
		if ctx.Err() != nil {
			return
		}
		u.locked(func() error {
			_, err := u.load(file)
			return err
		})
	}
}
