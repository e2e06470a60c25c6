package reader

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A kernel lists its kfuncs in sets in this section. A set is a count and its
// flags, then an ID and flags for each function. Symbols say which is which,
// until resolve_btfids fills in the IDs and sorts the set by them.
const (
	idSection     = ".BTF_ids"
	setOfKfuncs   = 1 << 0
	kfuncFastCall = 1 << 12
	// The result, the first argument and the second may point into an arena.
	kfuncArenaResult = 1 << 13
	kfuncArena       = 7 * kfuncArenaResult
)

// idSymbol is a set, or a function's place in one.
type idSymbol struct {
	address, size uint64
	function      uint32 // its name; 0 for a set
}

func appendIDSymbol(ids []idSymbol, sym objfile.Symbol, strings *flat.Strings) []idSymbol {
	if bytes.HasPrefix(sym.Name, []byte("__BTF_ID__set8__")) {
		return append(ids, idSymbol{address: sym.Address, size: sym.Size})
	}
	name, ok := bytes.CutPrefix(sym.Name, []byte("__BTF_ID__func__"))
	if counter := bytes.LastIndex(name, []byte("__")); ok && counter > 0 {
		return append(ids, idSymbol{address: sym.Address, function: strings.AddBytes(name[:counter])})
	}
	return ids
}

// kernelIDs is what that section says of functions, by name.
type kernelIDs struct {
	listed map[uint32]bool   // in any set or list
	kfuncs map[uint32]uint32 // the flags that BTF shows
}

// setEntry has the name that the symbols give to its place.
type setEntry struct{ name, id, flags uint32 }

func (k *kernelIDs) readIDs(f *objfile.File, ids []idSymbol, strings *flat.Strings, base *flat.Table, omitted *omissions) error {
	if len(ids) == 0 {
		return nil
	}
	sets, err := k.readSets(f, ids)
	types := sync.OnceValue(func() *flat.Table { return ownBTF(f, base) })
	for _, set := range sets {
		sorted := slices.ContainsFunc(set, func(e setEntry) bool { return e.id != 0 })
		differ := slices.ContainsFunc(set, func(e setEntry) bool { return e.flags != set[0].flags })
		for _, e := range set {
			if sorted && differ {
				k.kfuncs[e.name] |= 0
				if e.flags == 0 {
					continue
				}
				name := functionName(types(), e.id)
				i := slices.IndexFunc(set, func(e setEntry) bool { return string(strings.At(e.name)) == name })
				if i < 0 {
					omitted.add(unknownKfuncFlags, fmt.Append(nil, "type ", e.id))
					continue
				}
				e.name = set[i].name
			}
			k.kfuncs[e.name] |= e.flags
		}
	}
	return err
}

func (k *kernelIDs) readSets(f *objfile.File, ids []idSymbol) (sets [][]setEntry, err error) {
	data, err := f.Contents(idSection)
	if data == nil {
		return nil, err
	}
	start, _, _ := f.Extent(idSection)
	slices.SortStableFunc(ids, func(a, b idSymbol) int { return cmp.Compare(a.address, b.address) })
	k.listed, k.kfuncs = map[uint32]bool{}, map[uint32]uint32{}
	var setEnd uint64
	for _, id := range ids {
		if k.listed[id.function] = true; id.function != 0 && id.address >= setEnd {
			continue
		}
		offset := id.address - start
		if offset > uint64(len(data)) || uint64(len(data))-offset < 8 {
			return nil, objfile.Damaged(idSection, offset, "a symbol lies past the end of the section")
		}
		flags := f.ByteOrder.Uint32(data[offset+4:])
		if id.function != 0 {
			entry := setEntry{id.function, f.ByteOrder.Uint32(data[offset:]), flags & (kfuncFastCall | kfuncArena)}
			sets[len(sets)-1] = append(sets[len(sets)-1], entry)
		} else if setEnd = 0; flags&setOfKfuncs != 0 {
			setEnd, sets = id.address+id.size, append(sets, nil)
		}
	}
	return sets, nil
}

// ownBTF returns the BTF that a file was built with, or nil if that cannot be read.
func ownBTF(f *objfile.File, base *flat.Table) *flat.Table {
	raw, _ := f.Contents(".BTF")
	if table, err := flat.ParseBase(raw); err == nil {
		return table
	}
	if distilled, _ := f.Contents(".BTF.base"); distilled != nil {
		base, _ = flat.Parse(distilled, nil)
	}
	table, _ := flat.Parse(raw, base)
	return table
}

func functionName(t *flat.Table, id uint32) string {
	if t == nil || id > t.LastID() || t.Record(id).Kind() != flat.Func {
		return ""
	}
	return t.Name(t.Record(id)[0])
}
