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
	if n, ok := count.(starlark.Int); ok {
		if times, ok := n.Uint64(); ok {
			return memory.Check(times, sizeOf(sequence))
		}
	}
	return nil
}

// CheckAddend refuses the right side of a + that would not fit beside its copy.
// A value that doubles can outrun the watch on memory, as Go cannot interrupt a copy.
func CheckAddend(x starlark.Value) error {
	size := sizeOf(x)
	if size == 0 {
		return nil
	}
	length := uint64(starlark.Len(x))
	return memory.Check(2*length, size/length)
}

// sizeOf is the bytes that a copy of a sequence takes, and 0 for another value.
func sizeOf(x starlark.Value) uint64 {
	switch x.(type) {
	case starlark.String, starlark.Bytes:
		return uint64(starlark.Len(x))
	case *starlark.List, starlark.Tuple:
		return uint64(starlark.Len(x)) * ValueSize
	}
	return 0
}
