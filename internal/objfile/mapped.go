package objfile

import (
	"debug/elf"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// MapSection returns a section of an ELF file, or the whole of any other file, without
// copying it. The memory is read-only, and stays mapped until the process ends.
func MapSection(path, name string) ([]byte, error) {
	const largest = 1 << 30
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, withoutPath(err)
	}
	start, size := int64(0), info.Size()
	var magic [len(elf.ELFMAG)]byte
	if _, _ = file.ReadAt(magic[:], 0); string(magic[:]) == elf.ELFMAG {
		f, err := new(Opener).newFile(file, uint64(size))
		if err != nil {
			return nil, err
		}
		s := f.Section(name)
		if s == nil || s.Type == elf.SHT_NOBITS {
			return nil, fmt.Errorf("it has no %s section", name)
		}
		if err := f.checkBounds(s); err != nil {
			return nil, err
		}
		start, size = int64(s.Offset), int64(s.FileSize)
	} else if !info.Mode().IsRegular() {
		return io.ReadAll(io.LimitReader(file, largest))
	}
	skipped := start % int64(os.Getpagesize())
	data, err := unix.Mmap(int(file.Fd()), start-skipped, int(skipped+size), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		return io.ReadAll(io.NewSectionReader(file, start, size)) // not every file system can map
	}
	return data[skipped:], nil
}

// Mapping is a large section that is read once from start to end, without being copied.
// If its file shrinks meanwhile, reading it faults: see debug.SetPanicOnFault, and Catch.
type Mapping struct {
	Of   *Section
	Data []byte // with Slack

	pages    []byte
	skipped  uint64 // bytes of pages before Data
	released uint64
}

// Map returns nil if the section is small, is in memory already, or cannot be mapped.
func (s *Section) Map() *Mapping {
	const worthMapping = 16 << 20
	file, ok := s.reader.(*os.File)
	if !ok || s.Size < worthMapping {
		return nil
	}
	if info, err := file.Stat(); err != nil || s.start+s.Size+Slack > uint64(info.Size()) {
		return nil
	}
	skipped := s.start % uint64(os.Getpagesize())
	pages, err := unix.Mmap(int(file.Fd()), int64(s.start-skipped), int(skipped+s.Size+Slack), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	return &Mapping{Of: s, Data: pages[skipped:][:s.Size], pages: pages, skipped: skipped}
}

// Release keeps what lies before an offset from counting as resident memory. It can still be read.
func (m *Mapping) Release(offset uint64) {
	const step = 4 << 20
	if end := (m.skipped + offset) / step * step; end > m.released {
		_ = unix.Madvise(m.pages[m.released:end], unix.MADV_DONTNEED) // which is only advice
		m.released = end
	}
}

// Close unmaps the section. It takes nil too.
func (m *Mapping) Close() {
	if m != nil {
		_ = unix.Munmap(m.pages)
	}
}
