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
