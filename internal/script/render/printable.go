package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/memory"
)

const (
	maxDepth  = 10_000
	maxValues = 20_000_000
)

// CheckPrintable refuses values whose String method would overflow the Go stack,
// exhaust the memory or never return. Starlark's own has no bounds and cannot be
// cancelled.
func CheckPrintable(values ...starlark.Value) error {
	size, err := PrintedSize(values...)
	if err != nil {
		return err
	}
	return memory.Check(size, 1)
}

// PrintedSize is about the least number of bytes in the text of values.
func PrintedSize(values ...starlark.Value) (uint64, error) {
	var w walk
	for _, value := range values {
		if err := w.visit(value, 0); err != nil {
			return 0, fmt.Errorf("%w to print", err)
		}
	}
	return w.bytes + w.values, nil
}

// CheckHashable is CheckPrintable for the Hash method.
func CheckHashable(value starlark.Value) error {
	if isFlat(value) {
		return nil
	}
	w := walk{hashing: true}
	if err := w.visit(value, 0); err != nil {
		return fmt.Errorf("%w to be a key", err)
	}
	return nil
}

// isFlat is true of the commonest keys and arguments, which then need no walk.
func isFlat(value starlark.Value) bool {
	if tuple, ok := value.(starlark.Tuple); ok {
		return !slices.ContainsFunc(tuple, mayNest)
	}
	return !mayNest(value)
}

func mayNest(value starlark.Value) bool {
	switch value.(type) {
	case starlark.Int, starlark.String:
		return false
	}
	return true
}

// CheckDepth refuses a value that is too deep for any recursion over it, such as
// that of a message which shows it.
func CheckDepth(value starlark.Value) error {
	if isFlat(value) {
		return nil
	}
	var w walk
	if err := w.visit(value, 0); errors.Is(err, errTooDeep) {
		return fmt.Errorf("%w to use", err)
	}
	return nil
}

var errTooDeep = errors.New("the value is nested more than 10000 deep, too deep")

type walk struct {
	hashing       bool             // which stops at a mutable value
	open          []starlark.Value // the enclosing values that can lead back to themselves
	values, bytes uint64
}

type structure interface{ ToStringDict(starlark.StringDict) }

func (w *walk) visit(value starlark.Value, depth int) error {
	if w.values++; w.values > maxValues {
		return fmt.Errorf("the value has more than %d parts, too many", maxValues)
	}
	switch v := value.(type) {
	case starlark.Int:
		if _, small := v.Int64(); !small {
			w.bytes += uint64(v.BigInt().BitLen() * 3 / 10)
		}
	case starlark.String, starlark.Bytes:
		w.bytes += uint64(starlark.Len(value))
	case starlark.Tuple:
		return visitAll(w, v, depth)
	case *starlark.List, *starlark.Dict, *starlark.Set:
		if !w.hashing && !slices.Contains(w.open, value) {
			w.open = append(w.open, value)
			defer func() { w.open = w.open[:len(w.open)-1] }()
			if list, ok := value.(*starlark.List); ok {
				return visitAll(w, list, depth)
			}
			return visitAll(w, partsOf(value), depth)
		}
	case structure: // which can lead back to itself only through a mutable value
		return visitAll(w, partsOf(value), depth)
	}
	return nil
}

func visitAll[T starlark.Indexable](w *walk, parts T, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	for i := range parts.Len() {
		if err := w.visit(parts.Index(i), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Brief is a value as a message shows it, however large it is.
func Brief(value starlark.Value) string {
	const mostBytes = 2000
	if CheckPrintable(value) != nil {
		return fmt.Sprintf("a %s too large or too deep to print", value.Type())
	}
	text := value.String()
	if len(text) > mostBytes {
		return fmt.Sprintf("%s... (%d more bytes)", strings.ToValidUTF8(text[:mostBytes], ""), len(text)-mostBytes)
	}
	return text
}

func partsOf(container starlark.Value) (parts starlark.Tuple) {
	switch container := container.(type) {
	case *starlark.Dict:
		for key, value := range container.Entries() {
			parts = append(parts, key, value)
		}
	case structure:
		fields := starlark.StringDict{}
		container.ToStringDict(fields)
		for _, value := range fields {
			parts = append(parts, value)
		}
	case starlark.Iterable:
		parts = slices.AppendSeq(make([]starlark.Value, 0, starlark.Len(container)), starlark.Elements(container))
	}
	return parts
}
