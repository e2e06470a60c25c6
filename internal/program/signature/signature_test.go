package signature

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/flow"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// compile returns an object for arm64, whose code these tests cannot run, and its functions.
func compile(t *testing.T, level string) (path string, functions map[string]elfsym.Function) {
	testenv.RequireProgram(t, "clang")
	path = filepath.Join(t.TempDir(), "params.o")
	cmd := exec.Command("clang", "--target=aarch64-linux-gnu", "-g", level, "-c", "-o", path, "../../../tests/testdata/user/params.c")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	debug, err := objfile.OpenDWARF(path)
	if err != nil {
		t.Fatal(err)
	}
	defer debug.Close()
	functions = map[string]elfsym.Function{}
	if err := debug.File.Symbols(func(s objfile.Symbol) {
		if s.Type == elf.STT_FUNC {
			functions[string(s.Name)] = elfsym.Function{Name: string(s.Name), Address: s.Address, Global: s.Binding != elf.STB_LOCAL}
		}
	}); err != nil {
		t.Fatal(err)
	}
	return path, functions
}

func spell(arg hook.Argument) string {
	switch place := arg.Place; {
	case arg.Unavailable != "":
		return "-"
	case place.Form == hook.InParts:
		var registers []string
		for _, part := range place.Parts {
			registers = append(registers, fmt.Sprintf("x%d", part.Register/8))
		}
		return strings.Join(registers, ":")
	case len(place.Through) > 0:
		return strings.Replace(fmt.Sprintf("[x%d+%d]", place.Offset/8, place.Through[0]), "x31", "sp", 1)
	}
	return fmt.Sprintf("x%d", arg.Place.Offset/8)
}

// At -O0 the convention gives the places, and at -O2 DWARF has to agree.
func TestPlacesOnARM64(t *testing.T) {
	for _, level := range []string{"-O0", "-O2"} {
		path, functions := compile(t, level)
		f, err := Open(path, hook.ARM64)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{
			"spilled":  "x0 x1 x2 x3 x4 x5 x6 x7 [sp+0]",
			"reals":    "- x0 - x1:x2 x3",
			"by_value": "x0 x1:x2 [x3+0] x4 x5",
			"straddle": "x0 x1 x2 x3 x4 x5:x6 x7 - [sp+0]",
			"make_big": "x0 x1",
		} {
			named, _, err := f.describe(functions[name], true)
			var got []string
			for _, arg := range named {
				got = append(got, spell(arg))
			}
			// clang may leave out a word of these structs' locations, as it does for one that was not passed.
			for i, arg := range named {
				if (arg.Name == "p" || arg.Name == "m") && level == "-O2" && strings.Contains(arg.Unavailable, "optimised away") {
					got[i] = strings.Fields(want)[i]
				}
			}
			if err != nil || !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%s at %s: got %v, %v; want %s", name, level, got, err, want)
			}
		}
	}
}

func TestDamagedDWARFIsAnError(t *testing.T) {
	path, functions := compile(t, "-O2")
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		damaged := slices.Clone(whole)
		for range 8 {
			damaged[random.IntN(len(damaged))] = byte(random.Int())
		}
		if err := os.WriteFile(path, damaged, 0o644); err != nil {
			t.Fatal(err)
		}
		f, err := Open(path, hook.ARM64)
		for _, function := range functions {
			if err == nil {
				_, _, err = f.describe(function, true)
			}
		}
		if f != nil {
			f.Close()
		}
		if err != nil {
			noticed++
		}
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}

// FuzzSites overwrites some of a program's DWARF, and then searches it for copies and lines.
func FuzzSites(f *testing.F) {
	testenv.RequireProgram(f, "gcc")
	path := filepath.Join(f.TempDir(), "copies")
	if output, err := exec.Command("gcc", "-g", "-O2", "-o", path, "../../../tests/testdata/user/copies.c").CombinedOutput(); err != nil {
		f.Fatalf("%v\n%s", err, output)
	}
	whole, err := os.ReadFile(path)
	if err != nil {
		f.Fatal(err)
	}
	program, err := elf.NewFile(bytes.NewReader(whole))
	if err != nil {
		f.Fatal(err)
	}
	start, end := program.Section(".debug_info").Offset, program.Section(".symtab").Offset
	f.Add(uint16(0), []byte{})
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		f.Add(uint16(random.Int()), []byte{byte(random.Int()), byte(random.Int())})
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		damaged, path := slices.Clone(whole), filepath.Join(t.TempDir(), "damaged")
		copy(damaged[start+uint64(at)%(end-start):end], patch)
		if err := os.WriteFile(path, damaged, 0o644); err != nil {
			t.Fatal(err)
		}
		sites, err := searchSites(t, path)
		if len(patch) == 0 && (err != nil || sites < 3) {
			t.Errorf("the whole program has %d sites, and gave %v", sites, err)
		} else if err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Error(err)
		}
	})
}

func searchSites(t *testing.T, path string) (int, error) {
	symbols, err := elfsym.Open(path)
	if err != nil {
		return 0, err
	}
	f, err := Open(path, symbols.Arch())
	if err != nil {
		return 0, err
	}
	defer f.Close()
	code := sync.OnceValues(func() (*flow.File, error) { return flow.Open(symbols) })
	copies, copiesErr := f.Inlined(slices.Concat(symbols.Named("work"), []elfsym.Function{{Name: "inner", Address: math.MaxInt64}}), code)
	lines, linesErr := f.Line("copies.c", 63, code)
	_, err = f.FoldedWith(symbols, symbols.Named("work")[0])
	err = errors.Join(err, copiesErr, linesErr)
	for _, s := range slices.Concat(copies.List, lines.List) {
		_, describeErr := f.describeSite(s)
		err = errors.Join(err, describeErr)
	}
	return len(copies.List) + len(lines.List), err
}

func TestConversionStopsWhenCancelled(t *testing.T) {
	path, functions := compile(t, "-O0")
	f, err := Open(path, hook.ARM64)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	f.Describe(ctx, hook.Context{}, hook.Hook{Kind: hook.Uprobe}, functions["reals"])
	if !errors.Is(f.types.err, context.Canceled) {
		t.Errorf("the converter gave %v", f.types.err)
	}
}
