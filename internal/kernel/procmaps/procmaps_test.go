package procmaps

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestReadFindsAFileWithAnAwkwardName(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "two words\nand a line"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	page := os.Getpagesize()
	memory, err := unix.Mmap(int(file.Fd()), int64(page), page, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		t.Fatal(err)
	}

	start := uint64(uintptr(unsafe.Pointer(&memory[0])))
	want := Mapping{Start: start, End: start + uint64(page), Offset: uint64(page), Inode: stat.Ino, Path: file.Name()}
	got, err := Read("/proc/self")
	if err != nil || !slices.Contains(got, want) {
		t.Errorf("%+v is not among %+v (%v)", want, got, err)
	}
	if !slices.ContainsFunc(got, func(m Mapping) bool { return m.Executable && m.Path == "[vdso]" }) {
		t.Errorf("no vdso among %+v", got)
	}
}
