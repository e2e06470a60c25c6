package objfile

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// UnitsNaming returns the units, of any kind, in which some entry may have this name
// or linkage name. It searches bytes and decodes no entry, so it takes a few
// milliseconds for a C library, and a few of the units may not have the name after all.
func (d *DWARF) UnitsNaming(name string) (units []*Unit) {
	all, text := d.AllUnits(), append([]byte(name), 0)
	var shared []uint32
	if s := d.SharedStrings(); s != nil {
		shared = occurrences(s.held(), text)
	}
	sets := map[*Section]*wordSet{}
	var window Window
	for _, u := range all {
		strings := u.Section(DebugStr)
		if sets[strings] == nil {
			// Linkers let a string be the end of a longer one, so any occurrence may be meant.
			own := occurrences(strings.held(), text)
			sets[strings] = d.newWordSet(slices.Concat(own, shared, occurrences(u.Section(DebugLineStr).held(), text)))
		}
		data := u.bytes(&window)
		if bytes.Contains(data, text) || sets[strings].occursIn(data) || sets[strings].occursIn(u.stringOffsets()) {
			units = append(units, u)
		}
	}
	return units
}

// UnitsReferringTo is like UnitsNaming, for the units that may refer to any of some entries:
// their own, and with link-time optimisation or dwz, others.
func (d *DWARF) UnitsReferringTo(entries ...Entry) (units []*Unit) {
	offsets, own := make([]uint32, len(entries)), map[*Unit]bool{}
	for i, e := range entries {
		offsets[i], own[e.Unit] = uint32(e.Ref), true
	}
	set := d.newWordSet(offsets)
	var window Window
	for _, u := range d.AllUnits() {
		if own[u] || set.occursIn(u.bytes(&window)) && !u.SelfContained() {
			units = append(units, u)
		}
	}
	return units
}

// SelfContained reports whether the unit refers to no entry of another.
func (u *Unit) SelfContained() bool {
	return !u.anyAbbrev(func(a *abbrev) bool {
		return slices.ContainsFunc(a.attributes, func(a attribute) bool {
			return slices.Contains([]uint16{formRefAddr, formRefSup4, formRefSup8, formGNURefAlt, formRefSig8, formIndirect}, a.form)
		})
	})
}

// bytes returns the unit's data without keeping it.
func (u *Unit) bytes(window *Window) []byte {
	if window.Section != u.Info {
		window.Reset(u.Info)
	}
	return Must(window.At(u.Offset, u.Size, 1<<20))
}

// stringOffsets returns the table through which the unit names strings, if it has one.
func (u *Unit) stringOffsets() []byte {
	section := u.Section(DebugStrOffsets)
	if section.Size == 0 || u.Split() {
		return section.held()
	}
	const versionAndPadding = 4
	base, lengthSize := u.Bases().StrOffsets, 2*uint64(u.OffsetSize)-4
	if base < lengthSize+versionAndPadding {
		return nil
	}
	c := u.cursor(section, base-versionAndPadding-lengthSize)
	length, _ := c.InitialLength()
	return c.Take(length)
}

func occurrences(data, text []byte) (offsets []uint32) {
	for at := 0; ; at++ {
		i := bytes.Index(data[at:], text)
		if i < 0 {
			return offsets
		}
		at += i
		offsets = append(offsets, uint32(at))
	}
}

// A wordSet finds any of some 32-bit numbers, at any alignment, in one pass.
type wordSet struct {
	words map[uint32]bool
	maybe [1 << 14]bool // by hash
}

func hashWord(word uint32) uint32 { return word * 0x9e3779b1 >> 18 }

func (d *DWARF) newWordSet(numbers []uint32) *wordSet {
	s := &wordSet{words: map[uint32]bool{}}
	for _, number := range numbers {
		var stored [4]byte
		d.File.ByteOrder.PutUint32(stored[:], number)
		word := binary.LittleEndian.Uint32(stored[:])
		s.words[word], s.maybe[hashWord(word)] = true, true
	}
	return s
}

func (s *wordSet) occursIn(data []byte) bool {
	if len(s.words) == 0 {
		return false
	}
	for ; len(data) >= 4; data = data[1:] {
		if word := binary.LittleEndian.Uint32(data); s.maybe[hashWord(word)] && s.words[word] {
			return true
		}
	}
	return false
}
