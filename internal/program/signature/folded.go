package signature

import (
	"bytes"
	"debug/dwarf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// FoldedWith names the other functions of the source whose code is that of a symbol,
// because a compiler or a linker found them identical. An alias is no other function.
func (f *File) FoldedWith(symbols *elfsym.File, function elfsym.Function) (others []string, err error) {
	defer f.debug.Guard(&err)
	own, _ := f.functionAt(function.Address, function.Name)
	if own == nil {
		return nil, nil
	}
	// DWARF may keep the address for only one of them.
	if own.key() != function.Name {
		for _, e := range f.definitionsAt(symbols, function.Address) {
			if e.key() == function.Name {
				own = e
			}
		}
	}
	return f.foldedWith(symbols, function.Address, own), nil
}

// FoldedInto finds the code of a function whose symbol went when a linker folded it, as gold's do. It is 0 for none.
func (f *File) FoldedInto(name string) (address uint64, err error) {
	defer f.debug.Guard(&err)
	f.search(name)
	for _, e := range f.index.definitions[name] {
		if srcmap.HasCode(e.Entry) {
			start := e.Ranges()[0][0]
			if slices.ContainsFunc(f.describedAt(start), func(other *entry) bool { return other.key() != name }) {
				return start, nil
			}
		}
	}
	return 0, nil
}

func (f *File) describedAt(address uint64) (all []*entry) {
	for _, holder := range f.debug.UnitsAt(address) {
		if u := f.unitOf(holder); !u.isAssembly() { // which describes each alias
			for _, e := range u.functions[address] {
				all = append(all, &entry{e, f})
			}
		}
	}
	return all
}

func (f *File) foldedWith(symbols *elfsym.File, address uint64, own *entry) (others []string) {
	for _, e := range f.definitionsAt(symbols, address) {
		if key := e.key(); !isSameFunction(key, own.key()) && !slices.Contains(others, key) {
			others = append(others, key)
		}
	}
	return others
}

// isSameFunction allows for the variants of a C++ constructor or destructor, whose names differ in the digit of C1 or D1.
func isSameFunction(a, b string) bool {
	for i := 1; i < len(a) && len(a) == len(b) && isMangled(a); i++ {
		if a[i] != b[i] {
			return (a[i-1] == 'C' || a[i-1] == 'D') && a[i] <= '5' && b[i] <= '5' && a[i+1:] == b[i+1:]
		}
	}
	return a == b
}

// definitionsAt returns the functions that DWARF puts at an address, and those that
// have a symbol there and a definition that has lost its code.
func (f *File) definitionsAt(symbols *elfsym.File, address uint64) []*entry {
	all, units := f.describedAt(address), f.debug.UnitsAt(address)
	aliases := symbols.At(address)
	if len(all) == 0 || len(aliases) < 2 {
		return all
	}
	f.indexUnits(units)
	for _, alias := range aliases {
		if slices.ContainsFunc(all, func(e *entry) bool { return isSameFunction(e.key(), alias.Name) }) {
			continue
		}
		if f.linkerErasesFolded() {
			f.search(alias.Name)
		}
		definitions := f.index.definitions[alias.Name]
		if i := slices.IndexFunc(definitions, func(e *entry) bool { return e.lostItsCode(slices.Contains(units, e.Unit)) }); i >= 0 {
			all = append(all, definitions[i])
		}
	}
	return all
}

// lostItsCode reports whether a linker has erased a function's address, or gcc, which folds within a unit, has left it out.
func (e *entry) lostItsCode(sameUnit bool) bool {
	if ranges := e.Ranges(); len(ranges) > 0 {
		return ranges[0][0] == 0 && (sameUnit || e.file.linkerErasesFolded())
	}
	return sameUnit && !e.Has(dwarf.AttrInline) && !e.Has(dwarf.AttrDeclaration)
}

// linkerErasesFolded is true of lld and mold, which sign their output. It spares other files a search for each alias.
func (f *File) linkerErasesFolded() bool {
	if f.linkers == nil {
		f.linkers = []byte{}
		if section := f.debug.File.Section(".comment"); section != nil {
			f.linkers, _ = section.Data()
		}
	}
	return bytes.Contains(f.linkers, []byte("LLD ")) || bytes.Contains(f.linkers, []byte("mold "))
}
