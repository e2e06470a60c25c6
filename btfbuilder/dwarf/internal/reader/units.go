package reader

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// maxSpan bounds whatever is addressed by 31 bits: the strings, and the units
// that are read together.
const maxSpan = 1<<31 - 2

// input is one file's DWARF. Workers share it and only read it.
type input struct {
	file        *objfile.File
	info, types *objfile.Section
	abbrev, str []byte
	units       []unitHeader
	infoUnits   int // units before this index are in .debug_info
	bySignature map[uint64]int
	perCPU      struct{ start, size uint64 }
	// repeatsNames says that each unit has its own copy of a name, as ld -r leaves them.
	repeatsNames bool

	// budget is how many more bytes may be read a second time. Damage could
	// otherwise make a small file take quadratic time.
	budget atomic.Int64

	mu       sync.Mutex
	sections map[string]*objfile.Section // those loaded on demand
}

type unitHeader struct {
	section      *objfile.Section
	offset, size uint64
	abbrevKey
	headerSize uint8
	typeOffset uint64 // of a type unit's type
}

func newInput(f *objfile.File) (in *input, err error) {
	defer objfile.Catch(&err)
	if f.UsesSupplement() {
		return nil, errors.New(sharedDWARF)
	}
	if f.Section(".debug_info.dwo") != nil {
		return nil, errors.New(splitDWARF)
	}
	in = &input{file: f, bySignature: map[uint64]int{}, sections: map[string]*objfile.Section{}}
	in.info, in.types = in.section(".debug_info"), in.section(".debug_types")
	in.abbrev, in.str = objfile.Must(in.section(".debug_abbrev").Bytes()), objfile.Must(in.section(".debug_str").Bytes())
	if len(in.str) > maxSpan {
		return nil, fmt.Errorf(".debug_str has %d bytes, and only %d are supported", len(in.str), maxSpan)
	}
	in.perCPU.start, in.perCPU.size, _ = f.Extent(perCPUSection)
	in.budget.Store(1<<24 + 100*int64(in.info.Size+in.types.Size+uint64(len(in.abbrev)+len(in.str))))
	in.listUnits(in.info)
	in.infoUnits = len(in.units)
	in.listUnits(in.types)
	in.repeatsNames = f.Type == elf.ET_REL && in.infoUnits > 2
	return in, nil
}

func (in *input) section(name string) *objfile.Section {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.sections[name] == nil {
		in.sections[name] = objfile.Must(in.file.DWARFSection(name))
	}
	return in.sections[name]
}

// expectedShapes is a guess that saves most growing of tables, for one unit or for thousands.
func (in *input) expectedShapes() int { return int(min(in.info.Size/64, 1<<13+in.info.Size/2048)) }

// spend takes n bytes of work out of the budget.
func (in *input) spend(n int, section string, offset uint64) {
	if in.budget.Add(-int64(n)) < 0 {
		objfile.Fail(objfile.Damaged(section, offset, "the same data is referred to implausibly often"))
	}
}

// maxName is as long as a name in BTF may be.
const maxName = 1 << 16

// cString returns the string that data starts with. A huge one is cut short.
func cString(data []byte) (text []byte, ok bool) {
	if n := bytes.IndexByte(data[:min(len(data), maxName)], 0); n >= 0 {
		return data[:n], true
	}
	return data[:min(len(data), maxName)], len(data) >= maxName
}

// Unit types of DWARF 5.
const (
	unitCompile = 1 + iota
	unitType
	unitPartial
	unitSkeleton
	unitSplitCompile
	unitSplitType
)

func (in *input) listUnits(section *objfile.Section) {
	const longestHeader = 40
	var window objfile.Window
	window.Reset(section)
	for offset := uint64(0); offset < section.Size; {
		data := objfile.Must(window.At(offset, min(longestHeader, section.Size-offset), 256))
		c := objfile.Cursor{Data: data, BigEndian: in.file.BigEndian(), Section: section.Name, Origin: offset}
		h := unitHeader{section: section, offset: offset}
		length, offsetSize := c.InitialLength()
		h.format = format{offsetSize: offsetSize, bigEndian: c.BigEndian}
		if left := section.Size - offset - uint64(c.Pos); length > left {
			objfile.Fail(objfile.Damaged(section.Name, offset, "a unit of %#x bytes is truncated after %#x", length, left))
		}
		h.size = uint64(c.Pos) + length
		offset += h.size
		if length > 0 { // linkers pad with zeros
			c.Data = data[:min(h.size, uint64(len(data)))]
			in.readHeader(&h, &c)
			in.units = append(in.units, h)
		}
	}
}

func (in *input) readHeader(h *unitHeader, c *objfile.Cursor) {
	version, kind := c.Fixed(2), uint64(unitCompile)
	switch {
	case version < 2 || version > 5:
		c.Pos -= 2
		c.Failf("unknown DWARF version %d", version)
	case version == 5:
		kind, h.format.addressSize = c.Fixed(1), uint8(c.Fixed(1))
		h.abbrevKey.offset = c.Fixed(h.format.offsetSize)
	default:
		h.abbrevKey.offset, h.format.addressSize = c.Fixed(h.format.offsetSize), uint8(c.Fixed(1))
		if h.section == in.types {
			kind = unitType
		}
	}
	h.format.version = uint8(version)
	if size := h.format.addressSize; size != 2 && size != 4 && size != 8 {
		c.Failf("addresses cannot have %d bytes", size)
	}
	switch kind {
	case unitCompile, unitPartial:
	case unitType:
		signature := c.Fixed(8)
		if _, known := in.bySignature[signature]; !known {
			in.bySignature[signature] = len(in.units)
		}
		h.typeOffset = c.Fixed(h.format.offsetSize)
	case unitSkeleton, unitSplitCompile, unitSplitType:
		objfile.Fail(errors.New(splitDWARF))
	default:
		c.Failf("unknown unit type %#x", kind)
	}
	h.headerSize = uint8(c.Pos)
}

// locate finds the unit that a reference out of a unit leads to, and the offset in it.
func (in *input) locate(c class, value uint64) (index int, offset uint64, ok bool) {
	if c == classSignature {
		if index, ok = in.bySignature[value]; ok {
			offset = in.units[index].typeOffset
		}
	} else if index = sort.Search(in.infoUnits, func(i int) bool { return in.units[i].offset > value }) - 1; index >= 0 {
		offset, ok = value-in.units[index].offset, true
	}
	return index, offset, ok && offset < in.units[index].size
}
