package maplib

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/stacks"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// A stack that waited for an unwind table has a key of its own in the kernel. Where probes
// only add to a map, the script sees the entries of one stack as one, with their sum.

// summedEntry is what the kernel holds under several keys.
type summedEntry struct {
	keys [][]byte
	sum  []byte
}

func (v *mapValue) sumsStacks() bool {
	if !v.m.OnlyAddedTo() || !stacks.In(v.m.Key()) {
		return false
	}
	value, isInt := btf.UnderlyingType(v.m.Value()).(*btf.Int)
	return isInt && value.Size == 8
}

// summed reads the whole map, by the keys that stacks have when they do not wait.
func (v *mapValue) summed(ctx context.Context) (map[string]*summedEntry, error) {
	keys, err := tracer.CodecSince(v.state, v.m.Key(), v.madeAt)
	if err != nil {
		return nil, err
	}
	entries := map[string]*summedEntry{}
	return entries, v.m.Each(ctx, func(rawKey, data []byte) error {
		key, err := keys.DecodeKey(rawKey)
		if err != nil {
			return err
		}
		usual, err := entrylist.EncodeKey(keys, key)
		if err != nil {
			return err
		}
		entry := entries[string(usual)]
		if entry == nil {
			entry = new(summedEntry)
			entries[string(usual)] = entry
		}
		entry.keys, entry.sum = append(entry.keys, slices.Clone(rawKey)), addWords(entry.sum, data)
		return nil
	})
}

// each visits the entries that the script sees.
func (v *mapValue) each(ctx context.Context, visit bpfmap.Visitor) error {
	if !v.sumsStacks() {
		return v.m.Each(ctx, visit)
	}
	entries, err := v.summed(ctx)
	for key, entry := range entries {
		if err == nil {
			err = visit([]byte(key), entry.sum)
		}
	}
	return err
}

func (v *mapValue) count(ctx context.Context) (int, error) {
	if !v.sumsStacks() {
		return v.m.Len(ctx)
	}
	entries, err := v.summed(ctx)
	return len(entries), err
}

// kernelKeys lists the keys under which the kernel holds a key, whose own encoding is raw.
func (v *mapValue) kernelKeys(key starlark.Value, raw []byte) ([][]byte, error) {
	if !v.sumsStacks() || !stacks.HasOtherKeys(key) {
		return [][]byte{raw}, nil
	}
	entries, err := v.summed(v.context())
	if entry := entries[string(raw)]; entry != nil {
		return entry.keys, err
	}
	return [][]byte{raw}, err
}

// fetchSum fetches a key's entries, and gives their sum, or nil if there are none.
func (v *mapValue) fetchSum(key starlark.Value, raw []byte, fetch func([]byte) ([]byte, error)) (sum []byte, _ error) {
	keys, err := v.kernelKeys(key, raw)
	if err != nil {
		return nil, err
	}
	for _, each := range keys {
		data, err := fetch(each)
		if err != nil {
			return nil, err
		}
		sum = addWords(sum, data)
	}
	return sum, nil
}

// put writes an entry, in place of all that the key had.
func (v *mapValue) put(key starlark.Value, raw, value []byte) error {
	keys, err := v.kernelKeys(key, raw)
	if err == nil {
		err = v.m.Update(raw, value)
	}
	for _, other := range keys {
		if err == nil && !slices.Equal(other, raw) {
			err = v.m.Delete(other)
		}
	}
	return err
}

// addWords adds values that have a word for each CPU. A nil one is missing.
func addWords(sum, data []byte) []byte {
	if sum == nil {
		return slices.Clone(data)
	}
	for i := 0; i < len(data); i += 8 {
		binary.NativeEndian.PutUint64(sum[i:], binary.NativeEndian.Uint64(sum[i:])+binary.NativeEndian.Uint64(data[i:]))
	}
	return sum
}
