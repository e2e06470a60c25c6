package dwarf_test

import (
	"context"
	"debug/elf"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

func TestRefusalsSayWhy(t *testing.T) {
	const linked = "gcc -g -o out first.c second.c"
	want := map[string]string{
		"gcc -c -o out kinds.c":                                                                                                     "no DWARF; build it with -g",
		"gcc -g1 -c -o out kinds.c":                                                                                                 "describes no types",
		"gcc -g -gsplit-dwarf -c -o out kinds.c && rm *.dwo":                                                                        "split DWARF is in neither",
		"gcc -gdwarf-4 -gsplit-dwarf -c -o out kinds.c && rm *.dwo":                                                                 "split DWARF is in neither",
		"clang -g -gsplit-dwarf -c first.c second.c && mv first.o out && mv second.dwo first.dwo":                                   "from another build",
		"clang -g -gsplit-dwarf -c kinds.c && mv kinds.dwo out":                                                                     "name the program that it belongs to",
		linked + " && cp out other && dwz -m common out other && rm common":                                                         "dwz moved part of its DWARF to a shared file",
		linked + " && cp out other && dwz -m common out other && cp other common":                                                   "from another build",
		linked + " && objcopy --only-keep-debug out d && objcopy -S --add-gnu-debuglink=d out && gcc -g -shared -fPIC -o d third.c": "from another build",
		"cp kinds.c out": "not an ELF file",
		"mkfifo out":     "not a regular file",
		"true":           "no such file",
	}
	var recipes []string
	for recipe := range want {
		recipes = append(recipes, recipe)
	}
	slices.Sort(recipes)
	eachBuild(t, recipes, func(t *testing.T, recipe, path string) {
		_, err := dwarf.Convert(t.Context(), path, dwarf.Options{})
		if err == nil || !strings.Contains(strings.TrimPrefix(err.Error(), path), want[recipe]) {
			t.Errorf("got %v, want %q", err, want[recipe])
		}
	})
}

func TestDamageIsPlaced(t *testing.T) {
	t.Parallel()
	path := shell(t, "gcc -g -c -o out kinds.c")
	sound, _ := os.ReadFile(path)
	object, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer object.Close()
	try := func(image []byte) error {
		if err := os.WriteFile(path, image, 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := dwarf.Convert(t.Context(), path, dwarf.Options{})
		return err
	}
	for _, c := range []struct {
		section string
		offset  uint64
		want    string
	}{
		{".debug_info", 2, ".debug_info, offset 0x0: a unit of"},
		{".debug_info", 4, ".debug_info, offset 0x4: unknown DWARF version 127"},
		{".debug_info", 12, ".debug_info, offset 0xc: abbreviation 127 is not defined"},
		{".debug_abbrev", 4, ".debug_abbrev, offset 0x3: unknown attribute form 0x7f"},
		{".rela.debug_info", 24 + 3, ".rela.debug_info, offset 0x18: the relocation"},
	} {
		image := slices.Clone(sound)
		image[object.Section(c.section).Offset+c.offset] = 0x7f
		if err := try(image); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	placed := regexp.MustCompile(`, offset 0x[0-9a-f]+: `)
	for n := 0; n < len(sound); n += 61 {
		if err := try(sound[:n]); err == nil || !placed.MatchString(err.Error()) {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
}

func TestConvertStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	path := shell(t, "gcc -g -o out first.c second.c")
	result, err := dwarf.Convert(ctx, path, dwarf.Options{Jobs: 1, Progress: func(float64) { cancel() }})
	if result != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v and %v", result, err)
	}
}
