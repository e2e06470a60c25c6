package objfile

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
)

// absolute lists, for each machine, the relocations that store a symbol's
// address in 4 and in 8 bytes. The others in DWARF sections give thread-local
// offsets and code lengths, and are left as they are.
var absolute = map[elf.Machine]struct{ four, eight []uint32 }{
	elf.EM_X86_64:    {[]uint32{uint32(elf.R_X86_64_32), uint32(elf.R_X86_64_32S)}, []uint32{uint32(elf.R_X86_64_64)}},
	elf.EM_386:       {[]uint32{uint32(elf.R_386_32)}, nil},
	elf.EM_AARCH64:   {[]uint32{uint32(elf.R_AARCH64_ABS32)}, []uint32{uint32(elf.R_AARCH64_ABS64)}},
	elf.EM_ARM:       {[]uint32{uint32(elf.R_ARM_ABS32)}, nil},
	elf.EM_PPC:       {[]uint32{uint32(elf.R_PPC_ADDR32)}, nil},
	elf.EM_PPC64:     {[]uint32{uint32(elf.R_PPC64_ADDR32)}, []uint32{uint32(elf.R_PPC64_ADDR64)}},
	elf.EM_S390:      {[]uint32{uint32(elf.R_390_32)}, []uint32{uint32(elf.R_390_64)}},
	elf.EM_MIPS:      {[]uint32{uint32(elf.R_MIPS_32)}, []uint32{uint32(elf.R_MIPS_64)}},
	elf.EM_RISCV:     {[]uint32{uint32(elf.R_RISCV_32)}, []uint32{uint32(elf.R_RISCV_64)}},
	elf.EM_LOONGARCH: {[]uint32{uint32(elf.R_LARCH_32)}, []uint32{uint32(elf.R_LARCH_64)}},
	elf.EM_BPF:       {[]uint32{3, 10}, []uint32{1, 2}},
}

// relocationChunk is a multiple of every entry size, and fits in a CPU's cache.
const relocationChunk = 48 << 11

const withAddends = elf.SHT_RELA //nolint:misspell // ELF's name

type relocator struct {
	tables  map[int][]*elf.Section // by the section that they apply to
	symbols []uint64
	width   [512]uint8 // by relocation type
}

func (f *File) newRelocator() (*relocator, error) {
	types, ok := absolute[f.Machine]
	if !ok {
		return nil, fmt.Errorf("the relocations of %s are not supported; link the object first", f.Machine)
	}
	r := &relocator{tables: map[int][]*elf.Section{}}
	for _, t := range types.four {
		r.width[t] = 4
	}
	for _, t := range types.eight {
		r.width[t] = 8
	}
	var total uint64
	for _, s := range f.Sections {
		if s.Type != withAddends && s.Type != elf.SHT_REL {
			continue
		}
		if err := f.checkBounds(s); err != nil {
			return nil, err
		}
		if total += s.FileSize; total > f.size {
			return nil, Damaged(s.Name, 0, "it overlaps other relocations in the file")
		}
		r.tables[int(s.Info)] = append(r.tables[int(s.Info)], s)
	}
	err := f.eachSymbol(f.SectionByType(elf.SHT_SYMTAB), func(s rawSymbol) { r.symbols = append(r.symbols, s.address) })
	return r, err
}

// relocate applies a relocatable object's relocations to one section's data.
func (f *File) relocate(section int, data []byte) (err error) {
	if f.Type != elf.ET_REL {
		return nil
	}
	f.relocating.Lock()
	defer f.relocating.Unlock()
	if f.relocator == nil {
		if f.relocator, err = f.newRelocator(); err != nil {
			return err
		}
	}
	for _, table := range f.relocator.tables[section] {
		source := Section{Name: table.Name, Size: table.FileSize, reader: f.reader, start: table.Offset}
		for offset := uint64(0); offset < source.Size; offset += relocationChunk {
			chunk, err := source.Append(f.opener.take("relocations"), offset, min(relocationChunk, source.Size-offset))
			if err != nil {
				return err
			}
			f.opener.keep("relocations", chunk)
			if left := f.apply(chunk, table.Type == withAddends, data); left > 0 {
				return Damaged(table.Name, offset+uint64(len(chunk)-left), "the relocation is truncated, or its place or symbol is out of range")
			}
		}
	}
	return nil
}

// apply returns how many bytes of entries are left at the first bad one.
func (f *File) apply(entries []byte, addends bool, data []byte) int {
	r, order, word := f.relocator, f.ByteOrder, 4
	if f.Class == elf.ELFCLASS64 {
		word = 8
	}
	size := 2 * word
	if addends {
		size += word
	}
	usual := size == 24 && !f.BigEndian() && f.Machine != elf.EM_MIPS
	for ; len(entries) >= size; entries = entries[size:] {
		if usual {
			if entries = r.applyUsual(entries, data); len(entries) < size {
				break
			}
		}
		place, symbol, kind, addend := f.decodeRelocation(entries, addends)
		if kind >= uint32(len(r.width)) || r.width[kind] == 0 {
			continue
		}
		width := uint64(r.width[kind])
		if int(symbol) >= len(r.symbols) || place > uint64(len(data)) || width > uint64(len(data))-place {
			break
		}
		at, value := data[place:], r.symbols[symbol]+addend
		switch {
		case width == 4 && addends:
			order.PutUint32(at, uint32(value))
		case width == 4:
			order.PutUint32(at, uint32(value)+order.Uint32(at))
		case addends:
			order.PutUint64(at, value)
		default:
			order.PutUint64(at, value+order.Uint64(at))
		}
	}
	return len(entries)
}

// applyUsual applies sound 4-byte relocations in the little-endian 64-bit
// format, up to the first entry that is not one. A kernel's modules have
// twenty million of them.
func (r *relocator) applyUsual(entries, data []byte) []byte {
	le := binary.LittleEndian
	for ; len(entries) >= 24 && len(data) >= 4; entries = entries[24:] {
		place, kind, symbol := le.Uint64(entries), le.Uint32(entries[8:]), le.Uint32(entries[12:])
		if kind >= uint32(len(r.width)) || r.width[kind] != 4 || int(symbol) >= len(r.symbols) || place > uint64(len(data)-4) {
			break
		}
		le.PutUint32(data[place:], uint32(r.symbols[symbol])+le.Uint32(entries[16:]))
	}
	return entries
}

// A Relocation is an entry of a section that has addends. Symbol counts from 1.
type Relocation struct {
	Place, Addend uint64
	Symbol, Kind  uint32
}

// Relocations decodes such a section, whose entries are smaller in a 32-bit file such as x32's.
func (f *File) Relocations(entries []byte) iter.Seq[Relocation] {
	size := 3 * f.PointerSize()
	return func(yield func(Relocation) bool) {
		for rest := entries; len(rest) >= size; rest = rest[size:] {
			var r Relocation
			if r.Place, r.Symbol, r.Kind, r.Addend = f.decodeRelocation(rest, true); !yield(r) {
				return
			}
		}
	}
}

func (f *File) decodeRelocation(entry []byte, addends bool) (place uint64, symbol, kind uint32, addend uint64) {
	order := f.ByteOrder
	if f.Class == elf.ELFCLASS32 {
		if addends {
			addend = uint64(int32(order.Uint32(entry[8:])))
		}
		info := order.Uint32(entry[4:])
		return uint64(order.Uint32(entry)), elf.R_SYM32(info), elf.R_TYPE32(info), addend
	}
	if addends {
		addend = order.Uint64(entry[16:])
	}
	if f.Machine == elf.EM_MIPS { // which packs three types after the symbol
		return order.Uint64(entry), order.Uint32(entry[8:]), uint32(entry[15]), addend
	}
	info := order.Uint64(entry[8:])
	return order.Uint64(entry), elf.R_SYM64(info), elf.R_TYPE64(info), addend
}
