// Package atomicfile writes files so that a reader, or a crash, sees either the
// old contents or all of the new.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/inguest"
)

// Write replaces the file at path, keeping its mode and owner and any symbolic
// links to it. What cannot be replaced, such as a device or a file in /proc or
// /sys, is written in place.
func Write(path string, data []byte) error {
	if fd, ok := Descriptor(path); ok {
		return named(path, writeDescriptor(fd, data))
	}
	target, inPlace, err := resolve(path)
	switch {
	case err == nil && inPlace:
		err = writeInPlace(target, data)
	case err == nil:
		err = replace(target, func(file *os.File) error {
			if _, err := file.Write(data); err != nil {
				return err
			}
			return file.Sync()
		})
	}
	return named(path, err)
}

// Save is Write for a result. In a guest it refuses a path that the host does not see.
func Save(path string, data []byte) error {
	if err := Check(path); err != nil {
		return err
	}
	return Write(path, data)
}

// Rebuild is Save for a regular file that a build has made, and whose new contents write
// gives. Like a linker, it does not wait for the disk.
func Rebuild(path string, write func(*os.File) error) error {
	target, _, err := resolve(path)
	if err == nil {
		err = inguest.CheckLasting(filepath.Dir(target))
	}
	if err == nil {
		err = replace(target, write)
	}
	return named(path, err)
}

// Check finds a path that Save would refuse, and leaves the file as it is.
func Check(path string) error {
	target, inPlace, err := resolve(path)
	if info, _ := os.Stat(target); info != nil && info.IsDir() {
		err = syscall.EISDIR
	}
	if err != nil || inPlace {
		return named(path, err)
	}
	dir, _ := filepath.Split(target)
	if err := inguest.CheckLasting(dir + "."); err != nil {
		return named(path, err)
	}
	file, err := createBeside(target)
	if err == nil {
		err = errors.Join(file.Close(), os.Remove(file.Name()))
	}
	return named(path, err)
}

// named makes err name the file that the caller knows, not the temporary one.
func named(path string, err error) error {
	if err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}

// resolve follows symbolic links, but not those of /proc that stand for open
// descriptors, where /dev/stdout leads.
func resolve(path string) (target string, inPlace bool, err error) {
	const mostLinks = 40
	for range mostLinks {
		dir, _ := filepath.Split(path)
		if isKernelFilesystem(dir + ".") {
			return path, true, nil
		}
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return path, false, nil
		case err != nil:
			return "", false, err
		case info.Mode()&fs.ModeSymlink == 0:
			return path, !info.Mode().IsRegular(), nil
		}
		if path, err = os.Readlink(path); err != nil {
			return "", false, err
		}
		if !filepath.IsAbs(path) {
			path = dir + path
		}
	}
	return "", false, syscall.ELOOP
}

func isKernelFilesystem(dir string) bool {
	const configfsMagic = 0x62656570
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	switch stat.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC,
		unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, configfsMagic:
		return true
	}
	return false
}

func writeInPlace(path string, data []byte) error {
	flags := os.O_WRONLY | os.O_TRUNC
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		flags = os.O_WRONLY | os.O_APPEND // a descriptor, with earlier output to keep
	}
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return err
	}
	return writeAndClose(file, data)
}

func writeAndClose(file *os.File, data []byte) error {
	if _, err := file.Write(data); err != nil {
		file.Close()
		return err
	}
	return file.Close()
}

func createBeside(path string) (*os.File, error) {
	dir, _ := filepath.Split(path)
	// Not crypto/rand, which blocks for seconds in a guest that has just booted.
	return os.OpenFile(fmt.Sprintf("%s.bpfsh-%x", dir, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func replace(path string, write func(*os.File) error) error {
	file, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if old, err := os.Stat(path); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // only root may give a file away
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := write(file); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
