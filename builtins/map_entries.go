package builtins

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/radix"
)

type mapEntry struct{ key, value starlark.Value }

// mapEntries is what one read of a map or an aggregation gave.
type mapEntries []mapEntry

// sorted orders the entries by key, with None first.
func (entries mapEntries) sorted() mapEntries {
	ranks := make([]uint64, len(entries))
	for i, entry := range entries {
		ranks[i] = mapKeyRank(entry.key)
	}
	order := radix.Order(ranks, func(a, b int) int { return compareMapKeys(entries[a].key, entries[b].key) })
	out := make(mapEntries, len(entries))
	for i, index := range order {
		out[i] = entries[index]
	}
	return out
}

// mapKeyRank never orders two keys against compareMapKeys, and is far cheaper.
func mapKeyRank(key starlark.Value) uint64 {
	switch key := key.(type) {
	case starlark.Int:
		const zero = 1 << 62
		if n, fits := key.Int64(); fits && -zero < n && n < zero {
			return uint64(n + zero)
		} else if n, fits := key.Uint64(); fits {
			return 2*zero + n>>2
		} else if key.Sign() > 0 {
			return 3 * zero
		}
	case starlark.String:
		var start [8]byte
		copy(start[:], key)
		return binary.BigEndian.Uint64(start[:])
	case starlark.Tuple:
		if len(key) > 0 {
			return mapKeyRank(key[0])
		}
	}
	return 0
}

func compareMapKeys(a, b starlark.Value) int {
	if a, ok := a.(starlark.Tuple); ok {
		if b, ok := b.(starlark.Tuple); ok {
			return slices.CompareFunc(a, b, compareMapKeys)
		}
	}
	switch {
	case a == starlark.None:
		return -1
	case b == starlark.None:
		return 1
	}
	less, err := starlark.Compare(syntax.LT, a, b)
	if err != nil { // a type with no order
		return strings.Compare(a.String(), b.String())
	}
	if less {
		return -1
	}
	if greater, _ := starlark.Compare(syntax.GT, a, b); greater {
		return 1
	}
	return 0
}

func (entries mapEntries) keyList() []starlark.Value {
	keys := make([]starlark.Value, len(entries))
	for i, entry := range entries {
		keys[i] = entry.key
	}
	return keys
}

func (entries mapEntries) valueList() []starlark.Value {
	values := make([]starlark.Value, len(entries))
	for i, entry := range entries {
		values[i] = entry.value
	}
	return values
}

func (entries mapEntries) tuples() []starlark.Tuple {
	tuples, elements := make([]starlark.Tuple, len(entries)), make(starlark.Tuple, 2*len(entries))
	for i, entry := range entries {
		tuples[i] = append(elements[2*i:2*i:2*i+2], entry.key, entry.value)
	}
	return tuples
}

func (entries mapEntries) itemList() []starlark.Value {
	items, elements := make([]starlark.Value, len(entries)), make(starlark.Tuple, 2*len(entries))
	for i, entry := range entries {
		items[i] = append(elements[2*i:2*i:2*i+2], entry.key, entry.value)
	}
	return items
}

// dict fails rather than let one entry replace another.
func (entries mapEntries) dict() (starlark.Value, error) {
	dict := starlark.NewDict(len(entries))
	for i, entry := range entries {
		if err := dict.SetKey(entry.key, entry.value); err != nil {
			return nil, err
		}
		if dict.Len() == i {
			return nil, fmt.Errorf("two keys read as %s, and differ only in padding or after a NUL; zero the key before filling it, or use .items()", entry.key)
		}
	}
	return dict, nil
}
