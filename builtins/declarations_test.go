package builtins

import (
	"slices"
	"strings"
	"testing"

	starjson "go.starlark.net/lib/json"
	starmath "go.starlark.net/lib/math"
	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/internal/script/manual"
)

// A method may rely on the example of its class, but a function needs its own.
func TestEveryNameHasHelp(t *testing.T) {
	var check func(entries []manual.Entry, inherited bool, inClass bool)
	check = func(entries []manual.Entry, inherited, inClass bool) {
		for _, entry := range entries {
			if entry.Text == "" {
				t.Errorf("%s has no description", entry.Name())
			}
			if strings.Contains(entry.Signature, "(") && entry.Example == "" && !inherited {
				t.Errorf("%s has no example", entry.Name())
			}
			check(entry.Members, inClass && entry.Example != "", inClass)
		}
	}
	check(manual.Names(Globals()), false, false)
	check(manual.Classes(Globals()), false, true)
}

func TestAllOfStarlarkHasHelp(t *testing.T) {
	var names []string
	for name, value := range starlark.Universe {
		if _, callable := value.(starlark.Callable); callable {
			names = append(names, name)
		}
	}
	for _, module := range []*starlarkstruct.Module{starjson.Module, starmath.Module, startime.Module} {
		for name := range module.Members {
			names = append(names, module.Name+"."+name)
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if _, err := manual.Find(Globals(), name); err != nil {
			t.Error(err)
		}
	}
}
