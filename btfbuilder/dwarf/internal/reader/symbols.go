package reader

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// symbols is what the symbol table says about functions and variables,
// and which definitions they stand for. Names are offsets in the draft's strings.
type symbols struct {
	functions []functionSymbol
	// These give the first in functions, from 1.
	byName      map[uint32]int32
	byAddress   map[uint64]int32
	homeless    map[int32][]definition // those with no address, by the first symbol of their name
	oldVersions map[string][]uint64
	// On 64-bit PowerPC a symbol may name a descriptor, not the code.
	descriptors bool

	variables
	kernelIDs
}

// definition is a function with its job.
type definition struct {
	*object
	job *job
}

type functionSymbol struct {
	definition            // of this name and address
	there      definition // of this address, by any name
	address    uint64
	name       uint32 // without a version or a clone's suffix
	namesake   int32  // the next of its name, from 1
	neighbour  int32  // the next at its address
	alias      int32  // the next symbol that its chosen definition is output for
	claim      claim
	clone      cloning
	first      bool // of its name
	local      bool
	sized      bool
	dropResult bool // from the prototype that is output
}

// claim orders the symbols that go by one name.
type claim uint8

const (
	claimOfClone claim = iota
	claimOfStatic
	claimOfOldVersion // name@VERSION
	claimOfGlobal
	claimOfDefaultVersion // name@@VERSION
)

// cloning is what a compiler may have changed in a function, by the suffixes that it gave it.
type cloning uint8

const (
	renamedClone cloning = 1 << iota // nothing
	specialised                      // its parameters
	reduced                          // its parameters, or else its result is gone
	partial                          // its parameters and its result
)

var cloneSuffixes = map[string]cloning{
	"llvm": renamedClone, "lto_priv": renamedClone, "constprop": specialised, "specialized": specialised, "isra": reduced, "part": partial,
}

// cloneOf splits a name such as "f.constprop.0.isra.0". It gives 0 for any other, such as "f.cold".
func cloneOf(symbol []byte) (name []byte, how cloning) {
	name, suffixes, _ := bytes.Cut(symbol, []byte("."))
	for suffix := range bytes.SplitSeq(suffixes, []byte(".")) {
		if known := cloneSuffixes[string(suffix)]; known != 0 {
			how |= known
		} else if len(bytes.Trim(suffix, "0123456789")) > 0 {
			return symbol, 0
		}
	}
	return name, how
}

func (s *symbols) load(in *input, strings *flat.Strings, base *flat.Table, omitted *omissions) error {
	s.functions, s.descriptors = slices.Grow(s.functions[:0], in.file.SymbolCount()/3), false
	s.homeless, s.variables, s.kernelIDs = map[int32][]definition{}, variables{}, kernelIDs{}
	if in.typesOnly {
		return nil
	}
	var ids []idSymbol
	s.oldVersions, _ = in.file.OldVersions() // without them, those of one name are namesakes
	err := in.file.Symbols(func(sym objfile.Symbol) {
		switch {
		case sym.Type == elf.STT_FUNC:
			s.addFunction(sym, strings, in.features.Clones)
		case sym.Section.Name == idSection:
			ids = appendIDSymbol(ids, sym, strings)
		case sym.Type == elf.STT_OBJECT && in.wantsVariablesOf(sym.Section):
			s.addVariable(sym, strings)
		}
	})
	if err != nil {
		return err
	}
	s.byName, s.byAddress = make(map[uint32]int32, len(s.functions)), make(map[uint64]int32, len(s.functions))
	for i := len(s.functions); i > 0; i-- {
		f := &s.functions[i-1]
		f.neighbour, s.byAddress[f.address] = s.byAddress[f.address], int32(i)
		f.namesake, f.first, s.byName[f.name] = s.byName[f.name], true, int32(i)
		if f.namesake != 0 {
			s.functions[f.namesake-1].first = false
		}
	}
	return s.readIDs(in.file, ids, strings, base, omitted)
}

func (s *symbols) addFunction(sym objfile.Symbol, strings *flat.Strings, clones bool) {
	name := sym.Name
	if bytes.HasPrefix(name, []byte("__pfx_")) || bytes.HasPrefix(name, []byte("__cfi_")) && sym.Binding == elf.STB_LOCAL {
		return // the padding before a kernel's function
	}
	f := functionSymbol{address: sym.Address, claim: claimOfGlobal, local: sym.Binding == elf.STB_LOCAL, sized: sym.Size > 0}
	if f.local {
		f.claim = claimOfStatic
	} else if slices.Contains(s.oldVersions[string(name)], sym.Address) {
		f.claim = claimOfOldVersion
	}
	if at := bytes.IndexByte(name, '@'); at > 0 {
		if f.claim = claimOfOldVersion; bytes.HasPrefix(name[at:], []byte("@@")) {
			f.claim = claimOfDefaultVersion
		}
		name = name[:at]
	} else if clones && bytes.IndexByte(name, '.') > 0 {
		if original, how := cloneOf(name); how != 0 {
			name, f.claim, f.clone = original, claimOfClone, how
		}
	}
	f.name = strings.AddBytes(name)
	s.functions, s.descriptors = append(s.functions, f), s.descriptors || sym.Section.Name == ".opd"
}

// maxNamesakes bounds the search among symbols of one name or address.
const maxNamesakes = 4096

// match pairs a job's functions and variables with their symbols.
func (s *symbols) match(j *job, strings *flat.Strings, omitted *omissions) {
	for i := range j.functions {
		fn := definition{&j.functions[i], j}
		if fn.address != 0 && s.place(fn, s.symbolAddress(fn), strings) {
			continue
		}
		switch first := s.byName[fn.name]; {
		case first == 0 && fn.address != 0:
			omitted.add(clonedFunctions, strings.At(fn.name))
		case first == 0 || fn.address != 0:
		case len(s.homeless[first]) < maxNamesakes:
			s.homeless[first] = append(s.homeless[first], fn)
		}
	}
	for i := range j.variables {
		s.placeVariable(&j.variables[i], strings)
	}
}

// symbolAddress is where fn's code is or, if symbols name descriptors, the next one of its name.
func (s *symbols) symbolAddress(fn definition) uint64 {
	if s.descriptors {
		for index, n := s.byName[fn.name], 0; index != 0 && n < maxNamesakes; index, n = s.functions[index-1].namesake, n+1 {
			if sym := &s.functions[index-1]; sym.object == nil {
				return sym.address
			}
		}
	}
	return fn.address
}

// place shows fn to the symbols at its address, and reports whether one of them stands for it.
func (s *symbols) place(fn definition, address uint64, strings *flat.Strings) (placed bool) {
	for index, n := s.byAddress[address], 0; index != 0 && n < maxNamesakes; n++ {
		switch sym := &s.functions[index-1]; {
		case sym.name == fn.name && sym.object == nil:
			sym.definition, placed = fn, true
		// A compiler's own symbol, such as f.localalias, is of use to nobody.
		case sym.there.object == nil && sym.clone == 0 && bytes.IndexByte(strings.At(sym.name), '.') < 0:
			sym.there, placed = fn, true
		}
		index = s.functions[index-1].neighbour
	}
	return placed
}

// definitionOf returns what describes a symbol's code, given the first symbol of its name. If there is
// none of that name at its address, either the compiler merged its code with an identical function's,
// and left a definition with no address, or it is an alias of the function there.
func (s *symbols) definitionOf(sym *functionSymbol, first int32) *object {
	if sym.object != nil || sym.clone != 0 {
		return sym.object
	}
	if fn := s.homelessFor(sym, first); fn != nil || sym.there.object != nil {
		return cmp.Or(fn, sym.there.object)
	}
	if sym.local {
		return nil
	}
	for index, n := s.byAddress[sym.address], 0; index != 0 && n < maxAliases; n++ {
		alias := &s.functions[index-1]
		if fn := s.homelessFor(alias, s.byName[alias.name]); fn != nil {
			return fn
		}
		index = alias.neighbour
	}
	return nil
}

const maxAliases = 16

func (s *symbols) homelessFor(sym *functionSymbol, first int32) *object {
	var hidden *object // a linker makes the symbol of a hidden function local
	for _, fn := range s.homeless[first] {
		switch {
		case sym.there.object != nil && sym.there.job != fn.job:
		case fn.external != sym.local:
			return fn.object
		case fn.external && sym.first && sym.namesake == 0:
			hidden = fn.object
		}
	}
	return hidden
}
