package tests

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// userPrograms are shell commands that write $OUT. The guests trace the core ones.
var userPrograms = []struct {
	name, build string
	core        bool
}{
	{"c-gcc-O0", "gcc -g -O0 params.c other.c -o $OUT", false},
	{"c-gcc-O2", "gcc -g -O2 params.c other.c -o $OUT", false},
	{"c-gcc-O2-dwarf4", "gcc -gdwarf-4 -O2 -no-pie -gz params.c other.c -o $OUT", false},
	{"c-clang-O0", "clang -gdwarf-4 -O0 params.c other.c -o $OUT", true},
	{"c-clang-O2", "clang -gdwarf-5 -O2 -ffunction-sections params.c other.c -o $OUT", false},
	{"c-clang-O2-dwarf4", "clang -gdwarf-4 -O2 params.c other.c -o $OUT", false},
	{"c-gcc-O2-dwz", "gcc -g -O2 params.c other.c -o $OUT && cp $OUT $OUT.twin.debug && dwz -m $OUT.debug $OUT $OUT.twin.debug", false},
	{"c-gcc-O2-dwo", "gcc -g -O2 -gsplit-dwarf params.c other.c -o $OUT", false},
	{"c-gcc-O2-dwarf4-dwp", "gcc -gdwarf-4 -O2 -gsplit-dwarf params.c other.c -o $OUT && dwp -o $OUT.dwp $OUT-*.dwo && rm $OUT-*.dwo", false},
	{"c-clang-O2-dwp", "cd $(dirname $OUT) && clang -g -O2 -gsplit-dwarf $OLDPWD/params.c $OLDPWD/other.c -o $OUT && llvm-dwp -e $OUT -o $OUT.dwp", false},
	{"vague-gcc-O2-viewless", "gcc -g -O2 -gno-variable-location-views params.c other.c -o $OUT", false},
	{"vague-gcc-O2-untracked", "gcc -g -O2 -fno-var-tracking params.c other.c -o $OUT", false},
	{"vague-gcc-O2-lto", "gcc -g -O2 -flto params.c other.c -o $OUT", false},
	{"cc-gcc-O2", "g++ -g -O2 classes.cc -o $OUT", false},
	{"cc-gcc-O0", "g++ -g -O0 classes.cc -o $OUT", false},
	{"cc-clang-O2", "clang++ -g -O2 classes.cc -o $OUT", false},
	{"linked", "gcc -g params.c other.c -o $OUT && objcopy --only-keep-debug $OUT $OUT.debug && objcopy -S --add-gnu-debuglink=$OUT.debug $OUT", false},
	{"bare", "gcc params.c other.c -o $OUT", false},
	{"shop", "gcc -g -O2 ../../../examples/user/shop.c -o $OUT", true},
	{"loads", "sh loads.sh", true},
	{"leader", "gcc -pthread leader.c -o $OUT", true},
	{"stripped", "gcc -s params.c other.c -o $OUT", false},
	{"go-O2", "CGO_ENABLED=0 go build -o $OUT params.go", true},
	{"go-O0", "CGO_ENABLED=0 go build -gcflags='-N -l' -o $OUT params.go", false},
	{"returns-c-gcc-O2", "gcc -g -O2 returns.c -o $OUT", true},
	{"returns-c-gcc-O0", "gcc -O0 returns.c -o $OUT", false},
	{"returns-c-gcc-no-plt", "gcc -O2 -fno-plt -fcf-protection -fno-pie -no-pie returns.c -o $OUT", false},
	{"returns-c-gcc-no-tables", "gcc -O2 -fno-asynchronous-unwind-tables returns.c -o $OUT", false},
	{"returns-c-gcc-stripped", "gcc -O2 -s -rdynamic returns.c -o $OUT", false},
	{"returns-c-gcc-static", "gcc -O2 -static returns.c -o $OUT", false},
	{"returns-c-clang-Os", "clang -Os returns.c -o $OUT", false},
	{"returns-branches", "gcc branches.c -o $OUT", false},
	{"returns-interposer", "gcc -shared interposer.c -o $OUT", true},
	{"returns-cc-gcc", "g++ -O2 throws.cc -o $OUT", true},
	{"returns-cc-gcc-stripped", "g++ -O2 -s -rdynamic throws.cc -o $OUT", false},
	{"returns-cc-clang", "clang++ -O2 throws.cc -o $OUT", false},
	{"returns-go", "CGO_ENABLED=0 go build -o $OUT returns.go", true},
	{"returns-go-stripped", "CGO_ENABLED=0 go build -ldflags=-s -o $OUT returns.go", false},
	{"markers-gcc-O0", "gcc markers.c -o $OUT", false},
	{"markers-gcc-O2", "gcc -O2 markers.c -o $OUT", true},
	{"markers-gcc-fixed", "gcc -O2 -fno-pie -no-pie markers.c -o $OUT", false},
	{"markers-clang-O2", "clang -O2 markers.c -o $OUT", false},
	{"markers-lld", "gcc -O2 -fuse-ld=lld markers.c -o $OUT", true},
	{"markers-gcc-intel", "gcc -O2 -masm=intel markers.c -o $OUT", false},
	{"markers-gcc-intel-O0", "gcc -masm=intel -fno-pie -no-pie markers.c -o $OUT", false},
	{"entries-c", "gcc -g -O2 entries.c -o $OUT", true},
	{"globals-pie", "g++ -g -O2 globals.cc -o $OUT", true},
	{"globals-fixed", "clang++ -g -O2 -no-pie -fuse-ld=lld globals.cc -o $OUT", false},
	{"interfaces-go-fixed", "CGO_ENABLED=0 go build -o $OUT interfaces.go", false},
	{"interfaces-go-pie", "CGO_ENABLED=0 go build -buildmode=pie -o $OUT interfaces.go", false},
	{"stripped-interfaces-go", "CGO_ENABLED=0 go build -ldflags=-s -o $OUT interfaces.go", false},
	{"entries-rust", "rustc -O entries.rs -o $OUT", false},
	{"copies-plain", "gcc -g -fno-inline copies.c -o $OUT", true},
	{"copies-gcc-O2", "gcc -g -O2 copies.c -o $OUT", true},
	{"copies-gcc-O3-dwarf4", "gcc -gdwarf-4 -O3 -funroll-loops copies.c -o $OUT", false},
	{"copies-gcc-Os-lto", "gcc -g -Os -flto copies.c -o $OUT", false},
	{"copies-gcc-O1", "gcc -g -O1 copies.c -o $OUT", false},
	{"copies-clang-O0", "clang -g copies.c -o $OUT", false},
	{"copies-clang-O2", "clang -g -O2 copies.c -o $OUT", false},
	{"copies-cc", "g++ -g -O2 copies.cc -o $OUT", false},
	{"copies-go", "CGO_ENABLED=0 go build -o $OUT copies.go", false},
	{"copies-rust", "rustc -g copies.rs -o $OUT", false},
	{"folded-gold", "gcc -g -O1 -ffunction-sections -fuse-ld=gold -Wl,--icf=all folded.c -o $OUT", false},
	{"folded-lld", "clang -g -O1 -ffunction-sections -fuse-ld=lld -Wl,--icf=all folded.c -o $OUT", false},
	{"folded-gcc", "gcc -g -O2 folded.c -o $OUT", false},
	{"narrow-O0", "gcc -m32 -g -nostdlib -static -fno-pie -idirafter /usr/include/x86_64-linux-gnu narrow.c -o $OUT", false},
	{"narrow-O2", "gcc -m32 -g -O2 -nostdlib -static -fno-pie -idirafter /usr/include/x86_64-linux-gnu narrow.c -o $OUT", true},
	{"markers-prelinked", "gcc -O2 markers.c -o $OUT", false},
}

// coreUserTests cover what depends on the kernel: links, semaphores and reads of a process.
const coreUserTests = "example|share_a_name|go_strings|semaphore|test_arguments|main_thread|loaded_later$|not_held|overlays|entry_|copies_count_as_missed|32_bit|globals_in|" +
	"returns_by_tail|returns_from|returns_on_one|followed_are_missed|copies_are_missed|past_exceptions|returns_in_go"

// TestUserProbes builds programs here, and traces them on each kernel.
func TestUserProbes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("the programs and the refusals expected are those of x86-64")
	}
	testenv.RequireRoot(t)
	for _, needed := range []string{"/usr/bin/g++", "/usr/bin/clang", "/usr/include/*/sys/sdt.h", "/usr/share/doc/libc6-dbg"} {
		if found, _ := filepath.Glob(needed); len(found) == 0 {
			testenv.Missing(t, needed)
		}
	}
	all, core := testenv.OutputDir(t), testenv.OutputDir(t)
	for _, program := range userPrograms {
		out := filepath.Join(all, program.name)
		build := exec.Command("sh", "-c", program.build)
		build.Dir, build.Env = "testdata/user", append(os.Environ(), "OUT="+out)
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program.build, err, output)
		}
		if program.core {
			if err := os.Symlink(out, filepath.Join(core, program.name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	moveNotes(t, filepath.Join(all, "markers-prelinked"))
	for _, kernel := range append([]string{thisKernel}, testenv.Kernels...) {
		t.Run(kernel, func(t *testing.T) {
			t.Parallel()
			cmd, programs, tests := commandOn(t, kernel), core, coreUserTests
			if kernel == thisKernel {
				programs, tests = all, "."
			} else {
				cmd.Env = append(cmd.Env, "IN_GUEST=1")
			}
			cmd.Env = append(cmd.Env, "PROGRAMS="+programs)
			cmd.Args = append(cmd.Args, "test", "--no-skip", "--run", tests,
				"tests/testdata/user/uprobes_test.star", "tests/testdata/user/usdt_test.star", "tests/testdata/user/returns_test.star",
				"tests/testdata/user/files_test.star", "tests/testdata/user/entries_test.star", "tests/testdata/user/globals_test.star",
				"tests/testdata/user/copies_test.star")
			output, err := cmd.CombinedOutput()
			if t.Log(strings.TrimSpace(string(output))); err != nil {
				t.Error(err)
			}
		})
	}
}

// moveNotes leaves a program as prelinking does: its notes give addresses from
// before its sections were moved.
func moveNotes(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	program, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	section := program.Section(".note.stapsdt")
	for _, note := range bytes.Split(data[section.Offset:][:section.Size], []byte("stapsdt\x00"))[1:] {
		for at := 0; at < 24; at += 8 {
			binary.LittleEndian.PutUint64(note[at:], binary.LittleEndian.Uint64(note[at:])+0x70000)
		}
	}
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
}
