package flat

import (
	"errors"
	"iter"
	"slices"
)

// Draft is a table in the making. Its types are numbered from 1 and refer only
// to each other, even with a base; their names must come from Strings.
// One draft can be reused for many tables, which saves allocation.
type Draft struct {
	Types   Records
	Strings Strings

	base     *Table
	spare    Records
	shaped   bool // the deduper's shapes are those of Types
	deduper  deduper
	splitter splitter
}

// Reset starts a table of about so many strings, which extends base if that is not nil.
func (d *Draft) Reset(base *Table, strings int) {
	d.base, d.shaped = base, false
	d.Types.Reset(0, 0)
	d.Strings.Reset(strings)
}

// Dedupe leaves one of each set of equal types, and resolves the declarations
// that it can. It returns the tags that have several definitions, counting
// those of the base.
func (d *Draft) Dedupe() []Tag {
	ambiguous := d.deduper.run(&d.Types, d.Strings.data, d.base.index(), &d.spare)
	d.Types, d.spare = d.spare, d.Types
	if d.shaped = d.base != nil; d.shaped {
		d.deduper.renumberShapes()
	}
	return ambiguous
}

// Replace is how the types are changed after Dedupe.
func (d *Draft) Replace(types Records) { d.Types, d.shaped = types, false }

// CutLoops makes a pointer void on each cycle that has no struct or union.
// Go has such types, but neither C nor the kernel accepts them. It returns a
// name from each cycle.
func (d *Draft) CutLoops() (names []uint32) {
	d.shaped = false
	eachLoop(&d.Types, 1, declarators, func(loop []uint32) bool {
		var name uint32
		var pointer Record
		for _, id := range loop {
			rec := d.Types.At(id - 1)
			if name = max(name, rec[0]); rec.Kind() == Pointer {
				pointer = rec
			}
		}
		if pointer != nil && pointer[2] != 0 {
			pointer[2], names = 0, append(names, name)
		}
		return pointer != nil
	})
	return names
}

// Finish checks the types and returns them as a table, less those of the base
// and less unused strings. The draft must be Reset before further use.
func (d *Draft) Finish(bigEndian bool) (*Table, error) {
	base := d.base.index()
	var inBase iter.Seq2[uint32, uint32]
	if base != nil {
		if !d.shaped {
			d.deduper.compute(&d.Types)
		}
		d.splitter.run(&d.Types, d.Strings.data, base, &d.deduper.shapes, &d.spare)
		d.Types, d.spare = d.spare, d.Types
		inBase = d.splitter.sharedNames(&d.spare)
	}
	t := &Table{base: d.base, strings: d.Strings.compacted(&d.Types, d.base, inBase), bigEndian: bigEndian}
	if base == nil {
		t.types, d.Types = d.Types, Records{}
	} else { // what is left is small, and the draft's memory serves the next module
		t.types = Records{slices.Clone(d.Types.Words), slices.Clone(d.Types.ends)}
	}
	if _, err := t.check(); err != nil {
		return nil, err
	}
	return t, nil
}

// Merge returns one table, with no base, of the distinct types of all the
// tables and their bases.
func Merge(tables []*Table) (*Table, error) {
	var parts []*Table
	records, words, strings := 0, 0, 0
	for _, t := range tables {
		if t == nil {
			return nil, errors.New("a table is nil")
		}
		if t.bigEndian != tables[0].bigEndian {
			return nil, errors.New("big-endian and little-endian types cannot be merged: their bitfields differ")
		}
		for _, part := range []*Table{t.base, t} {
			if part != nil && !slices.Contains(parts, part) {
				parts = append(parts, part)
				records, words = records+part.Len(), words+len(part.types.Words)
				strings = max(strings, len(part.strings)/14)
			}
		}
	}
	var d Draft
	d.Strings.Reset(strings)
	d.Types.Reset(records, words)
	shifts := map[*Table]uint32{}
	for _, part := range parts {
		shifts[part] = uint32(d.Types.Len())
		d.add(part, shifts[part.base])
	}
	d.Dedupe()
	merged := &Table{types: d.Types, strings: d.Strings.data, bigEndian: hostBigEndian}
	if len(tables) > 0 {
		merged.bigEndian = tables[0].bigEndian
	}
	// Resolving a declaration can make a struct contain itself.
	if _, err := merged.check(); err != nil {
		return nil, err
	}
	return merged, nil
}

// add appends t's types. Those of its base must already follow ID baseShift.
func (d *Draft) add(t *Table, baseShift uint32) {
	first := t.firstID()
	shift := uint32(d.Types.Len()) + 1 - first
	namer := Namer{Strings: &d.Strings, Records: &d.Types}
	defer namer.Flush()
	for i := range uint32(t.Len()) {
		start := len(d.Types.Words)
		rec := d.Types.Add(t.types.At(i)...)
		namer.Name(start, t.stringAt(rec[0]))
		for at, to, step := rec.ItemNames(); at < to; at += step {
			namer.Name(start+at, t.stringAt(rec[at]))
		}
		for at, to, step := rec.Refs(); at < to; at += step {
			if rec[at] >= first {
				rec[at] += shift
			} else if rec[at] != 0 {
				rec[at] += baseShift
			}
		}
	}
}
