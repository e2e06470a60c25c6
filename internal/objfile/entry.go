package objfile

import (
	"debug/dwarf"
	"iter"
	"slices"
)

// Entry is a debugging information entry. It is small, and decodes an attribute only
// when asked. The zero Entry has no tag, no attributes and no children.
type Entry struct {
	Unit *Unit
	Tag  dwarf.Tag
	// Ref tells it from every other entry of the program.
	Ref Ref

	abbrev *abbrev
	body   int // where its attributes start in the unit
}

// Root returns the unit's own entry. A split unit leaves its addresses to its skeleton,
// where Ranges and Lines find them.
func (u *Unit) Root() Entry {
	if u.Size == uint64(u.HeaderSize) {
		return Entry{}
	}
	return u.entryAt(int(u.HeaderSize))
}

// Entries yields every entry of the unit in order, with its depth. The root's is 0.
func (u *Unit) Entries() iter.Seq2[Entry, int] { return u.Root().Tree() }

// Uses reports whether any entry of the unit may have a tag, without reading the entries.
func (u *Unit) Uses(tag dwarf.Tag) bool {
	return u.anyAbbrev(func(a *abbrev) bool { return a.tag == tag })
}

func (u *Unit) anyAbbrev(test func(*abbrev) bool) bool {
	table := u.readAbbrevs()
	for i := range table.dense {
		if test(&table.dense[i]) {
			return true
		}
	}
	for _, a := range table.sparse {
		if test(a) {
			return true
		}
	}
	return false
}

// EntryAt returns the entry that a Ref names.
func (d *DWARF) EntryAt(ref Ref) Entry {
	u, offset := d.Locate(ref)
	if u == nil {
		Fail(Damaged(".debug_info", uint64(ref)&(1<<offsetBits-1), "no unit is there"))
	}
	e := u.entryAt(int(offset))
	if e.abbrev == nil || offset < uint64(u.HeaderSize) {
		e.Failf("no entry is there")
	}
	return e
}

func (u *Unit) load() {
	if u.abbrevs == nil {
		window := Window{Section: u.Info}
		u.data, u.abbrevs = Must(window.At(u.Offset, u.Size, 0)), u.readAbbrevs()
	}
}

func (u *Unit) at(pos int) Cursor {
	return Cursor{Data: u.data, Pos: pos, BigEndian: u.dwarf.File.BigEndian(), Section: u.Info.Name, Origin: u.Offset}
}

func (u *Unit) entryAt(pos int) Entry {
	u.load()
	c := u.at(pos)
	return u.readEntry(&c)
}

// readEntry reads up to the attributes. The entry that ends a list has no abbrev.
func (u *Unit) readEntry(c *Cursor) Entry {
	e := Entry{Unit: u, Ref: u.space.start + Ref(u.Offset) + Ref(c.Pos)}
	code := c.ULEB()
	if e.body = c.Pos; code == 0 {
		return e
	}
	if code <= uint64(len(u.abbrevs.dense)) {
		e.abbrev = &u.abbrevs.dense[code-1]
	} else if e.abbrev = u.abbrevs.sparse[code]; e.abbrev == nil {
		e.Failf("abbreviation %d is not defined", code)
	}
	e.Tag = e.abbrev.tag
	return e
}

func (u *Unit) skipAttributes(c *Cursor, a *abbrev) {
	if a.size != varying {
		c.Take(uint64(a.size))
		return
	}
	for i := range a.attributes {
		u.skipAttribute(c, &a.attributes[i])
	}
}

func (u *Unit) skipAttribute(c *Cursor, a *attribute) {
	if a.width == varying {
		u.readAttribute(c, *a)
	} else {
		c.Take(uint64(a.width))
	}
}

// Failf fails with damage at the entry.
func (e Entry) Failf(format string, args ...any) {
	Fail(Damaged(e.Unit.Info.Name, uint64(e.Ref-e.Unit.space.start), format, args...))
}

// Tree yields e and all that is below it in order, each with its depth below e.
func (e Entry) Tree() iter.Seq2[Entry, int] {
	return func(yield func(Entry, int) bool) {
		if e.abbrev == nil {
			return
		}
		u, depth := e.Unit, 0
		c := u.at(e.body)
		for next := e; ; next = u.readEntry(&c) {
			if next.abbrev == nil {
				depth--
			} else if !yield(next, depth) {
				return
			} else if u.skipAttributes(&c, next.abbrev); next.abbrev.children {
				depth++
			}
			if depth == 0 || !c.More() {
				return
			}
		}
	}
}

// Children yields the entries directly below e.
func (e Entry) Children() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for child, depth := range e.Tree() {
			if depth == 1 && !yield(child) {
				return
			}
		}
	}
}

// Has reports whether the entry has an attribute.
func (e Entry) Has(name dwarf.Attr) bool {
	return e.abbrev != nil && slices.ContainsFunc(e.abbrev.attributes, func(a attribute) bool { return a.name == name })
}

// raw returns an attribute as it is stored. Its form is 0 if the entry lacks it.
func (e Entry) raw(name dwarf.Attr) (form uint16, number uint64, data []byte) {
	if !e.Has(name) {
		return 0, 0, nil
	}
	c := e.Unit.at(e.body)
	for i := 0; ; i++ {
		a := &e.abbrev.attributes[i]
		if a.name == name {
			return e.Unit.readAttribute(&c, *a)
		}
		e.Unit.skipAttribute(&c, a)
	}
}

func (e Entry) number(name dwarf.Attr) uint64 {
	_, number, _ := e.raw(name)
	return number
}

// Val returns an attribute, or nil. A constant or an offset is an int64, an address a
// uint64, a flag a bool, a name a string, an expression or block a []byte, and a reference
// a Ref. Ranges and Locations read the attributes that may be lists.
func (e Entry) Val(name dwarf.Attr) any {
	u := e.Unit
	switch form, number, data := e.raw(name); form {
	case 0:
		return nil
	case formAddr:
		return number
	case formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrIndex:
		return u.Address(number)
	case formFlag, formFlagPresent:
		return number != 0
	case formBlock, formBlock1, formBlock2, formBlock4, formExprloc, formData16:
		return data
	case formString:
		return string(data)
	case formStrp:
		return u.stringAt(u.Section(DebugStr), number)
	case formLineStrp:
		return u.stringAt(u.Section(DebugLineStr), number)
	case formStrpSup, formGNUStrpAlt:
		return u.stringAt(u.dwarf.sharedPart().section(DebugStr), number)
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		return u.stringAt(u.Section(DebugStr), u.tableEntry(DebugStrOffsets, u.Bases().StrOffsets, number, u.OffsetSize))
	default:
		if ref, ok := e.reference(form, number); ok {
			return ref
		}
		return int64(number)
	}
}

func (u *Unit) stringAt(s *Section, offset uint64) string {
	c := u.cursor(s, offset)
	return string(c.CString())
}

// Reference returns the entry that an attribute names, or 0. Unlike Val it does not allocate.
func (e Entry) Reference(name dwarf.Attr) Ref {
	form, number, _ := e.raw(name)
	ref, _ := e.reference(form, number)
	return ref
}

func (e Entry) reference(form uint16, number uint64) (ref Ref, ok bool) {
	switch u := e.Unit; form {
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		if number < u.Size {
			ref = u.space.ref(u.Offset + number)
		}
	case formRefAddr:
		ref = u.SectionRef(number)
	case formRefSup4, formRefSup8, formGNURefAlt:
		ref = u.SharedRef(number)
	case formRefSig8:
		ref = u.SignatureRef(number)
	default:
		return 0, false
	}
	if ref == 0 {
		e.Failf("the reference %#x leads to no entry", number)
	}
	return ref, true
}

// Follow returns the entry that an attribute names, in whichever unit or file it is.
func (e Entry) Follow(name dwarf.Attr) (Entry, bool) {
	if ref := e.Reference(name); ref != 0 {
		return e.Unit.dwarf.EntryAt(ref), true
	}
	return Entry{}, false
}

// Ranges returns the start and end of each stretch of the entry's code, in the order given.
func (e Entry) Ranges() (ranges [][2]uint64) {
	if e.Tag == dwarf.TagCompileUnit && e.Unit.skeleton != nil {
		return e.Unit.skeleton.Root().Ranges()
	}
	if low, ok := e.Val(dwarf.AttrLowpc).(uint64); ok {
		switch high := e.Val(dwarf.AttrHighpc).(type) {
		case uint64:
			ranges = append(ranges, [2]uint64{low, high})
		case int64:
			ranges = append(ranges, [2]uint64{low, low + uint64(high)})
		}
	}
	for r := range e.list(dwarf.AttrRanges, false) {
		ranges = append(ranges, [2]uint64{r.Start, r.End})
	}
	return ranges
}

// Location is an expression that holds from Start up to End. The default one of a
// list, which holds wherever no other does, has neither.
type Location struct {
	Start, End uint64
	Default    bool
	Expression []byte
}

// Locations yields the location list of an attribute. It is empty if the attribute
// is a single expression, which Val gives.
func (e Entry) Locations(name dwarf.Attr) iter.Seq[Location] { return e.list(name, true) }

func (e Entry) list(name dwarf.Attr, locations bool) iter.Seq[Location] {
	return func(yield func(Location) bool) {
		form, offset, _ := e.raw(name)
		indexed := form == formLoclistx || form == formRnglistx
		if !indexed && form != formSecOffset && form != formData4 && form != formData8 {
			return
		}
		u := e.Unit
		kind, base := u.Bases().List(u.Version, locations, indexed)
		if indexed {
			offset = u.tableEntry(kind, base, offset, u.OffsetSize)
		}
		list := u.NewList(u.CursorAt(kind, base+offset), locations, u.Bases().LowPC)
		for {
			found, start, end := list.Next(u.Address)
			l := Location{Start: start, End: end, Default: found == ListDefault}
			switch {
			case found == ListEnd:
				return
			case found == ListUnknown:
				list.Failf("a list has an entry of an unknown kind")
			case locations:
				l.Expression = list.Take(list.ExpressionLength())
			}
			if !yield(l) {
				return
			}
		}
	}
}

// List says which section holds a unit's location or range lists, and where an
// attribute's offset, or else the table that it indexes, counts from.
func (b Bases) List(version uint8, locations, indexed bool) (SectionKind, uint64) {
	if !indexed {
		b.Loclists, b.Rnglists = 0, 0
	}
	switch {
	case version < 5 && locations:
		return DebugLoc, 0
	case version < 5:
		return DebugRanges, b.Ranges
	case locations:
		return DebugLoclists, b.Loclists
	}
	return DebugRnglists, b.Rnglists
}

// NewList returns a reader of one of the unit's lists, which starts at c.
func (u *Unit) NewList(c Cursor, locations bool, lowPC uint64) List {
	return List{Cursor: c, Version: u.Version, AddressSize: u.AddressSize, Locations: locations, Split: u.Split(), Base: lowPC}
}
