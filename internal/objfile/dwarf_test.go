package objfile

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// twoUnits is a program with a type in common, an inlined function and location lists.
const twoUnits = `
	echo 'struct item { char name[24]; long price, weight, stock, ordered; struct item *next, *previous; };
	static inline long doubled(struct item *item) { return 2 * item->price; }' > item.h
	echo '#include "item.h"
	long take(struct item *item, long count) { while (count--) item = item->next; return doubled(item); }' > take.c
	echo '#include "item.h"
	long take(struct item *, long); struct item tea;
	int main(int count, char **words) { return take(&tea, count) + take(&tea, 2) + doubled(&tea); }' > main.c
`

// describe reads all that a consumer may, and spells each function with its parameters.
func describe(d *DWARF) (lines []string, err error) {
	defer Catch(&err)
	for _, u := range d.Units() {
		if table := u.Lines(); table != nil {
			var row dwarf.LineEntry
			_ = table.Next(&row)
			lines = append(lines, fmt.Sprint("line ", row.Line))
		}
		for e := range u.Full().Entries() {
			name, _ := e.Val(dwarf.AttrName).(string)
			if origin, ok := e.Follow(dwarf.AttrAbstractOrigin); ok {
				name, _ = origin.Val(dwarf.AttrName).(string)
				lines = append(lines, fmt.Sprint("refers ", slices.Contains(d.UnitsReferringTo(origin), e.Unit)))
			}
			if ranges := e.Ranges(); len(ranges) > 0 && e.Tag != dwarf.TagCompileUnit {
				lines = append(lines, fmt.Sprint(name, ranges, slices.Contains(d.UnitsAt(ranges[0][0]), e.Unit)))
			}
			if typ, ok := e.Follow(dwarf.AttrType); ok && e.Has(dwarf.AttrLocation) {
				lines = append(lines, fmt.Sprint(name, " is a ", typ.Tag, typ.Val(dwarf.AttrName)))
			}
			for l := range e.Locations(dwarf.AttrLocation) {
				// In split DWARF 4, gcc makes a range that starts inside a call two bytes short.
				lines = append(lines, fmt.Sprint(name, " from ", l.Start, " empty ", l.End == l.Start))
			}
		}
	}
	for _, u := range d.AllUnits() {
		for e := range u.Entries() {
			if name, ok := e.Val(dwarf.AttrName).(string); ok && (name == "doubled" || name == "tea") && !slices.Contains(d.UnitsNaming(name), u) {
				lines = append(lines, "missed "+name)
			}
		}
	}
	slices.Sort(lines)
	return lines, nil
}

func describeFile(t *testing.T, path string) []string {
	t.Helper()
	d, err := OpenDWARF(path)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	lines, err := describe(d)
	if err != nil {
		t.Fatal(path, err)
	}
	return lines
}

func TestEntriesAreTheSameWhereverTheyAreKept(t *testing.T) {
	for compiler, packer := range map[string]string{"gcc -gdwarf-4": "dwp", "gcc -gdwarf-5": "", "clang -gdwarf-4": "llvm-dwp", "clang -gdwarf-5": "llvm-dwp"} {
		t.Run(compiler, func(t *testing.T) {
			t.Parallel()
			script, variants := twoUnits+"cc='"+compiler+" -O2 take.c main.c'; $cc -o plain; $cc -gsplit-dwarf -o split\n", []string{"split"}
			if packer != "" {
				script, variants = script+"cp split packed; "+packer+" -o packed.dwp *.dwo\n", append(variants, "packed")
			}
			if strings.HasPrefix(compiler, "gcc") {
				script, variants = script+"cp plain shared; cp plain twin; dwz -m common shared twin", append(variants, "shared")
			}
			dir := build(t, script)
			want := describeFile(t, dir+"/plain")
			if all := strings.Join(want, "\n"); !strings.Contains(all, "count from") || strings.Contains(all, "] false") || strings.Contains(all, "refers false") || strings.Contains(all, "missed") {
				t.Fatalf("a plain build reads as\n%s", all)
			}
			for _, variant := range variants {
				if got := describeFile(t, filepath.Join(dir, variant)); !slices.Equal(got, want) {
					t.Errorf("%s reads as\n%q, not\n%q", variant, got, want)
				}
			}
		})
	}
}

// spoil sets the first bytes of a section to 0xff.
func spoil(t *testing.T, path, section string) {
	image, _ := os.ReadFile(path)
	f, err := Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	copy(image[f.Section(section).Offset:], "\xff\xff\xff\x7f")
	if err := os.WriteFile(path, image, 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestDamageNamesItsFile(t *testing.T) {
	dir := build(t, twoUnits+`gcc -g -O2 take.c main.c -o shared; cp shared twin; cp shared linked; dwz -m common shared twin
		objcopy --only-keep-debug linked linked.debug; objcopy -S --add-gnu-debuglink=linked.debug linked
		gcc -gdwarf-4 -gsplit-dwarf take.c main.c -o split; cp split packed; dwp -o packed.dwp *.dwo`)
	for _, c := range []struct{ program, file, section string }{
		{"shared", "common", ".debug_info"}, {"linked", "linked.debug", ".debug_info"},
		{"split", "split-take.dwo", ".debug_info.dwo"}, {"packed", "packed.dwp", ".debug_cu_index"},
	} {
		spoil(t, filepath.Join(dir, c.file), c.section)
		d, err := OpenDWARF(filepath.Join(dir, c.program))
		if err != nil {
			t.Fatal(err)
		}
		func() {
			defer d.Guard(&err)
			d.AllUnits()
		}()
		if d.Close(); err == nil || !strings.Contains(err.Error(), c.file) || !strings.Contains(err.Error(), c.section+", offset") {
			t.Errorf("with %s damaged: %v", c.file, err)
		}
	}
}

const withMiniDebug = `gcc -o a a.c; objcopy --only-keep-debug a mini; xz mini; strip a; objcopy --add-section .gnu_debugdata=mini.xz a`

func symbolsOf(path string) (_ []elf.Symbol, err error) {
	defer Guard(path, &err)
	f := Must(Open(path))
	defer f.Close()
	return f.SymbolTable(), nil
}

func TestMiniDebugSymbols(t *testing.T) {
	path := build(t, withMiniDebug) + "/a"
	if symbols, err := symbolsOf(path); !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "main" }) {
		t.Errorf("main is not among %v (error: %v)", symbols, err)
	}
	spoil(t, path, miniDebugSection)
	if _, err := symbolsOf(path); err == nil || !strings.Contains(err.Error(), path+" is damaged: .gnu_debugdata") {
		t.Errorf("with a damaged section: %v", err)
	}
}

func TestLinksDoNotLeadOutOfARoot(t *testing.T) {
	dir := build(t, `mkdir root; gcc -o a a.c; cp a root/inner; ln -s /inner root/in; ln -s $PWD/a root/out; ln -s ../a root/up`)
	for name, reachable := range map[string]bool{"/in": true, "/out": false, "/up": false, "/../a": false} {
		f, err := new(Opener).openIn(dir+"/root", name)
		if err == nil {
			f.Close()
		}
		if (err == nil) != reachable {
			t.Errorf("opening %s gave %v", name, err)
		}
	}
}
