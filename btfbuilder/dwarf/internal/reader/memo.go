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
	size := 1 << min(bits.Len(uint(shapes)), 15)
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

// labelDerived labels the pointers and the like whose targets have labels.
// A struct often comes before them, and then finds them ready.
func (w *worker) labelDerived() {
	isNode, ranks, labels := w.isNode, w.ranks, w.labels
	for _, index := range w.derivedNodes {
		n := &w.nodes[index]
		shape := (*[4]uint32)(w.words[n.start:])
		if target := knownLabel(shape[3], isNode, ranks, labels); target != 0 {
			w.touched += w.memoFor(shape[1], shape[2], target).id
		}
	}
	for _, index := range w.derivedNodes {
		n := &w.nodes[index]
		shape := (*[4]uint32)(w.words[n.start:])
		target := knownLabel(shape[3], isNode, ranks, labels)
		if target == 0 && shape[3] != 0 {
			continue
		}
		if w.in.repeatsNames {
			shape[1] = w.canonical(shape[1])
		}
		n.end, shape[3] = n.start, target
		if m := w.memoFor(shape[1], shape[2], target); m.name == shape[1] && m.info == shape[2] && m.target == target {
			labels[index] = m.id
			w.note(m.id)
		} else {
			labels[index] = w.keep(shape[:])
		}
	}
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
