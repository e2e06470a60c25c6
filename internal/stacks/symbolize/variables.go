package symbolize

import (
	"debug/elf"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// extent is where a file's segments are in memory. Its offsets count as those of the code do.
type extent struct {
	codeShift  uint64 // from an offset to the linker's address
	start, end uint64 // the linker's addresses
}

func readExtent(binary *objfile.File) (e extent) {
	for _, segment := range binary.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if e.end == 0 {
			e.start = segment.Vaddr
		}
		if e.end = segment.Vaddr + segment.Memsz; segment.Flags&elf.PF_X != 0 && e.codeShift == 0 {
			e.codeShift = segment.Vaddr - segment.Off
		}
	}
	return e
}

func (e extent) holds(offset uint64) bool { return offset+e.codeShift-e.start < e.end-e.start }

// extentOf reads only the headers of a mapping's file.
func (s *Symbolizer) extentOf(pid int, m images.Mapping) extent {
	key := mappingKey{m.File, m.Start, m.Seen, nil}
	e, known := s.extents[key]
	if known {
		return e
	}
	if path, _, ok := m.Locate(pid); ok {
		if binary, err := objfile.Open(path); err == nil {
			e = readExtent(binary)
			binary.Close()
		}
	}
	if len(s.extents) == mostMappings {
		clear(s.extents)
	}
	s.extents[key] = e
	return e
}

// variableAt returns the name of the variable at an offset, or "".
func (f *file) variableAt(offset uint64, path string) string {
	if f.variables == nil && path != "" {
		variables, _ := readVariables(path, f.extent.codeShift)
		f.variables = newTable(variables)
	}
	name, _, _ := f.variables.find(offset)
	return name
}

func readVariables(path string, codeShift uint64) (variables []elfsym.Function, err error) {
	binary, err := objfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	defer objfile.Guard(path, &err)
	exported, _ := binary.DynamicSymbols()
	for _, symbol := range append(binary.SymbolTable(), exported...) {
		if elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT && symbol.Section != elf.SHN_UNDEF && symbol.Section < elf.SHN_LORESERVE {
			variables = append(variables, elfsym.Function{Name: symbol.Name, Offset: symbol.Value - codeShift, Size: symbol.Size})
		}
	}
	return variables, nil
}
