package maplib

import (
	"context"
	"slices"
	"sync"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/radix"
)

// mapSnapshot is one read of a map, sorted by key but not yet decoded. Bytes
// cost the garbage collector nothing while a large read grows, and values that
// are then made in order lie in order in memory.
type mapSnapshot struct {
	order []int

	chunks          [][]byte // of snapshotChunk entries each, so that growing copies nothing
	keySize, stride int
	// keys is empty for ints, which are cheaper to decode again than to keep.
	keys                   []starlark.Value
	decodeKey, decodeValue func([]byte) (starlark.Value, error)
}

const snapshotChunk, snapshotBlockBytes = 256, 256 << 10

// snapshot reads every entry. With a nil decode the values are None.
func (v *mapValue) snapshot(ctx context.Context, decode func([]byte) (starlark.Value, error)) (*mapSnapshot, error) {
	if ready, err := v.plan(); !ready {
		return new(mapSnapshot), err
	}
	s := &mapSnapshot{decodeKey: v.keys.DecodeKey, decodeValue: decode}
	var ranks []uint64
	err := v.each(ctx, func(rawKey, data []byte) error {
		key, err := s.decodeKey(rawKey)
		if err != nil {
			return err
		}
		if decode == nil {
			data = nil
		}
		s.store(len(ranks), key, rawKey, data)
		if len(ranks) == cap(ranks) {
			ranks = slices.Grow(ranks, len(ranks))
		}
		ranks = append(ranks, entrylist.Rank(key))
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.order = radix.Order(ranks, func(a, b int) int { return entrylist.CompareKeys(s.key(a), s.key(b)) })
	return s, nil
}

func (s *mapSnapshot) store(index int, key starlark.Value, rawKey, data []byte) {
	if _, cheap := key.(starlark.Int); !cheap || len(s.keys) > 0 {
		for len(s.keys) < index { // an enum's keys may be names or ints
			s.keys = append(s.keys, s.key(len(s.keys)))
		}
		s.keys = append(s.keys, key)
	}
	if index%snapshotChunk == 0 {
		s.keySize, s.stride = len(rawKey), len(rawKey)+len(data)
		s.chunks = append(s.chunks, make([]byte, 0, min(snapshotChunk*s.stride, 1<<20)))
	}
	chunk := &s.chunks[index/snapshotChunk]
	*chunk = append(append(*chunk, rawKey...), data...)
}

func (s *mapSnapshot) raw(index int) []byte {
	return s.chunks[index/snapshotChunk][index%snapshotChunk*s.stride:][:s.stride]
}

func (s *mapSnapshot) key(index int) starlark.Value {
	if index < len(s.keys) {
		return s.keys[index]
	}
	key, _ := s.decodeKey(s.raw(index)[:s.keySize]) // it has been decoded once
	return key
}

// each decodes the entries in order of key. Gathering their bytes misses the
// cache for each, so that runs a block ahead, on another core.
func (s *mapSnapshot) each(visit func(i int, entry entrylist.Entry)) error {
	if len(s.order) == 0 {
		return nil
	}
	var ahead sync.WaitGroup
	defer ahead.Wait()
	blocks := slices.Collect(slices.Chunk(s.order, max(1, snapshotBlockBytes/s.stride)))
	current, following, done := s.gather(nil, blocks[0]), []byte(nil), 0
	for n, indexes := range blocks {
		if n+1 < len(blocks) {
			ahead.Go(func() { following = s.gather(following[:0], blocks[n+1]) })
		}
		for i, index := range indexes {
			entry, err := s.decode(index, current[i*s.stride:][:s.stride])
			if err != nil {
				return err
			}
			visit(done+i, entry)
		}
		ahead.Wait()
		current, following, done = following, current, done+len(indexes)
	}
	return nil
}

func (s *mapSnapshot) gather(block []byte, indexes []int) []byte {
	block = slices.Grow(block, len(indexes)*s.stride)
	for _, index := range indexes {
		block = append(block, s.raw(index)...)
	}
	return block
}

func (s *mapSnapshot) decode(index int, raw []byte) (entry entrylist.Entry, err error) {
	if entry.Value = starlark.None; index < len(s.keys) {
		entry.Key = s.keys[index]
	} else {
		entry.Key, err = s.decodeKey(raw[:s.keySize])
	}
	if err == nil && s.decodeValue != nil {
		entry.Value, err = s.decodeValue(raw[s.keySize:])
	}
	return entry, err
}

func (s *mapSnapshot) entries() (entrylist.List, error) {
	entries := make(entrylist.List, len(s.order))
	if err := s.each(func(i int, entry entrylist.Entry) { entries[i] = entry }); err != nil {
		return nil, err
	}
	return entries, nil
}

func (s *mapSnapshot) items() (starlark.Value, error) {
	items, elements := make([]starlark.Value, len(s.order)), make(starlark.Tuple, 2*len(s.order))
	err := s.each(func(i int, entry entrylist.Entry) { items[i] = append(elements[2*i:2*i:2*i+2], entry.Key, entry.Value) })
	return starlark.NewList(items), err
}
