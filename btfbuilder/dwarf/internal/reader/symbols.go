package reader

import (
	"bytes"
	"cmp"
	"debug/elf"
	"math"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// symbols is what the symbol table says about functions and per-CPU variables,
// and which definitions they stand for. Names are offsets in the draft's strings.
type symbols struct {
	functions  []functionSymbol
	byName     map[uint32]int32       // the first in functions, from 1
	byAddress  map[uint64]int32       // a symbol that has its definition
	homeless   map[int32][]definition // those with no address, by the first symbol of their name
	variables  []variableSymbol
	variableAt map[uint64][]int32 // indexes from 1
	kfuncs     map[uint32]uint32  // flags by name
}

// definition is a function with its job.
type definition struct {
	*object
	job *job
}

type functionSymbol struct {
	definition // of this name and address
	address    uint64
	name       uint32
	next       int32 // with the same name, from 1
	alias      int32 // the next symbol that its chosen definition is output for
	first      bool  // of its name
	local      bool
	sized      bool
	// On 64-bit PowerPC a symbol may name a descriptor, not the code.
	descriptor bool
}

type variableSymbol struct {
	name, offset, size uint32
	taken              bool
}

func (s *symbols) load(in *input, strings *flat.Strings) error {
	s.functions, s.variables = slices.Grow(s.functions[:0], in.file.SymbolCount()/2), nil
	s.variableAt, s.homeless = map[uint64][]int32{}, map[int32][]definition{}
	if in.typesOnly {
		return nil
	}
	var ids []idSymbol
	err := in.file.Symbols(func(sym objfile.Symbol) {
		switch {
		case sym.Type == elf.STT_FUNC:
			s.functions = append(s.functions, functionSymbol{
				address: sym.Address, name: strings.AddBytes(sym.Name),
				local: sym.Binding == elf.STB_LOCAL, sized: sym.Size > 0, descriptor: sym.Section.Name == ".opd",
			})
		case sym.Type == elf.STT_OBJECT && sym.Size > 0 && sym.Section.Name == perCPUSection:
			if offset := sym.Address - in.perCPU.start; offset <= math.MaxUint32 && sym.Size <= math.MaxUint32 {
				v := variableSymbol{name: strings.AddBytes(sym.Name), offset: uint32(offset), size: uint32(sym.Size)}
				s.variables = append(s.variables, v)
				s.variableAt[sym.Address] = append(s.variableAt[sym.Address], int32(len(s.variables)))
			}
		case sym.Section.Name == idSection:
			ids = appendIDSymbol(ids, sym, strings)
		}
	})
	if err != nil {
		return err
	}
	s.byName, s.byAddress = make(map[uint32]int32, len(s.functions)), make(map[uint64]int32, len(s.functions))
	for i := len(s.functions); i > 0; i-- {
		f := &s.functions[i-1]
		f.next, f.first, s.byName[f.name] = s.byName[f.name], true, int32(i)
		if f.next != 0 {
			s.functions[f.next-1].first = false
		}
	}
	s.kfuncs, err = findKfuncs(in.file, ids)
	return err
}

// maxNamesakes bounds the search among symbols of one name or address.
const maxNamesakes = 4096

// match pairs a job's functions and variables with their symbols.
func (s *symbols) match(j *job, strings *flat.Strings, omitted *omissions) {
	for i := range j.functions {
		fn := definition{&j.functions[i], j}
		switch first := s.byName[fn.name]; {
		case first == 0 && fn.address != 0:
			omitted.add(clonedFunctions, strings.At(fn.name))
		case first == 0:
		case fn.address != 0:
			s.place(first, fn)
		case len(s.homeless[first]) < maxNamesakes:
			s.homeless[first] = append(s.homeless[first], fn)
		}
	}
	for i := range j.variables {
		v := &j.variables[i]
		// Discarded variables have the address 0, where the section may start too.
		candidates := s.variableAt[v.address]
		for _, index := range candidates[:min(len(candidates), maxNamesakes)] {
			if sym := &s.variables[index-1]; !sym.taken && v.shape != 0 && symbolNames(strings.At(sym.name), strings.At(v.name)) {
				sym.taken, v.symbols = true, index
				break
			}
		}
	}
}

// place gives fn to the symbol of its name that stands for its code, if any.
func (s *symbols) place(index int32, fn definition) {
	for n := 0; index != 0 && n < maxNamesakes; n++ {
		sym := &s.functions[index-1]
		if sym.object == nil && (sym.address == fn.address || sym.descriptor) {
			sym.definition, s.byAddress[sym.address] = fn, index
			return
		}
		index = sym.next
	}
}

// symbolNames allows for static variables, whose symbols are like "name.1" or "function.name".
func symbolNames(symbol, name []byte) bool {
	for part := range bytes.SplitSeq(symbol, []byte(".")) {
		if bytes.Equal(part, name) {
			return true
		}
	}
	return false
}

// choose gives each function name one definition, once every job is matched.
func (s *symbols) choose(strings *flat.Strings, omitted *omissions) {
	for i := range s.functions {
		sym := &s.functions[i]
		if !sym.first {
			continue
		}
		fn := s.amongNamesakes(sym, strings, omitted)
		if fn == nil {
			fn = s.fallback(int32(i+1), strings)
		}
		switch {
		case fn == nil:
			if name := strings.At(sym.name); sym.local && sym.sized && !madeByCompiler(name) {
				omitted.add(undescribedFunctions, name)
			}
		case fn.unfit != 0:
			omitted.add(fn.unfit, strings.At(sym.name))
		default:
			sym.alias, fn.symbols = fn.symbols, int32(i+1)
		}
	}
}

// madeByCompiler recognises clones, cold halves, and the padding before a kernel's functions.
func madeByCompiler(symbol []byte) bool {
	return bytes.IndexByte(symbol, '.') >= 0 || bytes.HasPrefix(symbol, []byte("__pfx_")) || bytes.HasPrefix(symbol, []byte("__cfi_"))
}

// amongNamesakes picks among static functions of one name. The kernel takes
// the name to mean the lowest address, but a probe could meet any of them.
func (s *symbols) amongNamesakes(first *functionSymbol, strings *flat.Strings, omitted *omissions) *object {
	kept := first.object
	for index := first.next; index != 0; index = s.functions[index-1].next {
		fn := s.functions[index-1].object
		if fn == nil || kept == nil {
			kept = cmp.Or(kept, fn)
			continue
		}
		if fn.shape != kept.shape && fn.unfit == 0 && kept.unfit == 0 {
			omitted.add(namesakeFunctions, strings.At(fn.name))
		}
		if fn.unfit == movedParameters || fn.address < kept.address && kept.unfit != movedParameters {
			kept = fn
		}
	}
	return kept
}

// fallback finds the definition of a symbol that has none of its name at its
// address. Either the compiler merged its code with an identical function's,
// and left a definition with no address, or it is an alias of the function there.
func (s *symbols) fallback(index int32, strings *flat.Strings) *object {
	sym := &s.functions[index-1]
	var there definition
	if other := s.byAddress[sym.address]; other != 0 {
		there = s.functions[other-1].definition
	}
	for _, fn := range s.homeless[index] {
		if fn.external != sym.local && (there.object == nil || there.job == fn.job) {
			return fn.object
		}
	}
	if bytes.IndexByte(strings.At(sym.name), '.') >= 0 {
		return nil // a compiler's own alias, such as f.localalias, is of use to nobody
	}
	return there.object
}

func (m *merger) emitFunction(j *job, fn *object) {
	for index := fn.symbols; index != 0; index = m.symbols.functions[index-1].alias {
		name := m.symbols.functions[index-1].name
		// A kernel's functions are all "static" in BTF: "global" means more to the verifier.
		id := m.emitTagged(j, fn, name, flat.Info(flat.Func, 0), m.typeID[fn.shape])
		if flags, ok := m.symbols.kfuncs[name]; ok {
			m.emitTag(id, m.draft.Strings.Add("bpf_kfunc"), -1)
			if flags&kfuncFastCall != 0 {
				m.emitTag(id, m.draft.Strings.Add("bpf_fastcall"), -1)
			}
		}
	}
}

// placed is a variable's entry in its data section.
type placed struct{ id, offset, size uint32 }

func (m *merger) emitVariable(j *job, v *object, section []placed) []placed {
	if v.symbols == 0 {
		return section
	}
	var linkage uint32
	if v.external {
		linkage = 1
	}
	sym := &m.symbols.variables[v.symbols-1]
	id := m.emitTagged(j, v, sym.name, flat.Info(flat.Var, 0), m.typeID[v.shape], linkage)
	return append(section, placed{id, sym.offset, sym.size})
}

// emitTagged adds an object's record and its tags, and returns its ID.
func (m *merger) emitTagged(j *job, o *object, record ...uint32) uint32 {
	m.draft.Types.Add(record...)
	id := uint32(m.draft.Types.Len())
	if o.tags != 0 {
		for _, t := range j.tags[o.tags-1] {
			m.emitTag(id, t.value, t.index)
		}
	}
	return id
}

func (m *merger) emitTag(target, value uint32, index int) {
	m.draft.Types.Add(value, flat.Info(flat.DeclTag, 0), target, uint32(index))
}

func (m *merger) emitSection(variables []placed) {
	slices.SortStableFunc(variables, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	variables = slices.CompactFunc(variables, func(a, b placed) bool { return a.offset == b.offset })
	for part := range slices.Chunk(variables, flat.MaxItems) {
		types := &m.draft.Types
		types.Words = append(types.Words, m.draft.Strings.Add(perCPUSection), flat.Info(flat.Datasec, len(part)), uint32(m.in.perCPU.size))
		for _, v := range part {
			types.Words = append(types.Words, v.id, v.offset, v.size)
		}
		types.End()
	}
}
