package btfdump

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	testenv.RequireProgram(t, name)
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.3000s", name, err, stderr.String())
	}
	return string(out)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// generator makes random structs twice over: as C text that owes nothing to the
// printer, and through btfbuilder.
type generator struct {
	*rand.Rand
	source  strings.Builder
	types   []btf.Type
	members int
}

type spelled struct {
	btf.Type
	c    string
	bits int // the widest bitfield
}

var scalars = []spelled{
	{btfbuilder.U8, "unsigned char", 8}, {btfbuilder.S8, "signed char", 8}, {btfbuilder.U16, "unsigned short", 16},
	{btfbuilder.S32, "int", 32}, {btfbuilder.U32, "unsigned", 32}, {btfbuilder.S64, "long", 64}, {btfbuilder.Bool, "_Bool", 1},
	{&btf.Int{Name: "u128", Size: 16}, "unsigned __int128", 128},
	{&btf.Enum{Name: "small", Size: 1, Values: []btf.EnumValue{{Name: "SMALL"}}}, "enum small", 8},
	{&btf.Enum{Name: "large", Size: 8, Values: []btf.EnumValue{{Name: "LARGE", Value: 1 << 40}}}, "enum large", 64},
	{btfbuilder.F32, "float", 0}, {btfbuilder.F64, "double", 0}, {btfbuilder.Pointer(btfbuilder.Void), "void *", 0},
}

func generate(t *testing.T, count int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	g.source.WriteString("enum __attribute__((packed)) small { SMALL }; enum large { LARGE = 1L << 40 };\n")
	for i := range count {
		typ, text := g.composite(t, fmt.Sprint("t", i), 0)
		g.types = append(g.types, typ)
		g.source.WriteString(text + ";\n")
	}
	return g
}

func (g *generator) composite(t *testing.T, name string, depth int) (btf.Type, string) {
	var typ btf.Type = &btf.Struct{Name: name}
	if g.IntN(4) == 0 {
		typ = &btf.Union{Name: name}
	}
	text := typegraph.Kind(typ) + " " + name + " {"
	fields := make([]btfbuilder.Field, g.IntN(7))
	for i := range fields {
		var line string
		fields[i], line = g.field(t, depth)
		text += " " + line + ";"
	}
	if g.IntN(4) == 0 {
		must(t, btfbuilder.DefinePacked(typ, fields...))
		return typ, text + " } __attribute__((packed))"
	}
	must(t, btfbuilder.Define(typ, fields...))
	return typ, text + " }"
}

func (g *generator) field(t *testing.T, depth int) (btfbuilder.Field, string) {
	g.members++
	s := scalars[g.IntN(len(scalars))]
	f := btfbuilder.Field{Name: fmt.Sprint("m", g.members), Type: s.Type}
	switch choice := g.IntN(12); {
	case choice < 6 && s.bits > 0:
		if f.Bits = 1 + g.IntN(s.bits); choice < 2 {
			f.Name = ""
		}
		if choice == 0 {
			f.Bits = btfbuilder.ZeroWidth
		}
		return f, fmt.Sprintf("%s %s : %d", s.c, f.Name, max(f.Bits, 0))
	case choice == 6 && depth < 2:
		inner, text := g.composite(t, "", depth+1)
		return btfbuilder.Field{Type: inner}, text
	case choice <= 8 && len(g.types) > 0:
		f.Type = g.types[g.IntN(min(len(g.types), 60))]
		s.c = btfbuilder.Name(f.Type)
	}
	if g.IntN(5) > 0 {
		return f, s.c + " " + f.Name
	}
	n := uint32(g.IntN(4))
	f.Type = btfbuilder.Array(f.Type, n)
	return f, fmt.Sprintf("%s %s[%d]", s.c, f.Name, n)
}

// checkLayout has gcc confirm that source lays the types out as their BTF says.
// It finds a bitfield by setting all of its bits.
func checkLayout(t *testing.T, source string, types []btf.Type, alignment bool) {
	var asserts, calls strings.Builder
	var want, about []string
	for _, typ := range types {
		name := btfbuilder.Name(typ)
		size, err := btfbuilder.Sizeof(typ)
		must(t, err)
		fmt.Fprintf(&asserts, "_Static_assert(sizeof(%s) == %d, \"\");\n", name, size)
		if align, _ := btfbuilder.Alignof(typ); alignment {
			fmt.Fprintf(&asserts, "_Static_assert(_Alignof(%s) == %d, \"\");\n", name, align)
		}
		members, _ := btfbuilder.Members(typ)
		for _, m := range members {
			if m.BitfieldSize == 0 {
				fmt.Fprintf(&asserts, "_Static_assert(__builtin_offsetof(%s, %s) == %d, \"\");\n", name, m.Name, m.Offset/8)
				continue
			}
			fmt.Fprintf(&calls, "{ static const %s v = {.%s = -1}; show_bytes(&v, sizeof v); }\n", name, m.Name)
			mask := make([]byte, size)
			for bit := m.Offset; bit < m.Offset+m.BitfieldSize; bit++ {
				mask[bit/8] |= 1 << (bit % 8)
			}
			want, about = append(want, hex.EncodeToString(mask)), append(about, name+"."+m.Name)
		}
	}
	path := tempFile(t, "layout.c", source+asserts.String()+`
static void show_bytes(const void *p, int n) {
	for (int i = 0; i < n; i++) __builtin_printf("%02x", ((const unsigned char *)p)[i]);
	__builtin_printf("\n");
}
int main(void) {`+calls.String()+"}\n")
	command(t, "gcc", "-w", "-std=gnu11", "-Wno-packed-bitfield-compat", "-o", path+".out", path)
	got := strings.Fields(command(t, path+".out"))
	if len(got) != len(want) {
		t.Fatalf("got %d bitfields, want %d", len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%s: gcc has the bits %s, BTF has %s", about[i], got[i], want[i])
		}
	}
	t.Logf("%d types and %d bitfields agree with gcc", len(types), len(want))
}

func TestLayoutIsGCCs(t *testing.T) {
	g := generate(t, 1500)
	checkLayout(t, g.source.String(), g.types, true)
}

func TestPrintedCKeepsTheLayout(t *testing.T) {
	made := generate(t, 1500).types
	table, err := btfbuilder.NewTable(made...)
	must(t, err)
	for name, types := range map[string][]btf.Type{"made": made, "parsed": allTypes(t, table)[:len(made)]} {
		t.Run(name, func(t *testing.T) {
			source, err := Header(types)
			must(t, err)
			checkLayout(t, source, types, false)
		})
	}
}

func allTypes(t *testing.T, table *btfbuilder.Table) (types []btf.Type) {
	spec, err := table.Spec()
	must(t, err)
	for typ, err := range spec.All() {
		must(t, err)
		types = append(types, typ)
	}
	return types[1:] // without void
}

func kernelTable(t *testing.T) *btfbuilder.Table {
	raw, err := os.ReadFile("/sys/kernel/btf/vmlinux")
	if err != nil {
		t.Skip("this kernel has no BTF")
	}
	table, err := btfbuilder.Parse(raw, nil)
	must(t, err)
	return table
}

func TestKernelHeaderKeepsTheLayout(t *testing.T) {
	testenv.Slow(t)
	all := allTypes(t, kernelTable(t))
	source, err := Header(all)
	must(t, err)
	if strings.Contains(source, "has no place in C") {
		t.Error("the header leaves out a member")
	}
	uses := map[string]int{}
	for _, typ := range all {
		uses[typ.TypeName()]++
	}
	var sized []btf.Type
	for _, typ := range all {
		kind := typegraph.Kind(typ)
		if enum, ok := typ.(*btf.Enum); ok && len(enum.Values) == 0 {
			continue
		}
		if uses[typ.TypeName()] == 1 && (kind == "struct" || kind == "union" || kind == "enum") {
			sized = append(sized, typ)
		}
	}
	checkLayout(t, source, sized, false)
}
