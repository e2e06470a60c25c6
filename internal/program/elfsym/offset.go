package elfsym

import (
	"debug/elf"
	"fmt"
	"io"
	"os"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// CodeAt returns up to limit bytes of code from a linker's address.
func (f *File) CodeAt(address, limit uint64) ([]byte, error) {
	offset, ok := f.OffsetOf(address)
	if !ok {
		return nil, fmt.Errorf("the file has no code at %#x", address)
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, int64(offset), int64(limit)))
}

// Arch is the architecture whose conventions the file's code follows.
func (f *File) Arch() hook.Arch {
	switch f.Machine {
	case elf.EM_AARCH64:
		return hook.ARM64
	case elf.EM_386:
		return hook.I386
	}
	return hook.AMD64
}
