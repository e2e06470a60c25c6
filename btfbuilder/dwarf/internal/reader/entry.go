package reader

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// unit is a unit in a worker's buffer. Its cursor's data starts with the
// buffer and ends with the unit, so that a position names any entry of a job.
type unit struct {
	objfile.Cursor
	index      int // in input.units
	header     *unitHeader
	format     format
	start      int
	firstChild int
	abbrevs    *abbrevTable
	language   language
	assembly   bool // its functions have no real prototypes
	skipped    bool // for its language
	byGCC      bool
	clang      int  // its major version, if that is the compiler
	hasTypes   bool // which it does not if it was built with -g1
	partial    bool // dwz made it of what several units had in common
	bases      objfile.Bases
	sections   [objfile.SectionKinds]*objfile.Section // those that it has used
}

type language uint8

const (
	languageC language = iota // or unstated
	languageGo
	languageOther
)

const codeAssembly = 0x8001

func languageOf(code uint64) language {
	switch code {
	case 0, 0x01, 0x02, 0x0c, 0x1d, 0x2c, 0x3e, codeAssembly: // C's editions
		return languageC
	case 0x16:
		return languageGo
	}
	return languageOther
}

// entry is a debugging information entry, with the attributes that matter.
type entry struct {
	*abbrev   // nil for the entry that ends a list
	unit      *unit
	pos, next int
	class     [slotCount]class
	value     [slotCount]uint64
}

func (e *entry) failf(format string, args ...any) { e.unit.failAt(e.pos, format, args...) }

func (u *unit) failAt(pos int, format string, args ...any) {
	u.Pos = pos
	u.Failf(format, args...)
}

func (e *entry) present(s slot) bool { return e.class[s] != classAbsent }

func (e *entry) flag(s slot) bool { return e.value[s] != 0 }

// number returns an attribute if it is a constant.
func (e *entry) number(s slot) (uint64, bool) {
	if c := e.class[s]; c != classUnsigned && c != classSigned {
		return 0, false
	}
	return e.value[s], true
}

// bytes returns a block or an inline string.
func (e *entry) bytes(s slot) []byte { return e.unit.Data[e.value[s]>>32:][:uint32(e.value[s])] }

// abbrevAt reads the code at pos. It returns nil for the entry that ends a list.
func (u *unit) abbrevAt(pos int) (a *abbrev, next int) {
	u.Pos = pos
	code := u.ULEB()
	if code == 0 {
		return nil, u.Pos
	}
	if code < uint64(len(u.abbrevs.dense)) {
		return u.abbrevs.dense[code], u.Pos
	}
	if a = u.abbrevs.sparse[code]; a == nil {
		u.failAt(pos, "abbreviation %d is not defined", code)
	}
	return a, u.Pos
}

// decode reads the entry at pos into e.
func (u *unit) decode(pos int, e *entry) {
	a, next := u.abbrevAt(pos)
	u.decodeAs(a, pos, next, e)
}

// decodeAs is decode for an entry whose code, which ends at body, is read.
func (u *unit) decodeAs(a *abbrev, pos, body int, e *entry) {
	clear(e.class[:])
	clear(e.value[:])
	e.abbrev, e.unit, e.pos, e.next = a, u, pos, body
	if a == nil {
		return
	}
	data, end := u.Data[:len(u.Data)+objfile.Slack], len(u.Data)
	for i := range a.steps {
		s := &a.steps[i]
		if at := body + int(s.skip); s.mask != 0 && at <= end {
			e.class[s.slot], e.value[s.slot] = s.class, binary.LittleEndian.Uint64(data[at:])&s.mask
			body = at + int(s.width)
		} else {
			u.Seek(uint64(body))
			e.class[s.slot], e.value[s.slot] = u.attribute(s)
			body = u.Pos
		}
	}
	if e.next = body + int(a.tail); e.next > end {
		e.failf("the entry is truncated")
	}
}

// pass returns the end of an entry whose attributes start at body.
func (u *unit) pass(a *abbrev, body int) int {
	pos, data := body, u.Data
	for i := range a.steps {
		s := &a.steps[i]
		switch at := pos + int(s.skip); {
		case s.read <= readFixed:
			pos = at + int(s.width)
		case s.read == readBlock && s.width == 0 && at < len(data) && data[at] < 0x80:
			pos = at + 1 + int(data[at])
		default:
			u.Seek(uint64(pos))
			u.attribute(s)
			pos = u.Pos
		}
	}
	if pos += int(a.tail); pos > len(data) {
		u.failAt(body, "the entry is truncated")
	}
	return pos
}

func (u *unit) attribute(s *step) (class, uint64) {
	u.Take(uint64(s.skip))
	switch s.read {
	case readFixed:
		return s.class, u.Fixed(s.width)
	case readConstant:
		if s.class == classFlag {
			return classFlag, 1
		}
		return s.class, uint64(s.constant)
	case readULEB:
		return s.class, u.ULEB()
	case readSLEB:
		return s.class, uint64(u.SLEB())
	case readString:
		n := bytes.IndexByte(u.Data[u.Pos:], 0)
		if n < 0 {
			u.Failf("a string has no end")
		}
		u.Pos += n + 1
		return classString, uint64(u.Pos-n-1)<<32 | uint64(n)
	case readBlock:
		var n uint64
		if s.width == 0 {
			n = u.ULEB()
		} else {
			n = u.Fixed(s.width)
		}
		u.Take(n)
		return classBlock, (uint64(u.Pos)-n)<<32 | n
	}
	code := u.ULEB()
	actual := step{form: u.format.forms().lookup(code)}
	if actual.read >= readIndirect || code == formImplicitConst {
		u.Failf("%s", formProblem(code, 0))
	}
	return u.attribute(&actual)
}

// load reads the given units, which are in order, into the worker's buffer.
func (w *worker) load(indexes []int) {
	var size uint64
	for _, i := range indexes {
		h := &w.in.units[i]
		if size += h.Size; size > maxSpan {
			objfile.Fail(objfile.Damaged(h.Info.Name, h.Offset, "over 2 GiB of units refer to each other, which is not supported"))
		}
	}
	var data []byte
	if h := &w.in.units[indexes[0]]; len(indexes) == 1 && w.in.isMapped(h) {
		data = w.in.mapped.Data[h.Offset:][:h.Size]
	} else if len(indexes) == 1 {
		if w.info.Section != h.Info {
			w.info.Reset(h.Info)
		}
		data = objfile.Must(w.info.At(h.Offset, h.Size, 0))
	} else {
		for _, i := range indexes {
			h := &w.in.units[i]
			data = objfile.Must(h.Info.Append(data, h.Offset, h.Size))
		}
	}
	w.units = slices.Grow(w.units[:0], len(indexes))
	var tables map[abbrevKey]*abbrevTable
	if len(indexes) > 1 {
		tables = map[abbrevKey]*abbrevTable{}
	}
	start := 0
	w.endian = false
	for _, i := range indexes {
		h := &w.in.units[i]
		end := start + int(h.Size)
		w.units = append(w.units, unit{
			Cursor: objfile.Cursor{Data: data[:end], BigEndian: h.format.bigEndian, Section: h.Info.Name, Origin: h.Offset - uint64(start)},
			index:  i, header: h, format: h.format, start: start, abbrevs: w.abbrevsFor(h.abbrevKey, tables),
		})
		w.readRoot(&w.units[len(w.units)-1], start+int(h.HeaderSize))
		w.endian = w.endian || w.units[len(w.units)-1].abbrevs.endian
		start = end
	}
	// A partial unit states no language, and has that of the units which import it.
	if i := slices.IndexFunc(w.units, func(u unit) bool { return !u.partial && u.language != languageC }); i >= 0 {
		for j := range w.units {
			if w.units[j].partial {
				w.units[j].language = w.units[i].language
			}
		}
	}
}

// abbrevsFor compiles a table into tables or, if that is nil, into the worker's own.
func (w *worker) abbrevsFor(key abbrevKey, tables map[abbrevKey]*abbrevTable) *abbrevTable {
	table := &w.abbrevs
	if tables != nil {
		if tables[key] == nil {
			tables[key] = new(abbrevTable)
		}
		table = tables[key]
	}
	if table.key != key {
		w.in.spend(4*table.compile(key, &w.abbrevCache), key.section, key.offset)
	}
	return table
}

func (w *worker) readRoot(u *unit, pos int) {
	if u.firstChild = len(u.Data); pos == len(u.Data) {
		return
	}
	var e entry
	u.decode(pos, &e)
	if e.abbrev == nil || e.tag != dwarf.TagCompileUnit && e.tag != dwarf.TagPartialUnit && e.tag != dwarf.TagTypeUnit {
		e.failf("the unit does not start with a unit entry")
	}
	if e.present(slotDwoName) && !u.header.Split() {
		e.failf("a skeleton of split DWARF has no addresses")
	}
	if e.children {
		u.firstChild = e.next
	}
	u.language, u.assembly = languageOf(e.value[slotLanguage]), e.value[slotLanguage] == codeAssembly
	u.skipped = w.in.features.SkipLanguage != nil && e.present(slotLanguage) && w.in.features.SkipLanguage(e.value[slotLanguage])
	u.partial = e.tag == dwarf.TagPartialUnit && !e.present(slotLanguage)
	if u.header.Split() {
		u.bases = u.header.Bases()
	} else {
		u.bases = objfile.Bases{
			StrOffsets: e.value[slotStrOffsetsBase], Addr: e.value[slotAddrBase],
			Loclists: e.value[slotLoclistsBase], Rnglists: e.value[slotRnglistsBase],
		}
		u.bases.LowPC = w.address(&e, slotLowPC)
	}
	producer := w.text(w.name(&e, slotProducer))
	if u.byGCC = bytes.HasPrefix(producer, []byte("GNU ")); !u.byGCC {
		u.clang = clangVersion(producer)
	}
}

// neighbours lists the other units that u refers to.
func (w *worker) neighbours(u *unit) []int {
	found := map[int]bool{}
	for pos := u.firstChild; pos < len(u.Data); pos = u.Pos {
		a, _ := u.abbrevAt(pos)
		if a == nil {
			continue
		}
		for i := range a.steps {
			if class, value := u.attribute(&a.steps[i]); class.far() {
				// A bad reference is reported if it is followed.
				if index, _, ok := w.in.locate(u, class, value); ok && index != u.index {
					found[index] = true
				}
			}
		}
		u.Take(uint64(a.tail))
	}
	indexes := make([]int, 0, len(found))
	for index := range found {
		indexes = append(indexes, index)
	}
	return indexes
}

// ref returns the position that an attribute refers to, or 0 if it is absent.
func (w *worker) ref(e *entry, s slot) uint32 {
	u, value := e.unit, e.value[s]
	switch c := e.class[s]; c {
	case classAbsent:
		return 0
	case classUnitRef:
		if value > 0 && value < uint64(len(u.Data)-u.start) {
			return uint32(u.start) + uint32(value)
		}
	case classSectionRef, classSharedRef, classSignature:
		index, offset, ok := w.in.locate(u, c, value)
		i := sort.Search(len(w.units), func(i int) bool { return w.units[i].index >= index })
		if ok && offset > 0 && i < len(w.units) && w.units[i].index == index {
			return uint32(w.units[i].start) + uint32(offset)
		}
	}
	e.failf("the reference %#x leads to no entry", value)
	return 0
}

func (w *worker) unitAt(pos uint32) *unit {
	return &w.units[sort.Search(len(w.units)-1, func(i int) bool { return len(w.units[i].Data) > int(pos) })]
}

// follow decodes the entry at a position that ref returned.
func (w *worker) follow(pos uint32, e *entry) {
	w.unitAt(pos).decode(int(pos), e)
	if w.reread += e.next - e.pos; e.abbrev == nil {
		e.failf("a reference leads here, to the end of a list")
	}
	w.settle(e)
}

// settle charges the budget for entries that were read out of order.
func (w *worker) settle(e *entry) {
	if w.reread > 1<<16 {
		w.in.spend(w.reread, e.unit.Section, e.unit.Origin+uint64(e.pos))
		w.reread = 0
	}
}

// maxChain bounds chains of typedefs and of origins, which damage can close into loops.
const maxChain = 200

// underlying decodes the type of e into out, past typedefs and qualifiers. It
// returns false for void.
func (w *worker) underlying(e, out *entry) bool { return w.underlyingAt(w.ref(e, slotType), out) }

// underlyingAt is underlying for the type at pos.
func (w *worker) underlyingAt(pos uint32, out *entry) bool {
	for range maxChain {
		if pos == 0 {
			return false
		}
		w.follow(pos, out)
		switch {
		case out.class[slotOrigin] == classSignature:
			pos = w.ref(out, slotOrigin)
		case out.action == actDerived && out.tag != dwarf.TagPointerType || out.tag == dwarf.TagAtomicType:
			pos = w.ref(out, slotType)
		default:
			return true
		}
	}
	out.failf("the type is defined by itself")
	return false
}
