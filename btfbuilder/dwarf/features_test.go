package dwarf_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

func TestClonesAreOfferedOnlyAsTheyAre(t *testing.T) {
	path := shell(t, "gcc -g -O2 -c -o out clones.c")
	c := convertWith(t, path, dwarf.Options{Features: dwarf.Features{Clones: true}})
	functions := c.functions()
	expect(t, "a clone without its result", functions["loses_result"], "(a signed64, b signed64) void")
	expect(t, "clones with other parameters", functions["gets_a_member"]+functions["loses_first"], "")
	expect(t, "counted", c.omitted("another prototype")+c.omitted("not passed the C way"), 2)
	expect(t, "by default", convert(t, path, nil).functions()["loses_result"], "")
	c.verify()
}

func TestResultsThatDisplaceParameters(t *testing.T) {
	for compiler, want := range map[string][]string{
		"clang -target x86_64-linux-gnu -O0":  {"in_registers"},
		"clang -target x86_64-linux-gnu -O2":  {"in_registers"},
		"clang -target aarch64-linux-gnu -O2": {"in_memory", "in_registers"},
		"clang -target s390x-linux-gnu -O2":   nil,
	} {
		var got []string
		functions := convert(t, shell(t, compiler+" -g -c -o out clones.c"), nil).functions()
		for _, name := range []string{"in_memory", "in_registers"} {
			if functions[name] != "" {
				got = append(got, name)
			}
		}
		expect(t, compiler, got, want)
	}
}

func TestPackedStructsThatLeaveTheRegisters(t *testing.T) {
	source := writeSource(t, "packed.c", `
#define PACKED struct __attribute__((packed))
PACKED odd { char c; int *p[1]; };
PACKED even { int n; char c; unsigned bits: 20; };
PACKED nested { char c; struct even e; };
int takes_odd(struct odd x, int y) { return x.c + y; }
int takes_even(struct even x, int y) { return x.c + y; }
int takes_nested(int y, struct nested x) { return x.c + y; }
struct odd gives_odd(void) { return (struct odd){1}; }
struct even gives_even(void) { return (struct even){1}; }`)
	for compiler, want := range map[string]string{
		"clang -target x86_64-linux-gnu -O0":  "[gives_even takes_even]",
		"clang -target x86_64-linux-gnu -O2":  "[gives_even takes_even]",
		"clang -target aarch64-linux-gnu -O0": "[gives_even gives_odd takes_even takes_nested takes_odd]",
	} {
		functions := convert(t, shell(t, compiler+" -g -c -o out "+source), nil).functions()
		expect(t, compiler, fmt.Sprint(slices.Sorted(maps.Keys(functions))), want)
	}
}

func TestRemovedParametersBehindAKernelsPadding(t *testing.T) {
	source := writeSource(t, "padded.c", `
#define STATIC static __attribute__((noinline))
void use(long);
STATIC long lacks_first(long dead, long b) { use(b); dead = b * 3; use(dead); return b; }
STATIC long lacks_last(long a, long dead) { use(a); dead = a * 3; use(dead); return a; }
STATIC long whole(long a, long b) { use(a); return a + b; }
long top(long a, long b) { return lacks_first(a, b) + lacks_last(a, b) + whole(a, b); }`)
	for _, flags := range []string{
		"x86_64-linux-gnu", "x86_64-linux-gnu -pg -mfentry", "x86_64-linux-gnu -pg -mfentry -fcf-protection=branch -gdwarf-4",
		"aarch64-linux-gnu -fpatchable-function-entry=2 -mbranch-protection=bti",
	} {
		functions := convert(t, shell(t, "clang -g -O2 -target "+flags+" -c -o out "+source), nil).functions()
		expect(t, flags, slices.Sorted(maps.Keys(functions)), []string{"top", "whole"})
	}
}

func TestConflictingPrototypes(t *testing.T) {
	const source = "static int clash(%s x) { return x; } static int agree(int %s) { return 1; } void *keep%[2]s[] = {clash, agree};"
	one, two := writeSource(t, "one.c", fmt.Sprintf(source, "int", "a")), writeSource(t, "two.c", fmt.Sprintf(source, "long", "b"))
	path := shell(t, "gcc -g -shared -fPIC -o out "+one+" "+two)
	expect(t, "by default", convert(t, path, nil).functions()["clash"], "(x signed32) signed32")
	c := convertWith(t, path, dwarf.Options{Features: dwarf.Features{ConsistentFunctions: true}})
	expect(t, "functions", c.functions(), map[string]string{"agree": "(a signed32) signed32"})
	expect(t, "counted", c.omitted("several prototypes"), 1)
}

func TestVersionedSymbols(t *testing.T) {
	source := writeSource(t, "v.c", `
int old_api(char x) { return x; }
int new_api(long x) { return x; }
int retired_api(short x) { return x; }
int price$(void) { return 1; }
asm(".symver old_api,api@V1; .symver new_api,api@@V2; .symver retired_api,retired@V1,remove");`)
	versions := writeSource(t, "v.map", "V1 { global: api; retired; local: *; }; V2 { global: api; } V1;")
	for _, linker := range []string{"bfd", "lld"} {
		c := convert(t, shell(t, "gcc -g -shared -fPIC -o out -fuse-ld="+linker+" -Wl,--version-script="+versions+" "+source), nil)
		expect(t, linker, c.functions(), map[string]string{
			"api": "(x signed64) signed32", "new_api": "(x signed64) signed32", "old_api": "(x signed8) signed32",
			"retired": "(x signed16) signed32", "price_": "() signed32",
		})
		c.verify()
	}
}

// resolve_btfids fills in a set's IDs and sorts it by them, which leaves its symbols behind.
func TestFlagsOfASortedSet(t *testing.T) {
	dir := filepath.Dir(shell(t, "gcc -g -O2 -c -o out kernel.c"))
	c := convert(t, dir+"/out", nil)
	id := func(name string) uint32 { return uint32(slices.Index(c.types, btf.Type(only[*btf.Func](c, name)))) }
	ids, _ := binary.Append(nil, binary.NativeEndian, []uint32{2, 1, id("fast_kfunc"), 1 << 12, id("kfunc"), 0, 1, 0, id("other_set"), 0})
	for name, data := range map[string][]byte{"ids": ids, "types": c.Table.Marshal()} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	run(t, dir, "objcopy --update-section .BTF_ids=ids out lost && objcopy --add-section .BTF=types lost sorted")
	for file, want := range map[string][]string{"sorted": {"bpf_kfunc", "bpf_fastcall"}, "lost": {"bpf_kfunc"}} {
		c := convert(t, filepath.Join(dir, file), nil)
		expect(t, file+": fast_kfunc", only[*btf.Func](c, "fast_kfunc").Tags, want)
		expect(t, file+": kfunc", only[*btf.Func](c, "kfunc").Tags, []string{"bpf_kfunc"})
		expect(t, file+": counted", c.omitted("set is sorted"), 2-len(want))
	}
}

func TestArenaAttributes(t *testing.T) {
	source := writeSource(t, "arena.c", `
void *take(void *map, void *address) { return address; }
asm(".pushsection .BTF_ids, \"a\"; __BTF_ID__set8__s: .long 1, 1; __BTF_ID__func__take__1: .long 0, 1 << 13 | 1 << 15;"
    ".size __BTF_ID__set8__s, 16; .popsection");`)
	c := convertWith(t, shell(t, "gcc -g -c -o out "+source), dwarf.Options{Features: dwarf.Features{ArenaAttributes: true}})
	expect(t, "prototype", c.functions()["take"], "(map *void, address *address_space(1) void) *address_space(1) void")
}

func TestFeaturesThatAreOff(t *testing.T) {
	off := dwarf.Features{NoFloats: true, NoEnum64: true, NoDeclTags: true, NoTypeTags: true, NoKfuncTags: true, NoVariables: true}
	c := convertWith(t, shell(t, "clang -g -c kinds.c kernel.c", "ld -r -o out kinds.o kernel.o"), dwarf.Options{Features: off})
	for _, typ := range c.types {
		switch typ := typ.(type) {
		case *btf.Float, *btf.TypeTag, *btf.Var, *btf.Datasec:
			t.Errorf("there is %v", typ)
		case *btf.Enum:
			expect(t, "signed", typ.Signed, false)
		case *btf.Func:
			expect(t, "tags", typ.Tags, []string(nil))
		}
	}
	c.verify()
}

func TestGlobalVariables(t *testing.T) {
	c := convertWith(t, shell(t, "gcc -g -c -o out kernel.c"), dwarf.Options{Features: dwarf.Features{GlobalVariables: true}})
	expect(t, "per CPU", len(only[*btf.Datasec](c, ".data..percpu").Vars), 3)
	expect(t, "ordinary", only[*btf.Datasec](c, ".bss").Vars[0].Type.TypeName(), "ordinary")
	c.verify()
}

func TestSkippedLanguages(t *testing.T) {
	other := writeSource(t, "other.cc", "struct foreign { int x; }; int use(foreign *f) { return f->x; }")
	dir := filepath.Dir(shell(t, "gcc -g -c kernel.c", "g++ -g -std=c++14 -c "+other, "ld -r -o out kernel.o other.o"))
	const cxx14 = 0x21
	opts := dwarf.Options{Features: dwarf.Features{SkipLanguage: func(code uint64) bool { return code == cxx14 }}}
	c := convertWith(t, dir+"/out", opts)
	expect(t, "functions", slices.Sorted(maps.Keys(c.functions())), []string{"fast_kfunc", "kfunc", "other_set"})
	expect(t, "foreign types", len(named[*btf.Struct](c, "foreign")), 0)
	expect(t, "with nothing else", convertWith(t, dir+"/other.o", opts).Table.Len(), 0)
}
