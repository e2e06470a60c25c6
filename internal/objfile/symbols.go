package objfile

import (
	"bytes"
	"debug/elf"
	"slices"
)

// maxSymbolName keeps the work on overlapping names linear in the file's size.
const maxSymbolName = 1 << 16

// Symbol is a defined symbol.
type Symbol struct {
	Name           []byte // valid only during the call that it is passed to
	Address, Size  uint64
	Type           elf.SymType
	Binding        elf.SymBind
	Section        *elf.Section
	SectionAddress uint64
}

type rawSymbol struct {
	name, section uint32
	address, size uint64
	info          byte
}

// Symbols calls visit for each named symbol that a section defines. It takes
// them from the full table if there is one, and else from the dynamic one.
func (f *File) Symbols(visit func(Symbol)) error {
	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		for file := f; file != nil; file = file.stripped {
			if table := file.SectionByType(kind); table != nil {
				return file.namedSymbols(table, visit)
			}
		}
	}
	return nil
}

// SymbolTable returns the whole of the file's full symbol table. A stripped file's comes from
// its installed debug file, from its .gnu_debugdata section or from debuginfod, in that order.
// It is empty if all that is left are the dynamic symbols.
// Unlike Symbols it uses debug/elf, so the caller defers Guard.
func (f *File) SymbolTable() []elf.Symbol {
	if symbols, _ := f.File.Symbols(); len(symbols) > 0 {
		return symbols
	}
	s := search{from: f, wanted: "symbols", has: func(d *File) bool { return d.SectionByType(elf.SHT_SYMTAB) != nil }}
	if !s.installedDebugFile() {
		if s.found = Must(f.miniDebugFile()); s.found == nil && !s.download(f.BuildID()) {
			return nil
		}
	}
	defer s.found.Close()
	symbols, _ := s.found.File.Symbols()
	return symbols
}

// OldVersions returns, by name, the addresses that only programs linked with an earlier version
// of a library reach. GNU ld shows versions in the symbols' names too; other linkers do not.
func (f *File) OldVersions() (old map[string][]uint64, err error) {
	defer Guard("the dynamic symbols", &err)
	if f.stripped != nil {
		f = f.stripped
	}
	if f.SectionByType(elf.SHT_GNU_VERDEF) == nil {
		return nil, nil
	}
	symbols, err := f.DynamicSymbols()
	old = map[string][]uint64{}
	for _, s := range symbols {
		if s.HasVersion && s.VersionIndex.IsHidden() {
			old[s.Name] = append(old[s.Name], s.Value)
		}
	}
	for _, s := range symbols {
		if addresses := old[s.Name]; addresses != nil && !s.VersionIndex.IsHidden() {
			old[s.Name] = slices.DeleteFunc(addresses, func(a uint64) bool { return a == s.Value })
		}
	}
	return old, err
}

// SymbolCount is about how many symbols there are, for sizing tables.
func (f *File) SymbolCount() int {
	if table := f.SectionByType(elf.SHT_SYMTAB); table != nil {
		return int(min(table.FileSize, f.size) / elf.Sym64Size)
	}
	return 0
}

func (f *File) namedSymbols(table *elf.Section, visit func(Symbol)) error {
	if int(table.Link) >= len(f.Sections) {
		return Damaged(table.Name, 0, "its string section, %d, does not exist", table.Link)
	}
	names, err := f.stored(f.Sections[table.Link], nil)
	if err != nil {
		return err
	}
	var bad error
	budget := 1<<20 + 64*len(names) // names may overlap, but not so as to fill memory
	err = f.eachSymbol(table, func(s rawSymbol) {
		if s.section == 0 || s.name == 0 || bad != nil {
			return
		}
		name := names[min(int(s.name), len(names)):]
		end := bytes.IndexByte(name[:min(len(name), maxSymbolName)], 0)
		if end < 0 {
			bad = Damaged(f.Sections[table.Link].Name, uint64(s.name), "a symbol's name is out of range or has no end")
			return
		}
		if budget -= max(end-256, 0); budget < 0 {
			bad = Damaged(f.Sections[table.Link].Name, uint64(s.name), "the same name is referred to implausibly often")
			return
		}
		if f.Machine == elf.EM_ARM && elf.ST_TYPE(s.info) == elf.STT_FUNC {
			s.address &^= 1 // which only marks Thumb code
		}
		visit(Symbol{name[:end], s.address, s.size, elf.ST_TYPE(s.info), elf.ST_BIND(s.info), f.Sections[s.section], f.addresses[s.section]})
	})
	if err != nil {
		return err
	}
	return bad
}

// eachSymbol visits every entry of table. The section is 0 unless it is a real one.
func (f *File) eachSymbol(table *elf.Section, visit func(rawSymbol)) error {
	if table == nil {
		return nil
	}
	if err := f.checkBounds(table); err != nil {
		return err
	}
	var wideSections []byte
	if s := f.SectionByType(elf.SHT_SYMTAB_SHNDX); s != nil {
		var err error
		if wideSections, err = f.stored(s, nil); err != nil {
			return err
		}
	}
	order, size := f.ByteOrder, uint64(elf.Sym64Size)
	if f.Class == elf.ELFCLASS32 {
		size = elf.Sym32Size
	}
	window := Window{Section: &Section{Name: table.Name, Size: table.FileSize, reader: f.reader, start: table.Offset}}
	for i := uint64(0); i*size < table.FileSize; i++ {
		b, err := window.At(i*size, size, 32<<10)
		if err != nil {
			return err
		}
		s := rawSymbol{name: order.Uint32(b)}
		if f.Class == elf.ELFCLASS32 {
			s.address, s.size, s.info, s.section = uint64(order.Uint32(b[4:])), uint64(order.Uint32(b[8:])), b[12], uint32(order.Uint16(b[14:]))
		} else {
			s.info, s.section, s.address, s.size = b[4], uint32(order.Uint16(b[6:])), order.Uint64(b[8:]), order.Uint64(b[16:])
		}
		if s.section == uint32(elf.SHN_XINDEX) && 4*i+4 <= uint64(len(wideSections)) {
			s.section = order.Uint32(wideSections[4*i:])
		} else if s.section >= uint32(elf.SHN_LORESERVE) {
			s.section = 0
		}
		if int(s.section) >= len(f.Sections) {
			return Damaged(table.Name, i*size, "the symbol's section, %d, does not exist", s.section)
		}
		if f.Type == elf.ET_REL && s.section != 0 {
			s.address += f.addresses[s.section]
		}
		visit(s)
	}
	return nil
}
