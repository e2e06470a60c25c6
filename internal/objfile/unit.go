package objfile

import (
	"debug/dwarf"
	"encoding/binary"
	"slices"
)

// Unit is what one run of a compiler made, or a set of entries that such units refer to.
type Unit struct {
	// Info is the section that holds it, Size bytes at Offset.
	Info                                         *Section
	Offset, Size, AbbrevOffset                   uint64
	HeaderSize, Version, OffsetSize, AddressSize uint8
	// Index is its place in AllUnits.
	Index int

	kind           uint8
	id             uint64 // a type's signature, or what pairs a skeleton with its split unit
	dwarf          *DWARF
	part           *part
	space          *space
	skeleton, full *Unit

	// These are read on first use.
	data    []byte
	abbrevs *abbrevTable
	bases   *Bases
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

// Shared reports whether the unit is in the file that dwz shares among programs.
func (u *Unit) Shared() bool { return u.part.shared }

// Split reports whether the unit is in a .dwo or .dwp file.
func (u *Unit) Split() bool { return u.part.split }

func (u *Unit) isType() bool { return u.kind == unitType || u.kind == unitSplitType }

func (u *Unit) isPartial() bool { return u.Version < 5 && u.Root().Tag == dwarf.TagPartialUnit }

func (d *DWARF) listUnits(p *part) []*Unit {
	const longestHeader = 40
	units := []*Unit{}
	for _, kind := range []SectionKind{DebugInfo, DebugTypes} {
		section := p.section(kind)
		s := &space{start: Ref(len(d.spaces)+1) << offsetBits}
		if d.spaces = append(d.spaces, s); kind == DebugInfo {
			p.info = s
		}
		window := Window{Section: section}
		for offset := uint64(0); offset < section.Size; {
			data := Must(window.At(offset, min(longestHeader, section.Size-offset), 256))
			c := Cursor{Data: data, BigEndian: d.File.BigEndian(), Section: section.Name, Origin: offset}
			length, offsetSize := c.InitialLength()
			if left := section.Size - offset - uint64(c.Pos); length > left {
				Fail(Damaged(section.Name, offset, "a unit of %#x bytes is truncated after %#x", length, left))
			}
			size := uint64(c.Pos) + length
			if length > 0 { // linkers pad with zeros
				u := &Unit{Info: section, Offset: offset, Size: size, OffsetSize: offsetSize, dwarf: d, part: p, space: s}
				c.Data = data[:min(size, uint64(len(data)))]
				u.readHeader(&c, kind)
				s.units = append(s.units, u)
			}
			offset += size
		}
		units = append(units, s.units...)
	}
	p.units = units
	return units
}

func (u *Unit) readHeader(c *Cursor, section SectionKind) {
	version := c.Fixed(2)
	switch u.kind = unitCompile; {
	case version < 2 || version > 5:
		c.Pos -= 2
		c.Failf("unknown DWARF version %d", version)
	case version == 5:
		u.kind, u.AddressSize, u.AbbrevOffset = uint8(c.Fixed(1)), uint8(c.Fixed(1)), c.Fixed(u.OffsetSize)
	default:
		u.AbbrevOffset, u.AddressSize = c.Fixed(u.OffsetSize), uint8(c.Fixed(1))
		if section == DebugTypes {
			u.kind = unitType
		}
	}
	u.Version = uint8(version)
	if size := u.AddressSize; size != 2 && size != 4 && size != 8 {
		c.Failf("addresses cannot have %d bytes", size)
	}
	switch u.kind {
	case unitCompile, unitPartial:
	case unitSkeleton, unitSplitCompile:
		u.id = c.Fixed(8)
	case unitType, unitSplitType:
		u.id = c.Fixed(8)
		if offset := c.Fixed(u.OffsetSize); offset < u.Size && u.dwarf.bySignature[u.id] == 0 {
			u.dwarf.bySignature[u.id] = u.space.ref(u.Offset + offset)
		}
	default:
		c.Failf("unknown unit type %#x", u.kind)
	}
	u.HeaderSize = uint8(c.Pos)
}

// Section returns the section that the unit's offsets of one kind count from.
func (u *Unit) Section(kind SectionKind) *Section {
	if u.part.split && (kind == DebugAddr || kind == DebugRanges) {
		return u.dwarf.main.section(kind)
	}
	return u.part.section(kind)
}

// SharedStrings returns the .debug_str that dwz shares, or nil if the program uses none.
func (d *DWARF) SharedStrings() *Section {
	if !d.File.usesSharedFile() {
		return nil
	}
	return d.sharedPart().section(DebugStr)
}

// Bases are what a unit's indexes and lists count from.
type Bases struct {
	// These are offsets in the sections that Unit.Section gives.
	StrOffsets, Addr, Loclists, Rnglists, Ranges uint64
	LowPC                                        uint64
}

// Attributes of split DWARF before version 5.
const (
	attrGNUDwoName    dwarf.Attr = 0x2130
	attrGNUDwoID      dwarf.Attr = 0x2131
	attrGNURangesBase dwarf.Attr = 0x2132
	attrGNUAddrBase   dwarf.Attr = 0x2133
)

// Bases returns the unit's bases.
func (u *Unit) Bases() Bases {
	if u.bases != nil {
		return *u.bases
	}
	var b Bases
	if !u.Split() {
		root := u.Root()
		b.StrOffsets, b.Addr = root.number(dwarf.AttrStrOffsetsBase), root.number(dwarf.AttrAddrBase)+root.number(attrGNUAddrBase)
		b.Loclists, b.Rnglists = root.number(dwarf.AttrLoclistsBase), root.number(dwarf.AttrRnglistsBase)
		if form, value, _ := root.raw(dwarf.AttrLowpc); form == formAddr {
			b.LowPC = value
		} else if form != 0 {
			b.LowPC = u.tableEntry(DebugAddr, b.Addr, value, u.AddressSize)
		}
	} else if u.Version >= 5 { // each table follows its section's header
		length := 2*uint64(u.OffsetSize) - 4
		b.StrOffsets, b.Loclists, b.Rnglists = length+4, length+8, length+8
	}
	if s := u.skeleton; s != nil {
		b.Addr, b.LowPC, b.Ranges = s.Bases().Addr, s.Bases().LowPC, s.Root().number(attrGNURangesBase)
	}
	u.bases = &b
	return b
}

// Address returns an entry of the unit's table of addresses, as DW_OP_addrx names one.
func (u *Unit) Address(index uint64) uint64 {
	return u.tableEntry(DebugAddr, u.Bases().Addr, index, u.AddressSize)
}

func (u *Unit) tableEntry(kind SectionKind, base, index uint64, width uint8) uint64 {
	c := u.CursorAt(kind, base+index*uint64(width))
	return c.Fixed(width)
}

// CursorAt reads one of the unit's sections from an offset.
func (u *Unit) CursorAt(kind SectionKind, offset uint64) Cursor {
	return u.cursor(u.Section(kind), offset)
}

func (u *Unit) cursor(s *Section, offset uint64) Cursor {
	c := Cursor{Data: s.held(), BigEndian: u.dwarf.File.BigEndian(), Section: s.Name}
	c.Seek(offset)
	return c
}

// A span is some of a unit's code.
type span struct {
	start, end uint64
	unit       *Unit
}

// UnitsAt returns the compilation units, in full, that have code at an address.
// There are several if a linker has folded their functions.
func (d *DWARF) UnitsAt(address uint64) (units []*Unit) {
	if d.spans == nil {
		d.spans = d.readSpans()
	}
	for _, s := range d.spans {
		if s.start <= address && address < s.end && !slices.Contains(units, s.unit.Full()) {
			units = append(units, s.unit.Full())
		}
	}
	return units
}

// readSpans asks only the units that .debug_aranges leaves out.
func (d *DWARF) readSpans() []span {
	spans, listed := []span{}, map[*Unit]bool{}
	units := d.mainUnits()
	section := d.main.section(DebugAranges)
	for c := (Cursor{Data: section.held(), BigEndian: d.File.BigEndian(), Section: section.Name}); c.More(); {
		start := c.Pos
		length, offsetSize := c.InitialLength()
		set := c
		if c.Take(length); length == 0 {
			continue
		}
		set.Data = c.Data[:c.Pos]
		set.Fixed(2) // the version
		u, offset := d.Locate(d.main.info.ref(set.Fixed(offsetSize)))
		if u == nil || offset != 0 || set.Fixed(1) != uint64(u.AddressSize) || set.Fixed(1) != 0 {
			continue
		}
		pair := 2 * int(u.AddressSize)
		for set.Pos += (pair - (set.Pos-start)%pair) % pair; set.Pos+pair <= len(set.Data); {
			if low, size := set.Fixed(u.AddressSize), set.Fixed(u.AddressSize); size > 0 {
				spans = append(spans, span{low, low + size, u})
			}
		}
		listed[u] = true
	}
	for _, u := range units {
		if !listed[u] && (u.kind == unitCompile || u.kind == unitSkeleton) {
			for _, r := range u.Root().Ranges() {
				spans = append(spans, span{r[0], r[1], u})
			}
		}
	}
	return spans
}

// Lines returns a reader of the unit's line table, or nil if it has none. The reader's
// Files are what DW_AT_decl_file and DW_AT_call_file in this unit's entries index.
func (u *Unit) Lines() *dwarf.LineReader {
	if u.skeleton != nil {
		return u.skeleton.Lines()
	}
	root := u.Root()
	if !root.Has(dwarf.AttrStmtList) {
		return nil
	}
	// debug/dwarf wants only a byte order and an address size of the unit, so it gets an empty one.
	var order binary.AppendByteOrder = binary.LittleEndian
	if u.dwarf.File.BigEndian() {
		order = binary.BigEndian
	}
	const firstEntry = 11
	info := append(order.AppendUint16(order.AppendUint32(nil, 8), 4), 0, 0, 0, 0, u.AddressSize, 0)
	data := Must(dwarf.New([]byte{0}, nil, nil, info, u.Section(DebugLine).held(), nil, nil, u.Section(DebugStr).held()))
	Must(0, data.AddSection(".debug_line_str", u.Section(DebugLineStr).held()))
	lines, err := data.LineReader(&dwarf.Entry{Offset: firstEntry, Field: []dwarf.Field{
		{Attr: dwarf.AttrStmtList, Val: root.Val(dwarf.AttrStmtList)}, {Attr: dwarf.AttrCompDir, Val: root.Val(dwarf.AttrCompDir)},
	}})
	if err != nil {
		Fail(Damaged(u.Section(DebugLine).Name, root.number(dwarf.AttrStmtList), "%v", err))
	}
	return lines
}
