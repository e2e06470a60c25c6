package dwarf_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

// outline spells every named type, in an order that does not depend on that of the units.
func outline(c converted) (lines []string) {
	for _, typ := range c.types {
		switch typ := typ.(type) {
		case *btf.Struct:
			lines = append(lines, fmt.Sprint(chain(typ, 0), spellMembers(typ)))
		case *btf.Func:
			line := typ.Name
			for _, p := range typ.Type.(*btf.FuncProto).Params {
				line += fmt.Sprintf(", %s %s", spell(p.Type), p.Name)
			}
			lines = append(lines, line)
		case *btf.Enum, *btf.Typedef, *btf.Union:
			lines = append(lines, typ.TypeName()+" "+spell(typ))
		}
	}
	slices.Sort(lines)
	return lines
}

// Wherever the parts of DWARF are kept, the types and functions are those of a plain build.
func TestPartsInOtherFiles(t *testing.T) {
	const (
		c   = " -O2 -shared -fPIC -o out first.c second.c third.c optimised.c"
		cxx = " -shared -fPIC -o out classes.cc"
		// The second pair of programs gives the shared file types that are not out's.
		dwz = " && cp out twin && gcc -g -shared -fPIC -o b kernel.c && cp b c && dwz"
	)
	for plain, variants := range map[string][]string{
		"gcc -gdwarf-5" + c: {
			" -gsplit-dwarf", " -gsplit-dwarf -gz && mkdir new && mv out *.dwo new && ln -s new/out out",
			dwz + " -m common out twin b c", dwz + " -5 -m common out twin b c",
			dwz + " -m common -M /usr/lib/debug/.dwz/common out twin && objcopy --only-keep-debug --compress-debug-sections out d && objcopy -S --add-gnu-debuglink=d out",
		},
		"gcc -gdwarf-4" + c:                           {" -gsplit-dwarf", " -gsplit-dwarf && dwp -o out.dwp *.dwo && rm *.dwo", dwz + " -m common out twin b c"},
		"clang -gdwarf-5" + c:                         {" -gsplit-dwarf", " -gsplit-dwarf && llvm-dwp -o out.dwp *.dwo && rm *.dwo"},
		"clang -gdwarf-4" + c:                         {" -gsplit-dwarf && llvm-dwp -o out.dwp *.dwo && rm *.dwo"},
		"g++ -gdwarf-4" + cxx:                         {" -gsplit-dwarf -fdebug-types-section", dwz + " -m common out twin b c"},
		"clang -gdwarf-5 -fdebug-types-section" + cxx: {" -gsplit-dwarf && llvm-dwp -o out.dwp *.dwo && rm *.dwo"},
	} {
		t.Run(strings.Join(strings.Fields(plain)[:2], " "), func(t *testing.T) {
			t.Parallel()
			want := outline(convert(t, shell(t, plain), nil))
			for _, variant := range variants {
				expect(t, variant, outline(convert(t, shell(t, plain+variant), nil)), want)
			}
		})
	}
}

func TestLargeDWARFIsMapped(t *testing.T) {
	dir := filepath.Dir(shell(t, "gcc -g -shared -fPIC -o out first.c second.c"))
	run(t, dir, "objcopy --dump-section .debug_info=info out && truncate -s +17M info && objcopy --update-section .debug_info=info out padded")
	expect(t, "the types", convert(t, dir+"/padded", nil).Table.Marshal(), convert(t, dir+"/out", nil).Table.Marshal())

	shrink := func(float64) { _ = os.Truncate(dir+"/padded", 0) }
	if _, err := dwarf.Convert(t.Context(), dir+"/padded", dwarf.Options{Jobs: 1, Progress: shrink}); err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Errorf("a file that shrinks gives %v", err)
	}
}
