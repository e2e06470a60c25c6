// Package objfile gets at the DWARF sections and symbols of an ELF file,
// wherever and however they are stored: compressed, unrelocated, in pieces, or
// in a separate debug file. It does not interpret DWARF.
package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// ErrNoDWARF means that neither a file nor a debug file for it holds DWARF.
var ErrNoDWARF = errors.New("no DWARF")

// Damaged describes a fault at an offset in a section.
func Damaged(section string, offset uint64, format string, args ...any) error {
	return fmt.Errorf("%s, offset %#x: %s", section, offset, fmt.Sprintf(format, args...))
}

// File is an ELF file with DWARF. Only Symbols, and reading from a Section,
// may run beside other calls.
//
// The sections of a relocatable object, which all start at 0, are given
// distinct addresses. Symbols and relocated DWARF agree on them.
type File struct {
	*elf.File
	// Path names the file that holds the DWARF, which may not be the one opened.
	Path string

	reader    io.ReaderAt
	size      uint64
	closer    io.Closer
	stripped  *File // the file opened, if this is its debug file
	opener    *Opener
	addresses []uint64 // by section; for a piece of a DWARF section, its offset in the whole
	relocator *relocator
}

// Opener opens files one after another. Each takes over the memory of the one
// before, which must no longer be in use. The zero value is ready.
type Opener struct {
	// DebugRoot replaces /usr/lib/debug as the home of separate debug files.
	DebugRoot string
	buffers   map[string][]byte
}

// Open opens path, or its separate debug file if it has no DWARF of its own.
func Open(path string) (*File, error) { return new(Opener).Open(path) }

// Open is like the package's Open.
func (o *Opener) Open(path string) (*File, error) {
	f, err := o.open(path)
	if err != nil {
		return nil, err
	}
	if f.hasDWARF() {
		return f, nil
	}
	debug, err := f.findDebugFile()
	if err != nil {
		f.Close()
		return nil, err
	}
	debug.stripped = f
	return debug, nil
}

func (o *Opener) open(path string) (*File, error) {
	// Opening a FIFO would wait for ever.
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	f, err := o.NewFile(file, uint64(info.Size()))
	if err != nil {
		file.Close()
		return nil, err
	}
	f.Path, f.closer = path, file
	return f, nil
}

// NewFile reads an ELF image of the given size, and looks for no other file.
func (o *Opener) NewFile(r io.ReaderAt, size uint64) (*File, error) {
	if err := checkHeader(r, size); err != nil {
		return nil, err
	}
	parsed, err := parseELF(r)
	if err != nil {
		return nil, err
	}
	f := &File{File: parsed, reader: r, size: size, opener: o}
	f.addresses = make([]uint64, len(f.Sections))
	next := uint64(0x1000)
	for i, s := range f.Sections {
		f.addresses[i] = s.Addr
		if f.Type == elf.ET_REL && s.Flags&elf.SHF_ALLOC != 0 {
			f.addresses[i], next = next, (next+s.Size+0x20)&^0xf
		}
	}
	if f.Type == elf.ET_REL {
		sizes := map[string]uint64{}
		for i, s := range f.Sections {
			if name := dwarfName(s); name != "" {
				f.addresses[i] = sizes[name]
				sizes[name] += f.fullSize(s)
			}
		}
	}
	return f, nil
}

// parseELF contains debug/elf, which does not promise to survive bad input.
func parseELF(r io.ReaderAt) (f *elf.File, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Damaged("ELF headers", 0, "%v", p)
		}
	}()
	if f, err = elf.NewFile(r); err != nil {
		return nil, Damaged("ELF headers", 0, "%v", err)
	}
	return f, nil
}

// checkHeader explains the commonest faults better than debug/elf does.
func checkHeader(r io.ReaderAt, size uint64) error {
	var h [64]byte
	n, _ := r.ReadAt(h[:], 0)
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

// Close releases the file, and the stripped one that led to it.
func (f *File) Close() error {
	var err error
	if f.stripped != nil {
		err = f.stripped.Close()
	}
	if f.closer != nil {
		err = errors.Join(err, f.closer.Close())
	}
	return err
}

// BigEndian reports the file's byte order.
func (f *File) BigEndian() bool { return f.Data == elf.ELFDATA2MSB }

// dwarfName returns a DWARF section's usual name, and "" for other sections.
func dwarfName(s *elf.Section) string {
	switch {
	case s.Type == elf.SHT_NOBITS:
		return ""
	case strings.HasPrefix(s.Name, ".debug_"):
		return s.Name
	case strings.HasPrefix(s.Name, ".zdebug_"):
		return "." + s.Name[2:]
	}
	return ""
}

func (f *File) hasDWARF() bool {
	for _, s := range f.Sections {
		if name := dwarfName(s); s.Size > 0 && (name == ".debug_info" || name == ".debug_info.dwo") {
			return true
		}
	}
	return false
}

// Extent returns the address and size of the named section.
func (f *File) Extent(name string) (address, size uint64, ok bool) {
	for i, s := range f.Sections {
		if s.Name == name {
			return f.addresses[i], s.Size, true
		}
	}
	return 0, 0, false
}

// Contents returns the stored bytes of a section other than DWARF's, or nil if
// there is none. A debug file's come from the stripped file.
func (f *File) Contents(name string) ([]byte, error) {
	if s := f.Section(name); s != nil && s.Type != elf.SHT_NOBITS {
		return f.stored(s, nil)
	}
	if f.stripped != nil {
		return f.stripped.Contents(name)
	}
	return nil, nil
}

func (f *File) checkBounds(s *elf.Section) error {
	if s.Offset > f.size || s.FileSize > f.size-s.Offset {
		return Damaged(s.Name, f.size-min(s.Offset, f.size), "the file ends here, in a section of %#x bytes", s.FileSize)
	}
	return nil
}

// stored appends a section's bytes, as they are in the file, to buf.
func (f *File) stored(s *elf.Section, buf []byte) ([]byte, error) {
	if err := f.checkBounds(s); err != nil {
		return nil, err
	}
	buf, part := extend(buf, s.FileSize)
	if n, err := f.reader.ReadAt(part, int64(s.Offset)); n < len(part) {
		return nil, Damaged(s.Name, uint64(n), "%v", err)
	}
	return buf, nil
}

// extend lengthens buf by n bytes, which it also returns, and keeps Slack
// bytes of capacity after them.
func extend(buf []byte, n uint64) (whole, added []byte) {
	if need := uint64(len(buf)) + n + Slack; need > uint64(cap(buf)) {
		buf = append(make([]byte, 0, max(need, uint64(cap(buf)+cap(buf)/2))), buf...)
	}
	whole = buf[:uint64(len(buf))+n]
	return whole, whole[len(buf):]
}
