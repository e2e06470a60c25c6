package objfile

// List reads a range list or a location list of DWARF 2 to 5.
type List struct {
	Cursor
	// Version and AddressSize are those of the unit that refers to the list.
	Version, AddressSize uint8
	// Locations marks a location list, in which an expression follows each entry.
	Locations bool
	// Split marks a list in a .dwo or .dwp file.
	Split bool
	// Base starts as the unit's low address. Entries may change it.
	Base uint64
}

// ListEntry says what List.Next has read.
type ListEntry uint8

// The results of List.Next.
const (
	ListEnd     ListEntry = iota
	ListRange             // a range of addresses
	ListDefault           // the location that holds wherever no range does
	ListUnknown           // an extension, after which nothing can be read
)

// The codes of entries in a DWARF 5 location list, DW_LLE_*. A range list has no
// default entry, so its codes from there on are one lower.
const (
	lleEndOfList = iota
	lleBaseAddressx
	lleStartxEndx
	lleStartxLength
	lleOffsetPair
	lleDefaultLocation
	lleBaseAddress
	lleStartEnd
	lleStartLength
	lleGNUViewPair
)

// Next reads the next entry, after applying any that set the base. It calls
// indexed for an address in the unit's part of .debug_addr. In a location list,
// the caller then reads the expression, which starts with ExpressionLength.
func (l *List) Next(indexed func(index uint64) uint64) (entry ListEntry, start, end uint64) {
	if l.Version < 5 && (!l.Split || !l.Locations) {
		return l.nextPair()
	}
	for {
		code := l.Fixed(1)
		if !l.Locations && code >= lleDefaultLocation {
			code++
		}
		switch code {
		case lleEndOfList:
			return ListEnd, 0, 0
		case lleBaseAddressx:
			l.Base = indexed(l.ULEB())
		case lleBaseAddress:
			l.Base = l.Fixed(l.AddressSize)
		case lleStartxEndx:
			return ListRange, indexed(l.ULEB()), indexed(l.ULEB())
		case lleStartxLength:
			start = indexed(l.ULEB())
			return ListRange, start, start + l.distance()
		case lleOffsetPair:
			return ListRange, l.Base + l.distance(), l.Base + l.distance()
		case lleStartEnd:
			return ListRange, l.Fixed(l.AddressSize), l.Fixed(l.AddressSize)
		case lleStartLength:
			start = l.Fixed(l.AddressSize)
			return ListRange, start, start + l.ULEB()
		case lleDefaultLocation:
			return ListDefault, 0, 0
		case lleGNUViewPair:
			if !l.Locations {
				return ListUnknown, 0, 0
			}
			_, _ = l.ULEB(), l.ULEB()
		default:
			return ListUnknown, 0, 0
		}
	}
}

// distance reads a length or an offset. Split DWARF 4 has version 5's first codes, with wider numbers.
func (l *List) distance() uint64 {
	if l.Version < 5 {
		return l.Fixed(4)
	}
	return l.ULEB()
}

// nextPair reads the lists of DWARF 2 to 4, which are pairs of addresses.
func (l *List) nextPair() (entry ListEntry, start, end uint64) {
	setsBase := uint64(1)<<(8*l.AddressSize) - 1
	for {
		start, end = l.Fixed(l.AddressSize), l.Fixed(l.AddressSize)
		switch {
		case start == 0 && end == 0:
			return ListEnd, 0, 0
		case start != setsBase:
			return ListRange, l.Base + start, l.Base + end
		}
		l.Base = end
	}
}

// ExpressionLength reads the length of the expression that follows a location list's entry.
func (l *List) ExpressionLength() uint64 {
	if l.Version < 5 {
		return l.Fixed(2)
	}
	return l.ULEB()
}
