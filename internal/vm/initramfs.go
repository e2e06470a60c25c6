package vm

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

const (
	initPath      = "/bpfsh-init"
	bootModuleDir = "/modules"
)

// bootModules are what the guest needs before it can ask the host for more.
var bootModules = []string{"virtio_pci", "virtio_console", "virtiofs", "overlay"}

// buildInitramfs returns a nameless file that holds program as init.
func buildInitramfs(program string, arch *architecture, modules []module) (*os.File, error) {
	libraries, err := sharedLibraries(program, arch)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the initramfs: %w", err)
	}
	file := os.NewFile(uintptr(fd), "initramfs")
	archive := cpio{out: bufio.NewWriter(file), made: map[string]bool{"/": true}}
	err = archive.copy(initPath, program)
	for _, library := range libraries {
		if err == nil {
			err = archive.copy(library, library)
		}
	}
	for i, m := range modules {
		archive.add(fmt.Sprintf("%s/%03d-%s", bootModuleDir, i, m.Name), unix.S_IFREG|0o644, m.Image)
	}
	archive.entry("TRAILER!!!", 0, nil)
	if err == nil {
		err = archive.out.Flush()
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("make the initramfs: %w", err)
	}
	return file, nil
}

// sharedLibraries lists what program needs in order to start. Releases are
// static, but a plain `go build` links the C library.
func sharedLibraries(program string, arch *architecture) ([]string, error) {
	file, err := objfile.Open(program)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if file.Machine != arch.elfMachine {
		return nil, fmt.Errorf("the kernel is for %s, and this program is not", arch.name)
	}
	i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return nil, nil
	}
	loader, err := io.ReadAll(file.Progs[i].Open())
	if err != nil {
		return nil, err
	}
	libraries := []string{strings.TrimRight(string(loader), "\x00")}
	mappings, err := procmaps.Read("/proc/self")
	for _, m := range mappings {
		if m.Executable && strings.Contains(path.Base(m.Path), ".so") {
			libraries = append(libraries, m.Path)
		}
	}
	return libraries, err
}

// cpio writes the kernel's "newc" archive format.
type cpio struct {
	out  *bufio.Writer
	made map[string]bool
}

func (c cpio) copy(name, source string) error {
	data, err := os.ReadFile(source)
	c.add(name, unix.S_IFREG|0o755, data)
	return err
}

func (c cpio) add(name string, mode uint32, data []byte) {
	if c.made[name] {
		return
	}
	c.add(path.Dir(name), unix.S_IFDIR|0o755, nil)
	c.made[name] = true
	c.entry(name[1:], mode, data)
}

func (c cpio) entry(name string, mode uint32, data []byte) {
	const headerSize = 110
	// Inode, mode, owner, group, links, time, size, four device numbers, name size, checksum.
	fields := []int{len(c.made), int(mode), 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0}
	header := []byte("070701")
	for _, field := range fields {
		header = fmt.Appendf(header, "%08x", field)
	}
	padding := make([]byte, 4)
	for _, part := range [][]byte{header, []byte(name), padding[:4-(headerSize+len(name))%4], data, padding[:-len(data)&3]} {
		_, _ = c.out.Write(part) // Flush reports it
	}
}
