package btfdump

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

// headerOf compiles source, and prints the types in its DWARF.
func headerOf(t *testing.T, compiler []string, name, source string) string {
	t.Helper()
	path := tempFile(t, name, source)
	command(t, compiler[0], append(compiler[1:], "-g", "-w", "-c", "-o", path+".o", path)...)
	result, err := dwarf.Convert(t.Context(), path+".o", dwarf.Options{})
	must(t, err)
	header, err := Header(allTypes(t, result.Table))
	must(t, err)
	return header
}

func assertions(conditions ...string) (text string) {
	for _, condition := range conditions {
		text += fmt.Sprintf("\n_Static_assert(%s, \"\");", strings.ReplaceAll(condition, "offsetof", "__builtin_offsetof"))
	}
	return text
}

func TestClassesKeepTheirMembers(t *testing.T) {
	const source = `
struct Empty {}; struct Emptier: Empty {};
struct Held: Emptier { char *p; } held;
struct Padded { Padded() {} long a; int b; };
struct Tail: Padded { int c; } tail;
struct Base { int x, y; };
struct Hiding: Base { int x; } hiding;
struct Shared { [[no_unique_address]] Empty e; int i; } shared;
struct Middle: virtual Base { int m; };
struct Last: Middle { int l; } last;`
	layout := assertions(
		"offsetof(struct Held, p) == 0 && sizeof(struct Held) == 8",
		"offsetof(struct Tail, b) == 8 && offsetof(struct Tail, c) == 12 && sizeof(struct Tail) == 16",
		"offsetof(struct Hiding, x) == 8 && offsetof(struct Hiding, y) == 4",
		"offsetof(struct Shared, i) == 0 && sizeof(struct Shared) == 4",
		"offsetof(struct Last, m) == 8 && offsetof(struct Last, l) == 12 && sizeof(struct Last) == 24",
	)
	for _, compiler := range [][]string{{"g++"}, {"clang++", "-fstandalone-debug"}} {
		header := headerOf(t, compiler, "classes.cc", source+strings.ReplaceAll(layout, "_Static", "static"))
		command(t, "gcc", "-fsyntax-only", tempFile(t, "classes.c", header+layout+assertions("offsetof(struct Hiding, x___2) == 0")))
	}
}

func TestHeaderFor32Bits(t *testing.T) {
	const source = "struct s { void *a, *b[3]; char c; long long e; void (*f)(void); } s;"
	for target, e := range map[string]int{"i386-linux-gnu": 20, "arm-linux-gnueabi": 24} {
		clang := []string{"clang", "-target", target}
		layout := assertions(fmt.Sprintf("offsetof(struct s, b[1]) == 8 && offsetof(struct s, c) == 16 && offsetof(struct s, e) == %d", e))
		header := headerOf(t, clang, "narrow.c", source+layout)
		command(t, "clang", "-target", target, "-fsyntax-only", tempFile(t, "narrow.c", header+layout))
		if !strings.Contains(header, "sizeof(void *) == 4") {
			t.Errorf("nothing stops a 64-bit build of:\n%s", header)
		}
	}
}

func TestBaseTypesNamedByKeywords(t *testing.T) {
	header := headerOf(t, []string{"clang", "-target", "x86_64-linux-gnu"}, "wide.c", "struct s { _BitInt(24) a; __float128 b; } s;")
	path := tempFile(t, "wide.c", header+assertions("offsetof(struct s, b) == 16"))
	command(t, "gcc", "-Werror", "-fsyntax-only", path)
	command(t, "clang", "-Werror", "-fsyntax-only", path)
}
