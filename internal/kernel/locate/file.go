package locate

import (
	"debug/elf"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// File is a program or a library.
type File struct {
	// Path is where bpfsh reaches it, which may be through a process's folder in /proc.
	Path string
	// Name is Path, except that a file that has no path any more is "OLD PATH (deleted)".
	Name string

	stat    unix.Stat_t
	overlay bool
}

func fileAt(path string) (f File, ok bool) {
	var system unix.Statfs_t
	if unix.Stat(path, &f.stat) != nil || unix.Statfs(path, &system) != nil {
		return f, false
	}
	f.Path, f.Name, f.overlay = path, path, system.Type == unix.OVERLAYFS_SUPER_MAGIC
	return f, true
}

// Same reports whether a probe in one file is also in the other. Containers of one image share its
// files, which each overlay shows on a device of its own, and may mark in an inode number's top half.
func (f File) Same(other File) bool {
	a, b := f.stat, other.stat
	if f.overlay || other.overlay {
		return uint32(a.Ino) == uint32(b.Ino) && a.Size == b.Size && a.Ctim == b.Ctim
	}
	return a.Dev == b.Dev && a.Ino == b.Ino
}

// files holds no file twice.
type files []File

func (all *files) add(more ...File) {
	for _, f := range more {
		if i := slices.IndexFunc(*all, f.Same); i < 0 {
			*all = append(*all, f)
		} else if known := (*all)[i].Path; strings.HasSuffix(known, ".so") && strings.HasPrefix(f.Path, known+".") { // libz.so.1 says more than the linker's libz.so
			(*all)[i] = f
		}
	}
}

// machineOf returns EM_NONE for what is not a program or a library, such as a linker script.
func machineOf(path string) elf.Machine {
	file, err := objfile.Open(path)
	if err != nil {
		return elf.EM_NONE
	}
	defer file.Close()
	if file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN {
		return elf.EM_NONE
	}
	return file.Machine
}

// runsHere reports whether this machine runs a file's code itself.
func runsHere(machine elf.Machine) bool {
	native := objfile.NativeMachine()
	return machine == native || machine == elf.EM_386 && native == elf.EM_X86_64
}

func (f File) isRegular() bool { return f.stat.Mode&unix.S_IFMT == unix.S_IFREG }

func (f File) isProgram() bool { return f.isRegular() && f.stat.Mode&0o111 != 0 }
