package entrylist

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/radix"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

type Entry struct{ Key, Value starlark.Value }

// List is what one read of a map or an aggregation gave.
type List []Entry

// Sorted orders the entries by key, with None first.
func (entries List) Sorted() List {
	ranks := make([]uint64, len(entries))
	for i, entry := range entries {
		ranks[i] = Rank(entry.Key)
	}
	order := radix.Order(ranks, func(a, b int) int { return CompareKeys(entries[a].Key, entries[b].Key) })
	out := make(List, len(entries))
	for i, index := range order {
		out[i] = entries[index]
	}
	return out
}

// Rank never orders two keys against compareMapKeys, and is far cheaper.
func Rank(key starlark.Value) uint64 {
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
			return Rank(key[0])
		}
	}
	return 0
}

func CompareKeys(a, b starlark.Value) int {
	if a, ok := a.(starlark.Tuple); ok {
		if b, ok := b.(starlark.Tuple); ok {
			return slices.CompareFunc(a, b, CompareKeys)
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

func (entries List) KeyList() []starlark.Value {
	keys := make([]starlark.Value, len(entries))
	for i, entry := range entries {
		keys[i] = entry.Key
	}
	return keys
}

func (entries List) ValueList() []starlark.Value {
	values := make([]starlark.Value, len(entries))
	for i, entry := range entries {
		values[i] = entry.Value
	}
	return values
}

func (entries List) Tuples() []starlark.Tuple {
	tuples, elements := make([]starlark.Tuple, len(entries)), make(starlark.Tuple, 2*len(entries))
	for i, entry := range entries {
		tuples[i] = append(elements[2*i:2*i:2*i+2], entry.Key, entry.Value)
	}
	return tuples
}

func (entries List) ItemList() []starlark.Value {
	items, elements := make([]starlark.Value, len(entries)), make(starlark.Tuple, 2*len(entries))
	for i, entry := range entries {
		items[i] = append(elements[2*i:2*i:2*i+2], entry.Key, entry.Value)
	}
	return items
}

// Dict fails rather than let one entry replace another.
func (entries List) Dict() (starlark.Value, error) {
	dict := starlark.NewDict(len(entries))
	for i, entry := range entries {
		if err := dict.SetKey(entry.Key, entry.Value); err != nil {
			return nil, err
		}
		if dict.Len() == i {
			return nil, fmt.Errorf("two keys read as %s, and differ only in padding or after a NUL; zero the key before filling it, or use .items()", entry.Key)
		}
	}
	return dict, nil
}

func EncodeKey(keys *codec.Codec, key starlark.Value) ([]byte, error) {
	if keys == nil {
		if key != starlark.None {
			return nil, fmt.Errorf("this kind of map has no keys; use None in place of %s", render.Brief(key))
		}
		return nil, nil
	}
	raw := make([]byte, keys.Size())
	if err := keys.Encode(key, raw); err != nil {
		return nil, fmt.Errorf("bad key: %w", err)
	}
	return raw, nil
}
