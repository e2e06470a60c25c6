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

const perCPUSection = ".data..percpu"

func (in *input) wantsVariablesOf(s *elf.Section) bool {
	if in.features.GlobalVariables {
		return s.Flags&elf.SHF_ALLOC != 0
	}
	return !in.features.NoVariables && s.Name == perCPUSection
}

// variable notes a variable if it has a fixed address in the sections that are wanted.
func (w *worker) variable(e *entry) {
	if e.class[slotValue] != classBlock || len(e.bytes(slotValue)) < 2 {
		return
	}
	var address uint64
	c := e.expression(slotValue)
	switch c.Fixed(1) {
	case opAddr:
		address = c.Fixed(e.unit.format.addressSize)
	case opAddrx, opGNUAddrIndex:
		address = w.indexedAddress(e.unit, c.ULEB())
	default:
		return
	}
	if c.Pos != len(c.Data) || address-w.in.variables.start >= w.in.variables.size {
		return
	}
	id := w.identify(e)
	if id.kind == 0 {
		return
	}
	var tags []annotation
	w.eachChild(e, func() bool { return false }, func(child *entry, _ int) {
		if child.tag != tagLLVMAnnotation {
			return
		}
		if t, ok := w.annotation(child, -1); ok && t.kind == flat.DeclTag {
			tags = append(tags, t)
		}
	})
	name := cmp.Or(id.linkageName, id.name)
	w.job.variables = append(w.job.variables, object{address: address, name: name, shape: id.kind, external: id.external, tags: w.keepTags(tags)})
}

// variables holds the symbols of those sections.
type variables struct {
	variableSymbols []variableSymbol
	variableAt      map[uint64][]int32 // indexes from 1
}

type variableSymbol struct {
	section            *elf.Section
	name, offset, size uint32
	taken              bool
}

func (s *variables) addVariable(sym objfile.Symbol, strings *flat.Strings) {
	offset := sym.Address - sym.SectionAddress
	if sym.Size == 0 || sym.Section.Size > math.MaxUint32 || offset > sym.Section.Size || sym.Size > sym.Section.Size-offset {
		return
	}
	if s.variableAt == nil {
		s.variableAt = map[uint64][]int32{}
	}
	name, _, _ := bytes.Cut(sym.Name, []byte("@"))
	s.variableSymbols = append(s.variableSymbols, variableSymbol{section: sym.Section, name: strings.AddBytes(name), offset: uint32(offset), size: uint32(sym.Size)})
	s.variableAt[sym.Address] = append(s.variableAt[sym.Address], int32(len(s.variableSymbols)))
}

// placeVariable goes by name too, as discarded variables have the address 0, where a section may start.
func (s *variables) placeVariable(v *object, strings *flat.Strings) {
	candidates := s.variableAt[v.address]
	for _, index := range candidates[:min(len(candidates), maxNamesakes)] {
		if sym := &s.variableSymbols[index-1]; !sym.taken && v.shape != 0 && symbolNames(strings.At(sym.name), strings.At(v.name)) {
			sym.taken, v.symbols = true, index
			return
		}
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

// placed is a variable's entry in its data section.
type placed struct {
	*variableSymbol
	id uint32
}

func (m *merger) emitVariable(j *job, v *object, all []placed) []placed {
	if v.symbols == 0 {
		return all
	}
	var linkage uint32
	if v.external {
		linkage = 1
	}
	sym := &m.symbols.variableSymbols[v.symbols-1]
	return append(all, placed{sym, m.emitTagged(j, v, sym.name, flat.Info(flat.Var, 0), m.typeID[v.shape], linkage)})
}

func (m *merger) emitSections(all []placed) {
	var sections []*elf.Section
	bySection := map[*elf.Section][]placed{}
	for _, v := range all {
		if bySection[v.section] == nil {
			sections = append(sections, v.section)
		}
		bySection[v.section] = append(bySection[v.section], v)
	}
	for _, section := range sections {
		slices.SortStableFunc(bySection[section], func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
		var entries []uint32
		var end uint32
		for _, v := range bySection[section] {
			if v.offset >= end { // the kernel refuses entries that overlap
				entries, end = append(entries, v.id, v.offset, v.size), v.offset+v.size
			}
		}
		for part := range slices.Chunk(entries, 3*flat.MaxItems) {
			head := []uint32{m.draft.Strings.Add(section.Name), flat.Info(flat.Datasec, len(part)/3), uint32(section.Size)}
			m.draft.Types.Add(append(head, part...)...)
		}
	}
}
