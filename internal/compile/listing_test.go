package compile_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/source"
)

var update = flag.Bool("update", false, "rewrite the golden listings")

// TestListings compiles the function probe of each testdata/listings/NAME.star for a raw
// tracepoint on x86-64, and compares what each pass leaves with NAME.golden. Nothing is loaded.
func TestListings(t *testing.T) {
	files, err := filepath.Glob("testdata/listings/*.star")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no probes: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			got, golden := listingsOf(t, file), strings.TrimSuffix(file, ".star")+".golden"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if err != nil {
				t.Fatal(err)
			}
			if got != string(want) {
				t.Errorf("%s differs; if that is meant, run with -update. Got:\n%s", golden, got)
			}
		})
	}
}

func listingsOf(t *testing.T, file string) string {
	t.Helper()
	script := &listedScript{names: starlark.StringDict{
		"current": resource{is: compile.Current},
		"counts":  resource{is: &listedCounter{}},
	}}
	text, err := source.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	tree, err := script.sources.Parse(file, text)
	if err != nil {
		t.Fatal(err)
	}
	program, err := starlark.FileProgram(tree, script.names.Has)
	if err != nil {
		t.Fatal(err)
	}
	defer script.sources.KeepWhile(tree, program)()
	globals, err := program.Init(script.Thread(), script.names)
	if err != nil {
		t.Fatal(err)
	}
	_, listings, err := compile.List(globals["probe"].(*starlark.Function), script, listedKernel{}, rawTracepoint{})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("== typed\n%s\n== IR\n%s\n== optimized IR\n%s", listings.Typed, listings.IR, listings.Optimized)
}

// The types below give the compiler fixed answers, so that a listing is the same on every
// machine. Each embeds a nil interface for the questions that these probes do not raise.

type listedScript struct {
	compile.Script
	sources source.Set
	names   starlark.StringDict
}

type resource struct {
	starlark.NoneType
	is any
}

func (*listedScript) Thread() *starlark.Thread                     { return new(starlark.Thread) }
func (s *listedScript) Locate(pos syntax.Position) source.Location { return s.sources.Locate(pos) }

func (s *listedScript) Tree(fn *starlark.Function) (*resolve.Function, bool) {
	return s.sources.Function(fn)
}

func (s *listedScript) Predeclared(_ *starlark.Function, name string) (starlark.Value, bool) {
	if s.names.Has(name) {
		return s.names[name], true
	}
	return starlark.Universe[name], starlark.Universe.Has(name)
}

func (*listedScript) Resource(v starlark.Value) any {
	r, _ := v.(resource)
	return r.is
}

func unloadedMap() assemble.Map { return &struct{ assemble.Map }{} }

type listedKernel struct{ compile.Kernel }

func (listedKernel) PIDNamespace() (hook.PIDNamespace, error) { return hook.PIDNamespace{}, nil }
func (listedKernel) Counters(int) assemble.Map                { return unloadedMap() }
func (listedKernel) WideResult() assemble.Map                 { return unloadedMap() }
func (listedKernel) Scratch(int, int) assemble.Map            { return unloadedMap() }

type listedCounter struct{ compile.Aggregation }

func (*listedCounter) Layout() aggregate.Layout { return aggregate.Layout{Kind: aggregate.Counter} }
func (*listedCounter) Key() btf.Type            { return nil }
func (*listedCounter) NoteAmount(bool)          {}

func (*listedCounter) Storage(btf.Type) (compile.Cells, error) {
	return compile.Cells{Control: unloadedMap(), Halves: [2]assemble.Map{unloadedMap(), unloadedMap()}, Zero: unloadedMap()}, nil
}

type rawTracepoint struct{ compile.Target }

func (rawTracepoint) Kind() hook.Kind { return hook.RawTracepoint }
func (rawTracepoint) Arch() hook.Arch { return hook.AMD64 }

func (r rawTracepoint) Argument(name string) (hook.Argument, error) {
	return hook.BareContext(r.Arch(), r.Kind()).Argument(hook.Hook{Kind: r.Kind()}, name)
}
