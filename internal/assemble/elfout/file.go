package elfout

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"
)

// The kinds of relocation: R_BPF_64_64, R_BPF_64_ABS64 and R_BPF_64_32.
const (
	relocateWideLoad = 1
	relocateWord     = 2
	relocateCall     = 10
)

// file is a relocatable ELF file.
type file struct {
	sections []*section
	symbols  []*symbol
}

type section struct {
	name        string
	flags       elf.SectionFlag
	data        []byte
	symbol      *symbol // that stands for its start
	relocations []relocation
}

type symbol struct {
	name         string
	info         uint8
	section      *section // nil if it is not defined here
	offset, size int
}

type relocation struct {
	offset int
	kind   uint32
	target *symbol
}

func (f *file) find(name string) *section {
	if i := slices.IndexFunc(f.sections, func(s *section) bool { return s.name == name }); i >= 0 {
		return f.sections[i]
	}
	return nil
}

// section finds or adds one.
func (f *file) section(name string, flags elf.SectionFlag) *section {
	s := f.find(name)
	if s == nil {
		s = &section{name: name, flags: flags}
		f.sections = append(f.sections, s)
		if name == ".text" || strings.Contains(name, "data.") && name[0] == '.' {
			s.symbol = f.symbol(symbol{info: elf.ST_INFO(elf.STB_LOCAL, elf.STT_SECTION), section: s})
		}
	}
	return s
}

func (f *file) symbol(s symbol) *symbol {
	f.symbols = append(f.symbols, &s)
	return &s
}

// stringTable starts with a NUL, and holds each further string once.
type stringTable struct {
	data    []byte
	offsets map[string]uint32
}

func (t *stringTable) offset(text string) uint32 {
	if t.offsets == nil {
		t.offsets = map[string]uint32{"": 0}
	}
	if _, ok := t.offsets[text]; !ok {
		t.offsets[text] = uint32(len(t.data))
		t.data = append(append(t.data, strings.ReplaceAll(text, "\x00", " ")...), 0)
	}
	return t.offsets[text]
}

func appendStruct(out []byte, value any) []byte {
	out, _ = binary.Append(out, order, value) // which fails only for a type of no fixed size
	return out
}

func (f *file) bytes() []byte {
	names := &stringTable{data: []byte{0}}
	out, headers := make([]byte, binary.Size(elf.Header64{})), make([]elf.Section64, 1)
	align := func() { out = append(out, make([]byte, -len(out)&(wordSize-1))...) }
	add := func(header elf.Section64, data []byte) {
		align()
		header.Off, header.Size, header.Addralign = uint64(len(out)), uint64(len(data)), wordSize
		out, headers = append(out, data...), append(headers, header)
	}
	for _, s := range f.sections {
		add(elf.Section64{Name: names.offset(s.name), Type: uint32(elf.SHT_PROGBITS), Flags: uint64(s.flags)}, s.data)
	}
	indexOf := func(s *section) int { return slices.Index(f.sections, s) + 1 }

	// Local symbols come first.
	slices.SortStableFunc(f.symbols, func(a, b *symbol) int { return cmp.Compare(elf.ST_BIND(a.info), elf.ST_BIND(b.info)) })
	table, numbers, locals := appendStruct(nil, elf.Sym64{}), map[*symbol]uint32{}, uint32(1)
	for i, s := range f.symbols {
		table = appendStruct(table, elf.Sym64{Name: names.offset(s.name), Info: s.info, Shndx: uint16(indexOf(s.section)), Value: uint64(s.offset), Size: uint64(s.size)})
		if numbers[s] = uint32(i + 1); elf.ST_BIND(s.info) == elf.STB_LOCAL {
			locals++
		}
	}
	symbolsAt := len(headers)
	add(elf.Section64{Name: names.offset(".symtab"), Type: uint32(elf.SHT_SYMTAB), Info: locals, Entsize: elf.Sym64Size}, table)
	for _, s := range f.sections {
		var entries []byte
		for _, r := range s.relocations {
			entries = appendStruct(entries, elf.Rel64{Off: uint64(r.offset), Info: elf.R_INFO(numbers[r.target], r.kind)})
		}
		if entries != nil {
			add(elf.Section64{
				Name: names.offset(".rel" + s.name), Type: uint32(elf.SHT_REL), Flags: uint64(elf.SHF_INFO_LINK),
				Link: uint32(symbolsAt), Info: uint32(indexOf(s)), Entsize: uint64(binary.Size(elf.Rel64{})),
			}, entries)
		}
	}
	namesAt, ownName := len(headers), names.offset(".strtab")
	add(elf.Section64{Name: ownName, Type: uint32(elf.SHT_STRTAB)}, names.data)
	headers[symbolsAt].Link = uint32(namesAt)
	align()

	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(elf.EM_BPF), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(binary.Size(elf.Header64{})), Shentsize: uint16(binary.Size(elf.Section64{})),
		Shoff: uint64(len(out)), Shnum: uint16(len(headers)), Shstrndx: uint16(namesAt),
	}
	copy(header.Ident[:], elf.ELFMAG)
	header.Ident[elf.EI_CLASS], header.Ident[elf.EI_DATA], header.Ident[elf.EI_VERSION] = byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)
	if cpu.IsBigEndian {
		header.Ident[elf.EI_DATA] = byte(elf.ELFDATA2MSB)
	}
	copy(out, appendStruct(nil, header))
	return appendStruct(out, headers)
}
