package reader

import (
	"debug/dwarf"
	"encoding/binary"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// frame is an entry whose children are being walked.
type frame struct {
	collects action // the kind of child that becomes an item
	kind     flat.Kind
	signed   bool // an enum with a negative value
	node     int  // -1 for a scope
	pos      int
	start    int // of its record in worker.pending
	nested   int // how deep the walk is below children that have no frame
	scope    uint32
	local    bool // inside a function

	bitfields, tags int // where its own start in the worker's lists
	dimensions      int
}

// maxNesting is far beyond real programs, and bounds the length of scoped names.
const maxNesting = 1000

var derivedKinds = [0x40]flat.Kind{
	dwarf.TagPointerType: flat.Pointer, dwarf.TagConstType: flat.Const, dwarf.TagVolatileType: flat.Volatile,
	dwarf.TagRestrictType: flat.Restrict, dwarf.TagTypedef: flat.Typedef,
}

// walk makes a node of each type in u, and lists its functions and variables.
// This loop sees every entry, so it reads the commonest ones itself.
func (w *worker) walk(u *unit) {
	w.frames = append(w.frames[:0], frame{node: -1})
	w.top = &w.frames[0]
	end, abbrevs := len(u.Data), u.abbrevs.dense
	data := u.Data[:end+objfile.Slack]
	le := binary.LittleEndian
	for pos := u.firstChild; pos < end; {
		at, code := pos, int(data[pos])
		pos++
		if code == 0 {
			if w.top.nested > 0 {
				w.top.nested--
			} else if len(w.frames) > 1 {
				w.close(u)
			}
			continue
		}
		var a *abbrev
		if code < 0x80 && code < len(abbrevs) {
			a = &abbrevs[code]
		} else if a, pos = u.abbrevAt(at); a == nil {
			u.failAt(at, "abbreviation 0 is padded")
		}

		act := a.action
		if act >= actMember && act <= actParameter && (act != w.top.collects || w.top.nested > 0) {
			act = actSkip
		}
		if a.quick && act != actSkip {
			if next := w.items(u, at); next > at {
				pos = next
				continue
			}
		}
		if act == actSkipTree && w.thorough {
			act = actSkip
		} else if act == actSkipTree && a.fixed && a.siblingMask != 0 && !a.leadingName && pos+int(a.size) <= end {
			if next := u.start + int(le.Uint32(data[pos+int(a.siblingAt):])&a.siblingMask); next > pos && next <= end {
				pos = next
				continue
			}
		}
		if act == actSkip {
			if !a.fixed || a.leadingName {
				pos = u.pass(a, pos)
			} else if pos += int(a.size); pos > end {
				u.failAt(at, "the entry is truncated")
			}
			if a.children {
				w.top.nested++
			}
			continue
		}
		if !a.plain || a.children || act > actDerived || act < actMember {
			u.decodeAs(a, at, pos, &w.entry)
			pos = w.visit(&w.entry)
			continue
		}

		var name uint32
		if a.leadingName {
			name, pos = w.inlineName(u, at, pos)
		}
		body := data[pos:]
		if pos += int(a.size); pos > end {
			u.failAt(at, "the entry is truncated")
		}
		if raw := le.Uint32(body[a.nameAt:]) & a.nameMask; a.nameClass == classStrOffset && int(raw) < len(w.in.str) {
			name = raw + 1
		} else if a.nameClass == classStrOffset {
			w.strKey(u, at, uint64(raw))
		} else if a.nameClass == classStrIndex {
			name = w.indexedKey(u, at, uint64(raw))
		}
		target := le.Uint32(body[a.typeAt:]) & a.typeMask
		if a.typeMask != 0 {
			if target-1 >= uint32(end-u.start-1) {
				u.failAt(at, "the reference %#x leads to no entry", target)
			}
			target += uint32(u.start)
		}
		value := le.Uint32(body[a.valueAt:])&a.valueMask | a.value
		switch {
		case act == actMember && value < 1<<29 && w.top.kind == flat.Struct || act == actMember && value == 0:
			w.pending = append(w.pending, name, target, 8*value)
		case act == actEnumerator && a.has&(1<<slotValue) != 0:
			w.pending = append(w.pending, name, value, 0)
		case act == actParameter:
			w.pending = append(w.pending, 0, target)
		case act == actDerived && a.tag != dwarf.TagTypedef:
			w.addNode(at, 0, flat.Info(derivedKinds[a.tag&0x3f], 0), target)
		case act == actDerived && name != 0:
			w.addNode(at, name, flat.Info(flat.Typedef, 0), target)
		default:
			u.decode(at, &w.entry)
			w.visit(&w.entry)
		}
	}
	if len(w.frames) > 1 {
		u.failAt(w.top.pos, "the unit ends among this entry's children")
	}
}

// items reads a run of quick entries into the innermost frame, and returns
// where the run ends. Most of all entries pass through here.
func (w *worker) items(u *unit, pos int) int {
	data, abbrevs, pending := u.Data, u.abbrevs.dense, w.pending
	abbrevs = abbrevs[:min(len(abbrevs), 0x80)]
	collects, start, size, strings := w.top.collects, uint32(u.start), uint32(len(data)-u.start), uint32(len(w.in.str))
	le := binary.LittleEndian
	if w.top.kind == flat.Union {
		return pos
	}
	for pos+quickSpan <= len(data) {
		b := (*[quickSpan]byte)(data[pos:])
		if int(b[0]) >= len(abbrevs) {
			break
		}
		a := &abbrevs[b[0]]
		if !a.quick || a.action != collects {
			break
		}
		name, target := le.Uint32(b[1+a.nameAt%maxQuick:]), le.Uint32(b[1+a.typeAt%maxQuick:])
		value := le.Uint32(b[1+a.valueAt%maxQuick:])&a.valueMask | a.value
		if collects == actEnumerator && name < strings {
			pending = append(pending, name+1, value, 0)
		} else if collects == actMember && name < strings && target-1 < size-1 && value < 1<<29 {
			pending = append(pending, name+1, start+target, 8*value)
		} else {
			break
		}
		pos += 1 + int(a.size)
	}
	w.pending = pending
	return pos
}

// visit handles any entry, and returns where the walk goes on.
func (w *worker) visit(e *entry) int {
	depth := len(w.frames)
	switch e.action {
	case actSkipTree:
		next := int(w.ref(e, slotSibling))
		if next < e.next || next > len(e.unit.Data) {
			e.failf("its sibling does not follow it")
		}
		return next
	case actMember:
		w.member(e)
	case actEnumerator:
		w.enumerator(e)
	case actParameter:
		w.pending = append(w.pending, 0, w.ref(e, slotType))
	case actDerived:
		w.derived(e)
	case actComposite:
		w.composite(e)
	case actType:
		w.otherType(e)
	case actPart:
		w.part(e)
	case actScope:
		if e.children {
			name := w.name(e, slotName)
			if name == 0 {
				name = w.keyOf([]byte("(anonymous)"))
			}
			w.push(e, frame{node: -1, scope: w.qualified(name)})
		}
	case actFunction:
		w.functionEntries = append(w.functionEntries, uint32(e.pos))
	case actVariable:
		if w.in.variables.size > 0 && !e.unit.skipped {
			w.variable(e)
		}
	}
	if e.children && len(w.frames) == depth {
		w.top.nested++
	}
	return e.next
}

func (w *worker) push(e *entry, f frame) {
	if len(w.frames) == maxNesting {
		e.failf("types are nested over %d deep", maxNesting)
	}
	f.pos, f.local = e.pos, w.inFunction()
	f.start, f.bitfields, f.tags = len(w.pending), len(w.bitfields), len(w.tags)
	w.frames = append(w.frames, f)
	w.top = &w.frames[len(w.frames)-1]
}

func (w *worker) inFunction() bool { return w.top.local || w.top.nested > 0 }

// open starts the node of a type whose children add to its record. One with no
// children is finished at once.
func (w *worker) open(e *entry, collects action, record ...uint32) {
	node := w.reserveNode(e.pos)
	w.push(e, frame{collects: collects, kind: flat.Record(record).Kind(), node: node, scope: w.top.scope})
	w.pending = append(w.pending, record...)
	if !e.children {
		w.close(e.unit)
	}
}

// close finishes the innermost frame.
func (w *worker) close(u *unit) {
	f := w.top
	if f.node >= 0 {
		rec := flat.Record(w.pending[f.start:])
		switch f.kind {
		case flat.Struct, flat.Union:
			if rec = w.finishComposite(u, f, rec); !u.byGCC {
				w.composites = append(w.composites, composite{f.pos, f.node})
			}
		case flat.Array:
			rec = w.finishArray(rec)
		case flat.Enum:
			rec = w.finishEnum(f, rec)
		case flat.Proto:
			if rec[1] |= uint32(len(rec)-3) / 2; len(rec) > 3+2*flat.MaxItems {
				u.failAt(f.pos, "a prototype has over %d parameters", flat.MaxItems)
			}
		}
		if len(w.tags) > f.tags {
			w.applyTags(f, rec)
		}
		w.setRecord(f.node, rec)
		if tag := rec.Tag(); tag.Name != 0 {
			w.define(f.node, tag, f.local)
		}
	}
	w.pending, w.bitfields, w.tags = w.pending[:f.start], w.bitfields[:f.bitfields], w.tags[:f.tags]
	w.frames = w.frames[:len(w.frames)-1]
	w.top = &w.frames[len(w.frames)-1]
}
