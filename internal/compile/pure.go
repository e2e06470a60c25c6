package compile

import (
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// pureNames are the interpreter's builtins that have no effects, and no code for probes.
var pureNames = []string{
	"dict", "dir", "fail", "float", "hash", "list", "ord", "set", "sorted",
	"dict.items", "dict.keys", "dict.values", "list.index",
}

// pureTypes are the interpreter's types whose methods have no effects.
var pureTypes = []string{"string", "bytes"}

// isPure reports whether one of the script's builtins may run once, at compile time, on
// constants. One with effects may not: it would seem to run on each event, and would not.
func isPure(fn starlark.Callable, name string) bool {
	if declared, ok := fn.(*api.Function); ok {
		return declared.IsPure()
	}
	owner, _, isMethod := strings.Cut(name, ".")
	return slices.Contains(pureNames, name) || isMethod && slices.Contains(pureTypes, owner)
}
