// Package objfile is the one place that opens ELF files. It reads their notes and
// symbols, finds their separate debug files, and gets at their DWARF sections however
// those are stored: compressed, unrelocated or in pieces. It decodes DWARF's units, entries
// and lists, in whichever files they are, and leaves their meaning to its callers.
package objfile

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// File is an open ELF file. Only Symbols, and reading from a Section, may run
// beside other calls. The methods of the embedded elf.File may panic on damaged
// input, so a function that calls them defers Guard.
//
// The sections of a relocatable object, which all start at 0, are given
// distinct addresses. Symbols and relocated DWARF agree on them.
type File struct {
	*elf.File
	Path string

	reader     io.ReaderAt
	size       uint64
	file       *os.File // nil if it is in memory
	root       string   // of the process through which it was reached, where its debug files are too
	stripped   *File    // the file opened, if this is its debug file
	opener     *Opener
	addresses  []uint64 // by section; for a piece of a DWARF section, its offset in the whole
	relocator  *relocator
	relocating sync.Mutex
}

// Opener opens files one after another. Each takes over the memory of the one
// before, which must no longer be in use. The zero value is ready.
type Opener struct {
	// DebugRoot replaces /usr/lib/debug as the home of separate debug files.
	DebugRoot string
	// Context, if set, ends a download from debuginfod. Otherwise Ctrl-C does.
	Context context.Context

	mu      sync.Mutex // for the buffers
	buffers map[string][]byte
}

// Open opens the ELF file at path. If that leads through /proc/PID, by root, exe or
// map_files, its debug files are looked for in that process's container too.
//
// Its error names the path, unless it is a *Damage:
// then the caller knows best how to say what it expected of the file.
func Open(path string) (*File, error) { return new(Opener).open(path) }

// Parse is like Open, for a file that is in memory. There is no need to close it.
func Parse(image []byte) (*File, error) {
	return new(Opener).newFile(bytes.NewReader(image), uint64(len(image)))
}

var errNotRegular = errors.New("not a regular file")

func (o *Opener) open(path string) (*File, error) {
	// Opening a FIFO would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is %w", path, errNotRegular)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var f *File
	info, err := file.Stat()
	if err == nil {
		f, err = o.newFile(file, uint64(info.Size()))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	f.Path, f.file, f.root = path, file, rootOf(path)
	return f, nil
}

// withoutPath takes the path out of an error from open.
func withoutPath(err error) error { return cmp.Or(errors.Unwrap(err), err) }

func (o *Opener) newFile(r io.ReaderAt, size uint64) (*File, error) {
	parsed, err := parseHeaders(r, size)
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

// Close releases the file, and the stripped one that led to it.
func (f *File) Close() error {
	var err error
	if f.stripped != nil {
		err = f.stripped.Close()
	}
	if f.file != nil {
		err = errors.Join(err, f.file.Close())
	}
	return err
}

// ReadAt reads the file's raw bytes, for a library that parses ELF itself.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.reader.ReadAt(p, offset) }

// NativeMachine is the machine whose code this program runs on.
func NativeMachine() elf.Machine {
	if runtime.GOARCH == "arm64" {
		return elf.EM_AARCH64
	}
	return elf.EM_X86_64
}

// LibraryFolders returns the folders that the file adds to the search for its libraries.
func (f *File) LibraryFolders() (folders []string) {
	path, _ := filepath.EvalSymlinks(f.Path)
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(path), "${ORIGIN}", filepath.Dir(path))
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		lists, _ := f.DynString(tag)
		for _, folder := range filepath.SplitList(strings.Join(lists, ":")) {
			folders = append(folders, origin.Replace(folder))
		}
	}
	return folders
}

// BigEndian reports the file's byte order.
func (f *File) BigEndian() bool { return f.Data == elf.ELFDATA2MSB }

// PointerSize is the file's, in bytes.
func (f *File) PointerSize() int {
	if f.Class == elf.ELFCLASS32 {
		return 4
	}
	return 8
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
