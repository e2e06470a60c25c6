package reader

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A kernel lists its kfuncs in sets in this section. A set is a count and its
// flags, then an ID and flags for each function. Symbols say which is which.
const (
	idSection     = ".BTF_ids"
	setOfKfuncs   = 1 << 0
	kfuncFastCall = 1 << 12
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

// findKfuncs returns the flags of each kfunc, by name.
func findKfuncs(f *objfile.File, ids []idSymbol) (map[uint32]uint32, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	data, err := f.Contents(idSection)
	if data == nil {
		return nil, err
	}
	start, _, _ := f.Extent(idSection)
	slices.SortStableFunc(ids, func(a, b idSymbol) int { return cmp.Compare(a.address, b.address) })
	kfuncs := map[uint32]uint32{}
	var setEnd uint64
	for _, id := range ids {
		if id.function != 0 && id.address >= setEnd {
			continue
		}
		offset := id.address - start
		if offset > uint64(len(data)) || uint64(len(data))-offset < 8 {
			return nil, objfile.Damaged(idSection, offset, "a symbol lies past the end of the section")
		}
		flags := f.ByteOrder.Uint32(data[offset+4:])
		if id.function != 0 {
			kfuncs[id.function] |= flags
		} else if setEnd = 0; flags&setOfKfuncs != 0 {
			setEnd = id.address + id.size
		}
	}
	return kfuncs, nil
}
