package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func build(t testing.TB, script string) (dir string) {
	for _, program := range []string{"gcc", "clang", "dwz", "llvm-dwp", "xz"} {
		if program == "gcc" || strings.Contains(script, program) {
			testenv.RequireProgram(t, program)
		}
	}
	dir = t.TempDir()
	cmd := exec.Command("sh", "-ec", "echo 'int main(void) { return 0; }' > a.c\n"+script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return dir
}

func TestDebugFileByBuildID(t *testing.T) {
	dir := build(t, `mkdir -p good/.build-id/ab bad/.build-id/ab
		gcc -g -Wl,--build-id=0xabcdef01 -o a a.c
		gcc -g -Wl,--build-id=0x12345678 -o bad/.build-id/ab/cdef01.debug a.c
		objcopy --only-keep-debug a good/.build-id/ab/cdef01.debug
		strip a`)
	f, err := (&Opener{DebugRoot: dir + "/good"}).OpenDWARF(dir + "/a")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	mains := 0
	err = f.File.Symbols(func(s Symbol) {
		if string(s.Name) == "main" {
			mains++
		}
	})
	if filepath.Base(f.File.Path) != "cdef01.debug" || mains != 1 || err != nil {
		t.Errorf("%s has main %d times (error: %v)", f.File.Path, mains, err)
	}
	_, err = (&Opener{DebugRoot: dir + "/bad"}).OpenDWARF(dir + "/a")
	if !errors.Is(err, ErrNoDWARF) || !strings.Contains(err.Error(), "from another build") {
		t.Errorf("with another build's debug file: %v", err)
	}
}

func TestDebugFileByChecksum(t *testing.T) {
	dir := build(t, `gcc -g -Wl,--build-id=none -o a a.c
		mkdir .debug; objcopy --only-keep-debug a .debug/a.dbg; objcopy -S --add-gnu-debuglink=.debug/a.dbg a`)
	f, err := OpenDWARF(dir + "/a")
	if err != nil {
		t.Fatal(err)
	}
	f.Close()
}

func TestCompressedSectionsAreVerified(t *testing.T) {
	dir := build(t, "gcc -g -gz -include stdio.h -fno-eliminate-unused-debug-types -o a a.c")
	sound, _ := os.ReadFile(dir + "/a")
	object, err := elf.NewFile(bytes.NewReader(sound))
	if err != nil {
		t.Fatal(err)
	}
	section := object.Section(".debug_info")
	for offset, want := range map[uint64]string{12: "claim to hold", section.FileSize - 1: "cannot decompress"} {
		image := bytes.Clone(sound)
		image[section.Offset+offset] ^= 1
		f, err := Parse(image)
		if err == nil {
			_, err = f.DWARFSection(".debug_info")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSymbolTableOfAStrippedFile(t *testing.T) {
	dir := build(t, `mkdir -p good/.build-id/ab bad/.build-id/ab
		gcc -Wl,--build-id=0xabcdef01 -o a a.c
		gcc -Wl,--build-id=0x12345678 -o bad/.build-id/ab/cdef01.debug a.c
		objcopy --only-keep-debug a good/.build-id/ab/cdef01.debug
		strip a`)
	for root, want := range map[string]bool{"good": true, "bad": false, "none": false} {
		f, err := (&Opener{DebugRoot: filepath.Join(dir, root)}).open(dir + "/a")
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.ContainsFunc(f.SymbolTable(), func(s elf.Symbol) bool { return s.Name == "main" }); got != want {
			t.Errorf("with the debug files of %q, finding main gave %v", root, got)
		}
		f.Close()
	}
}

func TestBuildIDOutlivesSectionHeaders(t *testing.T) {
	whole, _ := os.ReadFile(build(t, "gcc -Wl,--build-id=0xabcdef01 -o a a.c") + "/a")
	bare := bytes.Clone(whole)
	clear(bare[40:48]) // where the section headers are
	clear(bare[58:64]) // their size, their number and their names
	for _, image := range [][]byte{whole, bare} {
		f, err := Parse(image)
		if err != nil {
			t.Fatal(err)
		}
		if got := f.BuildID(); got != "abcdef01" {
			t.Errorf("with %d sections, the build ID is %q", len(f.Sections), got)
		}
	}
}
