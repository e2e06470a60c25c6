package dwarf_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func offsets(s *btf.Struct) map[string]uint32 {
	members := map[string]uint32{}
	for _, m := range s.Members {
		members[m.Name] = m.Offset.Bytes()
	}
	return members
}

func TestCPlusPlus(t *testing.T) {
	eachBuild(t, []string{
		"g++ -g -c -o out classes.cc", "clang++ -g -c -o out classes.cc",
		"g++ -gdwarf-4 -fdebug-types-section -c -o out classes.cc", "clang++ -gdwarf-5 -fdebug-types-section -c -o out classes.cc",
	}, func(t *testing.T, _, path string) {
		c := convert(t, path, nil)
		derived := only[*btf.Struct](c, "Derived")
		expect(t, "members", spellMembers(derived), map[string]string{
			"": "Base", "reference": "*signed32", "member": "[8]unsigned8", "method": "[16]unsigned8",
			"twin": "*struct Twin?", "box": "Box_char_",
		})
		expect(t, "offsets", offsets(derived), map[string]uint32{"": 0, "reference": 8, "member": 16, "method": 24, "twin": 40, "box": 48})
		expect(t, "offsets beside a declared class", offsets(only[*btf.Struct](c, "Outer")), map[string]uint32{"after": 16})
		expect(t, "a method", only[*btf.Func](c, "_ZN7Derived3getEi").Type.(*btf.FuncProto).Params[1].Name, "scale")
		for what, want := range map[string]int{"virtual bases": 1, "pointers to members": 2, "only declared": 1} {
			expect(t, what, c.omitted(what), want)
		}
		c.verify()
	})
}

func writeSource(t *testing.T, name, source string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGo(t *testing.T) {
	t.Parallel()
	c := convert(t, shell(t, "go build -o out "+writeSource(t, "main.go", `package main
type loop *loop
type record struct {
	flag  bool
	name  string
	call  func(int) int
	loop  loop
	next *record
}
var Keep record
func main() { println(&Keep) }`)), nil)
	record := only[*btf.Struct](c, "main.record")
	expect(t, "offsets", offsets(record), map[string]uint32{"flag": 0, "name": 8, "call": 24, "loop": 32, "next": 40})
	expect(t, "a loop", spell(btf.UnderlyingType(record.Members[3].Type)), "*void")
	expect(t, "loops reported", c.omitted("defined by themselves"), 1)
	if len(c.functions()) > 0 || c.omitted("Go functions") < 100 {
		t.Errorf("%d functions are offered, and %d reported", len(c.functions()), c.omitted("Go functions"))
	}
	c.verify()
}

func TestRust(t *testing.T) {
	t.Parallel()
	if err := exec.Command("rustc", "--version").Run(); err != nil {
		testenv.Missing(t, "a rustc that runs")
	}
	c := convert(t, shell(t, "rustc -g --crate-type=lib --emit=obj -o out "+writeSource(t, "lib.rs", `
pub struct Record { pub small: u8, pub big: u64, pub maybe: Option<u16>, pub nothing: () }
#[no_mangle] pub fn big(record: &Record) -> u64 { record.big }`)), nil)
	record := only[*btf.Struct](c, "Record")
	expect(t, "the first member", record.Members[0].Name, "big")
	expect(t, "members", len(record.Members), 4)
	expect(t, "functions", c.functions(), map[string]string{"big": "(record *Record) unsigned64"})
	expect(t, "variants reported", c.omitted("variants"), 1)
	c.verify()
}
