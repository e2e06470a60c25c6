package reader

import (
	"math/bits"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Unit after unit has the same types, and looking one up in the worker's table costs three
// cache misses. These are short cuts to the same answers.

// memo remembers the ID of a pointer, a qualifier, a typedef or a tag's first hole.
// For a hole, target is the canonical key of its name.
type memo struct{ name, info, target, id uint32 }

func (w *worker) resetMemos(shapes int) {
	size := 1 << min(bits.Len(uint(shapes)), 16)
	w.memos = slices.Grow(w.memos[:0], size)[:size]
	clear(w.memos)
	w.fillings = w.fillings[:0]
}

// memoFor keeps the pointers to neighbouring shapes side by side.
func (w *worker) memoFor(name, info, target uint32) *memo {
	return &w.memos[int(name*0x9e3779b1>>12+2*target+info>>27&1)&(len(w.memos)-1)]
}

// firstHole returns the hole of a tag's ordinal 0, and the canonical key of its name.
// If that is empty there is no hole.
func (w *worker) firstHole(tag flat.Tag) (hole, name uint32) {
	m := w.memoFor(tag.Name, 0, 0)
	if info := flat.Info(tag.Kind, 0); m.name != tag.Name || m.info != info {
		if name = w.canonical(tag.Name); name == 0 {
			return 0, 0
		}
		*m = memo{tag.Name, info, name, w.hole(flat.Tag{Name: name, Kind: tag.Kind}, 0)}
	}
	w.note(m.id)
	return m.id, m.target
}

// labelSimple labels most of what structs refer to, kind by kind, so that they find it ready.
// Short loops with no recursion let the cache misses overlap.
func (w *worker) labelSimple() {
	w.labelDerived()
	w.labelDerived()
	for _, index := range w.prototypes {
		n := &w.nodes[index]
		shape := w.words[n.start:n.end]
		rec := flat.Record(shape[1:])
		at, to, step := rec.Refs()
		ready := true
		for i := at; i < to && ready; i += step {
			ready = rec[i] == 0 || knownLabel(rec[i], w.isNode, w.ranks, w.labels) != 0
		}
		if !ready {
			continue
		}
		for ; at < to; at += step {
			rec[at] = knownLabel(rec[at], w.isNode, w.ranks, w.labels)
		}
		n.end, w.labels[index] = n.start, w.keep(shape)
	}
	w.labelDerived()
	for _, t := range w.tagged {
		if hole := w.labels[t.node]; int(hole) < len(w.fillings) && w.fillings[hole] != 0 {
			w.touched += w.shapes.At(w.fillings[hole])[0]
		}
	}
}

// labelDerived labels the pointers and the like whose targets have labels, and keeps the others listed.
func (w *worker) labelDerived() {
	isNode, ranks, labels := w.isNode, w.ranks, w.labels
	waiting, ready := w.derivedNodes[:0], w.readyNodes[:0]
	for _, d := range w.derivedNodes {
		target := knownLabel(d.target, isNode, ranks, labels)
		if target == 0 && d.target != 0 {
			waiting = append(waiting, d)
			continue
		}
		d.target = target
		ready, w.touched = append(ready, d), w.touched+w.memoFor(d.name, d.info, target).id
	}
	for _, d := range ready {
		if w.in.repeatsNames {
			d.name = w.canonical(d.name)
		}
		w.nodes[d.id].start = w.nodes[d.id].end
		if m := w.memoFor(d.name, d.info, d.target); m.name == d.name && m.info == d.info && m.target == d.target {
			labels[d.id] = m.id
			w.note(m.id)
		} else {
			labels[d.id] = w.keep([]uint32{0, d.name, d.info, d.target})
		}
	}
	w.derivedNodes, w.readyNodes = waiting, ready
}

// keep interns a shape and notes that this job has it.
func (w *worker) keep(shape []uint32) (id uint32) {
	switch hole := shape[0]; {
	case hole == 0 && len(shape) == 4 && derivedKind(flat.Record(shape[1:]).Kind()):
		m := w.memoFor(shape[1], shape[2], shape[3])
		if m.name != shape[1] || m.info != shape[2] || m.target != shape[3] {
			*m = memo{shape[1], shape[2], shape[3], w.shapes.Interner.Intern(shape)}
		}
		id = m.id
	case hole == 0:
		id = w.shapes.Intern(shape)
	case hole == private:
		id = w.shapes.Interner.Intern(shape)
	default: // a hole is mostly filled as it was last time
		for int(hole) >= len(w.fillings) {
			w.fillings = append(w.fillings, 0)
		}
		if id = w.fillings[hole]; id == 0 || !w.shapes.Holds(id, shape) {
			id = w.shapes.Interner.Intern(shape)
			w.fillings[hole] = id
		}
	}
	if int(id>>6) == len(w.inJob) {
		w.inJob, w.filled = append(w.inJob, 0), append(w.filled, 0)
	}
	w.note(id)
	return id
}

func derivedKind(k flat.Kind) bool { return k == flat.Pointer || k.Alias() }

func (w *worker) note(id uint32) { w.inJob[id>>6] |= 1 << (id & 63) }
