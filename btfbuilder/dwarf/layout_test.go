package dwarf_test

import (
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// layoutSource generates structs and, for each member, an object in which only
// that member's bits are set. So the compiler shows the truth for any target.
func layoutSource() string {
	r := rand.New(rand.NewPCG(5, 5))
	var source strings.Builder
	for s := range 60 {
		keyword := []string{"struct", "struct", "struct", "union"}[r.IntN(4)]
		fmt.Fprintf(&source, "%s %s s%d {", keyword, []string{"", "__attribute__((packed))"}[r.IntN(2)], s)
		members := 1 + r.IntN(7)
		for m := range members {
			size := r.IntN(4)
			fmt.Fprintf(&source, " %s %s m%d", []string{"signed", "unsigned"}[r.IntN(2)], []string{"char", "short", "int", "long long"}[size], m)
			if r.IntN(3) > 0 {
				fmt.Fprintf(&source, ": %d", 1+r.IntN(8<<size-1))
			}
			source.WriteString([]string{";", ";", ";", "; int :0;", "; char :3;"}[r.IntN(5)])
		}
		source.WriteString(" };\n")
		for m := range members {
			fmt.Fprintf(&source, "%s s%d s%d_m%d = { .m%d = -1 };\n", keyword, s, s, m, m)
		}
	}
	return source.String()
}

func TestLayoutIsTheCompilers(t *testing.T) {
	source := filepath.Join(t.TempDir(), "layout.c")
	if err := os.WriteFile(source, []byte(layoutSource()), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, compiler := range []string{
		"gcc -gdwarf-2 -gstrict-dwarf", "gcc -gdwarf-4", "gcc -gdwarf-5",
		"clang -gdwarf-2", "clang -gdwarf-4", "clang -gdwarf-5 -glldb",
		"clang -target i386-linux-gnu", "clang -target aarch64-linux-gnu", "clang -target arm-linux-gnueabi",
		"clang -target riscv64-linux-gnu", "clang -target bpfeb",
		"clang -target s390x-linux-gnu -gdwarf-4", "clang -target s390x-linux-gnu -gdwarf-5 -glldb",
		"clang -target powerpc-linux-gnu -gdwarf-2", "clang -target mips64-linux-gnu",
	} {
		t.Run(compiler, func(t *testing.T) {
			t.Parallel()
			checkLayout(t, shell(t, compiler+" -g -w -c -o out "+source))
		})
	}
}

func checkLayout(t *testing.T, path string) {
	c := convert(t, path, nil)
	object, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer object.Close()
	bigEndian := object.Data == elf.ELFDATA2MSB
	if got := c.Table.Marshal()[0] == 0xeb; got != bigEndian {
		t.Errorf("big-endian output: %v", got)
	}
	symbols, _ := object.Symbols()
	checked, lost := 0, 0
	for _, symbol := range symbols {
		var s, m int
		if n, _ := fmt.Sscanf(symbol.Name, "s%d_m%d", &s, &m); n != 2 {
			continue
		}
		var members []btf.Member
		var size uint32
		switch typ := only[btf.Type](c, fmt.Sprint("s", s)).(type) {
		case *btf.Struct:
			members, size = typ.Members, typ.Size
		case *btf.Union:
			members, size = typ.Members, typ.Size
		}
		data, _ := object.Sections[symbol.Section].Data()
		first, count := -1, 0
		for bit := range int(8 * symbol.Size) {
			shift := bit % 8
			if bigEndian {
				shift = 7 - shift
			}
			if data[int(symbol.Value)+bit/8]>>shift&1 != 0 {
				if count++; first < 0 {
					first = bit
				}
			}
		}
		checked++
		if m = slices.IndexFunc(members, func(member btf.Member) bool { return member.Name == fmt.Sprint("m", m) }); m < 0 {
			lost++
			if !strings.Contains(layoutSource(), fmt.Sprintf("struct __attribute__((packed)) s%d {", s)) {
				t.Errorf("%s is left out of what is not packed", symbol.Name)
			}
			continue
		}
		bits := int(members[m].BitfieldSize)
		if bits == 0 {
			bits = 8 * int(members[m].Type.(*btf.Int).Size)
		}
		if int(members[m].Offset) != first || bits != count || uint64(size) != symbol.Size {
			t.Errorf("%s: got %d bits at %d in %d bytes, want %d at %d in %d", symbol.Name, bits, members[m].Offset, size, count, first, symbol.Size)
		}
	}
	expect(t, "members counted as left out", c.omitted("at which bit"), lost)
	if lost > checked/10 {
		t.Errorf("%d members of %d are left out", lost, checked)
	}
	if want := strings.Count(layoutSource(), "= -1"); checked != want {
		t.Errorf("checked %d members of %d", checked, want)
	}
}

// places spells each member with its offset and width in bits.
func places(s *btf.Struct) (members []string) {
	for _, m := range s.Members {
		members = append(members, fmt.Sprintf("%s %s @%d:%d", m.Name, spell(m.Type), m.Offset, m.BitfieldSize))
	}
	return members
}

func TestTypesThatClangPads(t *testing.T) {
	source := writeSource(t, "padded.c", `
struct three { char a[3]; };
typedef float triple __attribute__((ext_vector_type(3)));
struct s { triple vectors[2]; char before; _Atomic struct three atomic; char after; } s;
_Static_assert(sizeof(triple) == 16 && __builtin_offsetof(struct s, atomic) == 36, "");`)
	for _, version := range []string{"4", "5"} {
		c := convert(t, shell(t, "clang -target x86_64-linux-gnu -gdwarf-"+version+" -c -o out "+source), nil)
		expect(t, "the vector", spell(only[*btf.Typedef](c, "triple").Type), "[4]float")
		expect(t, "members", places(only[*btf.Struct](c, "s")), []string{
			"vectors [2]triple @0:0", "before signed8 @256:0", "atomic three @288:0", "after signed8 @320:0",
		})
		c.verify()
	}
}

func TestArrayOfPaddedAtomicsHasNoElements(t *testing.T) {
	source := writeSource(t, "atomics.c", `
struct three { char a[3]; };
typedef _Atomic struct three padded[2];
typedef _Atomic int plain[2];
padded p; plain q;`)
	c := convert(t, shell(t, "clang -target x86_64-linux-gnu -g -c -o out "+source), nil)
	expect(t, "padded elements", only[*btf.Typedef](c, "padded").Type.(*btf.Array).Nelems, uint32(0))
	expect(t, "plain elements", only[*btf.Typedef](c, "plain").Type.(*btf.Array).Nelems, uint32(2))
}

func TestBitfieldsAsWideAsTheirTypes(t *testing.T) {
	source := writeSource(t, "wide.c", `
struct __attribute__((packed)) s { unsigned a: 3, b: 32, c: 32, d: 5, e: 32; unsigned char f; } s;`)
	for _, compiler := range []string{"gcc -g", "clang -gdwarf-4", "clang -gdwarf-5 -glldb", "clang -g -target s390x-linux-gnu"} {
		c := convert(t, shell(t, compiler+" -c -o out "+source), nil)
		var got []string
		for _, m := range only[*btf.Struct](c, "s").Members {
			got = append(got, fmt.Sprint(m.Name, "@", m.Offset))
		}
		want := []string{"a@0", "b@3", "c@35", "d@67", "e@72", "f@104"}
		if lost := c.omitted("at which bit"); lost > 0 && compiler != "gcc -g" { // it depends on clang's version
			expect(t, compiler+": counted", lost, 2)
			want = append(want[:1], want[3:]...)
		}
		expect(t, compiler, got, want)
	}
}

func TestMisdescribedMembersAreLeftOut(t *testing.T) {
	source := writeSource(t, "gaps.c", `
#define PACKED struct __attribute__((packed))
struct three { char a[3]; };
PACKED after_padding { int: 3; int x: 32; char c; } a;
PACKED at_the_end { char c[1]; int: 3; int x: 32, y: 32; } b;
PACKED before_a_field { int: 3; int x: 32 __attribute__((btf_decl_tag("x"))), z: 5 __attribute__((btf_decl_tag("z"))); } c;
struct atomics { char before; _Atomic struct three x[2]; char after; } d;
PACKED tight { char c; int x; short y; } e;
PACKED aligned { char c; int x; long y __attribute__((aligned(8))); } f;
struct padded { int x; int: 32; int y; struct three z[2]; long w; } g;
#pragma pack(2)
struct by_two { char c; int x; char d; } h;`)
	want := map[string]string{
		"after_padding": "x@3 c@40", "at_the_end": "c@0 x@11 y@43", "before_a_field": "x@3 z@35", "atomics": "before@0 x@32 after@96",
		"tight": "c@0 x@8 y@40", "aligned": "c@0 x@8 y@64", "padded": "x@0 y@64 z@96 w@192", "by_two": "c@0 x@16 d@48",
	}
	for _, version := range []string{"4", "5"} {
		c, lost := convert(t, shell(t, "clang -target x86_64-linux-gnu -gdwarf-"+version+" -c -o out "+source), nil), 0
		for name, places := range want {
			members := only[*btf.Struct](c, name).Members
			for _, m := range members {
				if place := fmt.Sprint(m.Name, "@", m.Offset); !slices.Contains(strings.Fields(places), place) || name == "atomics" && m.Name == "x" {
					t.Errorf("DWARF %s: %s has %s", version, name, place)
				}
			}
			missing := len(strings.Fields(places)) - len(members)
			if lost += missing; missing > 0 && slices.Contains([]string{"tight", "aligned", "padded", "by_two"}, name) {
				t.Errorf("DWARF %s: %s has only %v", version, name, members)
			}
		}
		expect(t, "counted", c.omitted("at which bit")+c.omitted("atomic elements"), lost)
		members := only[*btf.Struct](c, "before_a_field").Members
		expect(t, "the last member's tags", members[len(members)-1].Tags, []string{"z"})
		c.verify()
	}
}

func TestEnumOf128BitsAsABitfield(t *testing.T) {
	source := writeSource(t, "enum.cc", "enum big: __int128 { A = -1 }; struct s { big field: 5; big whole; } s;")
	for _, compiler := range []string{"g++", "clang++"} {
		c := convert(t, shell(t, compiler+" -g -c -o out "+source), nil)
		expect(t, compiler, places(only[*btf.Struct](c, "s")), []string{"field signed128 @0:5", "whole signed128 @128:0"})
		expect(t, "counted", c.omitted("enumerators"), 1)
		c.verify()
	}
}

func TestOtherByteOrder(t *testing.T) {
	source := writeSource(t, "order.c", `
typedef unsigned short port;
struct __attribute__((scalar_storage_order("big-endian"))) header {
	unsigned char version: 4, length: 4, kind; port ports[2]; unsigned flags: 3; float ratio;
} header;
struct native { unsigned char version: 4; port port; } native;`)
	for _, version := range []string{"4", "5"} {
		c := convert(t, shell(t, "gcc -gdwarf-"+version+" -c -o out "+source), nil)
		expect(t, "reversed", places(only[*btf.Struct](c, "header")), []string{
			"kind unsigned8 @8:0", "ports [2][2]unsigned8 @16:0", "ratio [4]unsigned8 @64:0",
		})
		expect(t, "native", places(only[*btf.Struct](c, "native")), []string{"version unsigned8 @0:4", "port port @16:0"})
		expect(t, "counted", []int{c.omitted("other byte order"), c.omitted("their place")}, []int{3, 3})
		c.verify()
	}
}
