package reader

import (
	"debug/dwarf"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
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
func (w *worker) walk(u *unit) {
	w.frames = append(w.frames[:0], frame{node: -1})
	w.top = &w.frames[0]
	for pos := w.quickEntries(u, u.firstChild); pos < len(u.Data); pos = w.quickEntries(u, pos) {
		a, body := u.abbrevAt(pos)
		switch {
		case a == nil && body > pos+1:
			u.failAt(pos, "abbreviation 0 is padded")
		case a == nil:
			if pos = body; w.top.nested > 0 {
				w.top.nested--
			} else if len(w.frames) > 1 {
				w.close(u)
			}
		case w.skips(a.action):
			if pos = u.pass(a, body); a.children {
				w.top.nested++
			}
		default:
			u.decodeAs(a, pos, body, &w.entry)
			pos = w.visit(&w.entry)
		}
	}
	if len(w.frames) > 1 {
		u.failAt(w.top.pos, "the unit ends among this entry's children")
	}
}

// skips reports whether an entry means nothing where the walk is.
func (w *worker) skips(act action) bool {
	isItem := act >= actMember && act <= actParameter
	return act == actSkip || act == actSkipTree && w.thorough || isItem && (act != w.top.collects || w.top.nested > 0) ||
		act == actVariable && w.in.variables.size == 0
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
		if !e.unit.skipped {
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
