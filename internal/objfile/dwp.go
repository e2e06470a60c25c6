package objfile

import (
	"fmt"
	"iter"
)

// indexColumns gives the section that each code in an index stands for, by the index's version.
var indexColumns = map[uint64]map[uint64]SectionKind{
	2: {1: DebugInfo, 2: DebugTypes, 3: DebugAbbrev, 4: DebugLine, 5: DebugLoc, 6: DebugStrOffsets},
	5: {1: DebugInfo, 3: DebugAbbrev, 4: DebugLine, 5: DebugLoclists, 6: DebugStrOffsets, 8: DebugRnglists},
}

// readIndex yields the ID of each unit in an index of a .dwp file, and the unit's share of the sections.
func readIndex(whole *part, name string) iter.Seq2[uint64, *part] {
	return func(yield func(uint64, *part) bool) {
		f := whole.file
		section, err := f.DWARFSection(name)
		if err != nil {
			Fail(fmt.Errorf("%s: %w", f.Path, err))
		}
		c := Cursor{Data: section.held(), BigEndian: f.BigEndian(), Section: f.Path + ": " + name}
		if !c.More() {
			return
		}
		version := c.Fixed(2)
		version += c.Fixed(2) // version 5 is padded, and version 2 takes all four bytes
		kinds := indexColumns[version]
		columns, rows, slots := c.Fixed(4), c.Fixed(4), c.Fixed(4)
		if kinds == nil || columns > 16 {
			c.Failf("an index of version %d with %d columns is not known", version, columns)
		}
		table := func(size uint64) Cursor {
			start := c
			c.Take(size)
			return start
		}
		ids, rowOfSlot, codes := table(8*slots), table(4*slots), table(4*columns)
		offsets, sizes := table(4*columns*rows), table(4*columns*rows)
		left := whole.section(DebugInfo).Size + whole.section(DebugTypes).Size
		for range slots {
			id, row := ids.Fixed(8), rowOfSlot.Fixed(4)
			if row == 0 {
				continue
			} else if row > rows {
				rowOfSlot.Failf("the index has no row %d", row)
			}
			p := &part{file: f, split: true, whole: whole}
			code, offset, size := codes, offsets, sizes
			offset.Take(4 * columns * (row - 1))
			size.Take(4 * columns * (row - 1))
			for range columns {
				share := [2]uint64{offset.Fixed(4), size.Fixed(4)}
				if kind, ok := kinds[code.Fixed(4)]; ok {
					p.shares[kind] = share
				}
			}
			taken := p.shares[DebugInfo][1] + p.shares[DebugTypes][1]
			if taken == 0 || taken > left {
				rowOfSlot.Failf("the unit of row %d is empty, or overlaps others", row)
			}
			if left -= taken; !yield(id, p) {
				return
			}
		}
	}
}
