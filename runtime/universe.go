package runtime

import (
	"fmt"
	"maps"
	"math"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bounded"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// guardedUniverse returns Starlark's own names, with errors in place of the
// ways in which they would crash the process or never return.
func guardedUniverse(state *script.State) starlark.StringDict {
	names := maps.Clone(starlark.Universe)
	guard := func(check func(starlark.Tuple) error, which ...string) {
		for _, name := range which {
			original := names[name].(*starlark.Builtin)
			names[name] = starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
				if err := check(args); err != nil {
					return nil, fmt.Errorf("%s: %w", name, err)
				}
				return original.CallInternal(thread, args, kwargs)
			})
		}
	}
	guard(func(args starlark.Tuple) error { return render.CheckPrintable(args...) }, "str", "repr", "print", "fail")
	guard(fits(1), "bytes")
	guard(fits(bounded.ValueSize), "list", "tuple", "sorted", "reversed", "set")
	guard(fits(4*bounded.ValueSize), "enumerate")
	guard(zipFits, "zip")
	guard(func(args starlark.Tuple) error { return bounded.CheckKeys(new(starlark.Set), args, nil) }, "set")
	guard(func(args starlark.Tuple) error { return bounded.CheckKeys(new(starlark.Dict), args, nil) }, "dict")
	names["getattr"] = starlark.NewBuiltin("getattr", func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if len(args) > 0 {
			args = append(starlark.Tuple{bounded.Methods(args[0])}, args[1:]...)
		}
		return starlark.Universe["getattr"].(starlark.Callable).CallInternal(thread, args, kwargs)
	})
	names["range"] = starlark.NewBuiltin("range", func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		plain, err := starlark.Universe["range"].(starlark.Callable).CallInternal(thread, args, kwargs)
		if err != nil {
			return nil, err
		}
		return newRange(plain.(starlark.Sliceable), state)
	})
	acceptPointers(names)
	return names
}

// fits checks a builtin that allocates for all of its first argument at once.
func fits(itemSize uint64) func(starlark.Tuple) error {
	return func(args starlark.Tuple) error {
		if len(args) == 0 {
			return nil
		}
		return memory.Check(length(args[0]), itemSize)
	}
}

func zipFits(args starlark.Tuple) error {
	shortest := uint64(math.MaxUint64)
	for _, arg := range args {
		shortest = min(shortest, length(arg))
	}
	return memory.Check(shortest, uint64(len(args))*2*bounded.ValueSize)
}

// length is 0 for a value that does not know its own, but for the views of a string or bytes, which are counted.
func length(value starlark.Value) (n uint64) {
	switch value.Type() {
	case "string.codepoints", "bytes.elems":
		for range starlark.Elements(value.(starlark.Iterable)) {
			n++
		}
		return n
	}
	return uint64(max(starlark.Len(value), 0))
}
