package elfsym

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const library = `
__asm__(".text; .globl marked; .type marked, %function; marked: .ascii \"MARK\"; .size marked, 4");
int old(void) { return 1; }
int new(void) { return 2; }
__asm__(".symver old, versioned@V1; .symver new, versioned@@V2");
static void *pick(void) { return new; }
int picked(void) __attribute__((ifunc("pick")));
int main(void) { return 0; }
`

func compile(t *testing.T, flags ...string) *File {
	testenv.RequireProgram(t, "gcc")
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/versions", []byte("V1 {}; V2 {} V1;"), 0o600); err != nil {
		t.Fatal(err)
	}
	gcc := exec.Command("gcc", append(flags, "-Wl,--version-script=versions", "-o", "libsample.so.1", "-xc", "-")...)
	gcc.Dir, gcc.Stdin = dir, strings.NewReader(library)
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	file, err := Open(dir + "/libsample.so.1")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOffsetsAreInTheFile(t *testing.T) {
	for _, flags := range [][]string{{"-no-pie"}, {"-pie", "-fPIE"}, {"-shared", "-fPIC", "-s"}} {
		file := compile(t, flags...)
		data, _ := os.ReadFile(file.Path)
		if found := file.Named("marked"); len(found) != 1 || !bytes.HasPrefix(data[found[0].Offset:], []byte("MARK")) {
			t.Errorf("%v: marked is %+v", flags, found)
		}
	}
}

func TestVersionsAndIndirectFunctions(t *testing.T) {
	file := compile(t, "-shared", "-fPIC")
	for name, want := range map[string]string{"versioned": "new", "versioned@V1": "old", "versioned@V2": "new", "versioned@@V2": "new"} {
		if found := file.Named(name); len(found) != 1 || found[0].Address != file.Named(want)[0].Address {
			t.Errorf("%s is %+v, want %s", name, found, want)
		}
	}
	if found := file.Named("picked"); len(found) != 1 || !found[0].Indirect {
		t.Errorf("picked is %+v", found)
	}
}

func TestGoFunctions(t *testing.T) {
	file, err := Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	address := reflect.ValueOf(TestGoFunctions).Pointer()
	found := file.Named(runtime.FuncForPC(address).Name())
	if len(found) != 1 || !found[0].Go || found[0].Address%4096 != uint64(address)%4096 {
		t.Fatalf("the function at %#x is %+v", address, found)
	}
	if entry, err := file.Entry(found[0]); err != nil || entry == found[0].Offset {
		t.Errorf("its entry is %#x, %v; want an instruction past %#x", entry, err, found[0].Offset)
	}
}

func TestStackChecks(t *testing.T) {
	for _, c := range []struct {
		machine elf.Machine
		code    string
		want    int
	}{
		{elf.EM_X86_64, "\x49\x3b\x66\x10\x76\x20\x55", 6},
		{elf.EM_X86_64, "\x4c\x8d\x64\x24\xf0\x4d\x3b\x66\x10\x0f\x86\x00\x01\x00\x00\x55", 15},
		{elf.EM_X86_64, "\x49\x89\xe4\x55", 0},
		{elf.EM_AARCH64, "\x90\x0b\x40\xf9\xff\x63\x30\xeb\x89\x01\x00\x54", 12},
		{elf.EM_AARCH64, "\xc0\x03\x5f\xd6", 0},
	} {
		if got := stackCheckLength(c.machine, []byte(c.code)); got != c.want {
			t.Errorf("%x: got %d, want %d", c.code, got, c.want)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	whole, _ := os.ReadFile(compile(t, "-shared", "-fPIC").Path)
	path := t.TempDir() + "/cut"
	for _, length := range []int{0, 3, 64, len(whole) / 2} {
		if err := os.WriteFile(path, whole[:length], 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%d bytes gave %v", length, err)
		}
	}
}
