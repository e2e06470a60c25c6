// Package bounded has Starlark's operators and methods fail where they would
// exhaust the memory or the stack, which Go does not survive.
package bounded

import (
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/script/memory"
)

// ValueSize is the bytes of one element of a list or tuple.
const ValueSize = 16

// Binary is starlark.Binary, with a check before a repeat or a format.
func Binary(op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	var err error
	if op == syntax.STAR {
		err = checkRepeat(x, y)
	} else if format, ok := x.(starlark.String); ok && op == syntax.PERCENT {
		err = checkInterpolation(string(format), y)
	}
	if err != nil {
		return nil, err
	}
	return starlark.Binary(op, x, y)
}

func checkRepeat(sequence, count starlark.Value) error {
	if _, swapped := sequence.(starlark.Int); swapped {
		sequence, count = count, sequence
	}
	itemSize := 1
	switch sequence.(type) {
	case starlark.String, starlark.Bytes:
	case *starlark.List, starlark.Tuple:
		itemSize = ValueSize
	default:
		return nil
	}
	if n, ok := count.(starlark.Int); ok {
		if times, ok := n.Uint64(); ok {
			return memory.Check(times, uint64(starlark.Len(sequence)*itemSize))
		}
	}
	return nil
}
