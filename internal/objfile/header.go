package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
)

// parseHeaders reads the file, section and program headers. Every error is a *Damage.
func parseHeaders(r io.ReaderAt, size uint64) (*elf.File, error) {
	if err := checkHeader(r, size); err != nil {
		return nil, err
	}
	parsed, err := parseGuarded(r)
	if err != nil {
		return nil, Damaged("ELF headers", 0, "%v", err)
	}
	return parsed, nil
}

func parseGuarded(r io.ReaderAt) (_ *elf.File, err error) {
	defer Guard("the file", &err)
	return elf.NewFile(r)
}

// checkHeader explains the commonest faults better than debug/elf does.
func checkHeader(r io.ReaderAt, size uint64) error {
	var h [64]byte
	n, _ := r.ReadAt(h[:min(size, uint64(len(h)))], 0) // a file of /proc has no size, and reading it may wait
	if !bytes.HasPrefix(h[:n], []byte(elf.ELFMAG)) {
		return Damaged("ELF header", 0, "no magic number; this is not an ELF file%s", guessFormat(h[:n]))
	}
	if n < len(h) {
		return Damaged("ELF header", uint64(n), "truncated")
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(h[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	start, entry := order.Uint64(h[40:]), h[58:]
	if elf.Class(h[elf.EI_CLASS]) == elf.ELFCLASS32 {
		start, entry = uint64(order.Uint32(h[32:])), h[46:]
	}
	if length := uint64(order.Uint16(entry)) * uint64(order.Uint16(entry[2:])); start > size || length > size-start {
		return Damaged("ELF section headers", start, "the file is truncated at %#x", size)
	}
	return nil
}

func guessFormat(head []byte) string {
	for _, format := range []struct{ magic, hint string }{
		{"\x9f\xeb", "it is BTF already"},
		{"\xeb\x9f", "it is BTF already"},
		{"MZ", "for a kernel, use the vmlinux of its debug package, not vmlinuz"},
		{"\xfd7zXZ", "unpack it with xz"},
		{"\x28\xb5\x2f\xfd", "unpack it with zstd"},
		{"\x1f\x8b", "unpack it with gzip"},
	} {
		if bytes.HasPrefix(head, []byte(format.magic)) {
			return " (" + format.hint + ")"
		}
	}
	return ""
}
