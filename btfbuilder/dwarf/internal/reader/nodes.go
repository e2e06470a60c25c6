package reader

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// A job's types are first nodes, which refer to each other by position, and
// then shapes, which the worker keeps only once however many jobs have them.
//
// A shape refers to a named struct, union or enum through a hole, which holds
// only its tag. That leaves no cycles, so shapes can be interned bottom-up, and
// it makes a unit that only declares a struct agree with one that defines it.
// Nothing is lost: each job lists its shapes, and a definition's shape says
// which hole it fills.
//
// A shape is one word followed by a flat.Record. The word is the hole that it
// fills, or 0, or private. A hole's record has the kind Void, the tag's kind in
// word 2, and in word 3 an ordinal that tells a job's namesakes apart.
const (
	private     = ^uint32(0) // a function's prototype, which is output only with the function
	neverFilled = ^uint32(0) // an ordinal
)

// node is where a type's shape is in worker.words. The two are equal once that is interned.
//
// Its label, in worker.labels, is how others refer to it: a hole or a shape; 0 or busy until known.
type node struct{ start, end uint32 }

const (
	busy = ^uint32(0)
	// extraRef marks a reference to a node that has no entry, by index in worker.extras.
	extraRef = 1 << 31
	// maxDepth is where interning cuts a chain of types, to keep the stack small.
	maxDepth = 500
)

// reserveNode makes the node of the entry at pos. Nodes are in order of position.
func (w *worker) reserveNode(pos int) int {
	w.isNode[pos>>6] |= 1 << (pos & 63)
	w.nodes = append(w.nodes, node{})
	return len(w.nodes) - 1
}

func (w *worker) store(first uint32, record []uint32) node {
	start := len(w.words)
	w.words = append(append(w.words, first), record...)
	return node{start: uint32(start), end: uint32(len(w.words))}
}

func (w *worker) setRecord(index int, record []uint32) { w.nodes[index] = w.store(0, record) }

func (w *worker) addNode(pos int, record ...uint32) { w.setRecord(w.reserveNode(pos), record) }

// addExtra makes a node that no entry stands for, and returns a reference to it.
func (w *worker) addExtra(record ...uint32) uint32 {
	w.extras = append(w.extras, w.store(0, record))
	return extraRef | uint32(len(w.extras)-1)
}

// canonical returns the one key that a text has in this worker's own strings.
func (w *worker) canonical(key uint32) uint32 {
	if key == 0 || key&keyLocal != 0 {
		return key
	}
	cached := &w.canonicalKeys[key*0x9e3779b1>>(32-canonicalBits)]
	if cached.key != key {
		cached.key, cached.canonical = key, w.keyOf(w.text(key))
	}
	return cached.canonical
}

const canonicalBits = 14

func (w *worker) hole(tag flat.Tag, ordinal uint32) uint32 {
	return w.keep([]uint32{0, tag.Name, flat.Info(flat.Void, 0), uint32(tag.Kind), ordinal})
}

// tagged is a node that declares or defines a tag.
type tagged struct {
	node, name uint32
	kind       flat.Kind
	defines    bool
	private    bool // it does not take part in the tag's first hole
}

// declare makes the node of a declaration. In one unit it means that unit's
// definition; among several, nothing is assumed.
func (w *worker) declare(pos int, tag flat.Tag) {
	w.tagged = append(w.tagged, tagged{uint32(w.reserveNode(pos)), tag.Name, tag.Kind, false, len(w.units) > 1 || w.inFunction()})
}

// define makes a node fill a hole of its own. The first hole of a tag is for
// the definition that the whole unit sees.
func (w *worker) define(index int, tag flat.Tag, local bool) {
	w.tagged = append(w.tagged, tagged{uint32(index), tag.Name, tag.Kind, true, local})
}

// labelTagged gives those nodes their holes.
func (w *worker) labelTagged() {
	for _, t := range w.tagged { // so that the cache misses overlap
		w.touched += w.memoFor(t.name, 0, 0).id
	}
	for _, t := range w.tagged {
		var hole uint32
		tag := flat.Tag{Name: t.name, Kind: t.kind}
		if t.private {
			tag.Name = w.canonical(tag.Name)
		} else {
			hole, tag.Name = w.firstHole(tag)
		}
		if !t.defines {
			if hole == 0 {
				hole = w.hole(flat.Tag{Name: cmp.Or(tag.Name, w.keyOf([]byte("__unnamed__"))), Kind: t.kind}, neverFilled)
			}
			w.labels[t.node] = hole
			continue
		}
		shape := w.words[w.nodes[t.node].start:]
		if shape[1] = tag.Name; tag.Name == 0 {
			continue
		}
		if t.private || w.filled[hole>>6]>>(hole&63)&1 != 0 {
			w.namesakes[tag]++
			hole = w.hole(tag, w.namesakes[tag])
		}
		w.filled[hole>>6] |= 1 << (hole & 63)
		w.labels[t.node], shape[0] = hole, hole
	}
}

// rankNodes lets references be followed, once all the job's nodes are made.
func (w *worker) rankNodes() {
	w.ranks = w.ranks[:0]
	total := 0
	for _, word := range w.isNode {
		w.ranks, total = append(w.ranks, uint32(total)), total+bits.OnesCount64(word)
	}
	w.firstExtra, w.nodes = len(w.nodes), append(w.nodes, w.extras...)
}

// internNodes turns all the job's nodes into shapes.
func (w *worker) internNodes() {
	w.labels = slices.Grow(w.labels[:0], len(w.nodes))[:len(w.nodes)]
	clear(w.labels)
	w.labelTagged()
	w.labelSimple()
	for i, n := range w.nodes {
		if n.start != n.end && w.words[n.start+2] != flat.Info(flat.Void, 0) {
			w.intern(i, 0)
		}
	}
}

// knownLabel returns the label of the entry at a position, if it has one yet, and else 0 or busy.
func knownLabel(pos uint32, isNode []uint64, ranks, labels []uint32) uint32 {
	if int(pos>>6) < len(isNode) {
		if word := isNode[pos>>6] << (63 - pos&63); int64(word) < 0 {
			return labels[int(ranks[pos>>6])+bits.OnesCount64(word)-1]
		}
	}
	return 0
}

func (w *worker) nodeIndex(ref uint32) int {
	if ref&extraRef != 0 {
		return w.firstExtra + int(ref&^extraRef)
	}
	word, bit := w.isNode[ref>>6], uint64(1)<<(ref&63)
	if word&bit == 0 {
		w.notAType(ref)
	}
	return int(w.ranks[ref>>6]) + bits.OnesCount64(word&(bit-1))
}

func (w *worker) notAType(pos uint32) {
	w.unitAt(pos).failAt(int(pos), "this is referred to as a type, but no type starts here")
}

// labelOf returns what stands for a reference in a shape. That is 0 for void.
func (w *worker) labelOf(ref uint32, depth int) uint32 {
	for hops := 0; ref != 0; hops++ {
		index := w.nodeIndex(ref)
		n, label := w.nodes[index], &w.labels[index]
		if *label != 0 && *label != busy {
			return *label
		}
		if *label == 0 && w.words[n.start+2] == flat.Info(flat.Void, 0) { // an alias
			if hops == maxChain {
				w.unitAt(ref).failAt(int(ref), "the type is defined by itself")
			}
			ref = w.words[n.start+3]
			continue
		}
		if *label == busy || depth == maxDepth {
			w.namesakes[flat.Tag{}]++
			*label = w.hole(flat.Tag{}, w.namesakes[flat.Tag{}])
			w.words[n.start] = *label
		} else {
			w.intern(index, depth+1)
		}
		return *label
	}
	return 0
}

func (w *worker) intern(index, depth int) {
	n, label := &w.nodes[index], &w.labels[index]
	shape := w.words[n.start:n.end]
	if n.end = n.start; *label == 0 {
		*label = busy
	}
	rec := flat.Record(shape[1:])
	for at, to, step := rec.Refs(); at < to; at += step {
		if at = w.labelKnown(rec[:to], at, step); at < to {
			rec[at] = w.labelOf(rec[at], depth)
		}
	}
	if w.in.repeatsNames {
		rec.Rename(w.canonical)
	}
	if id := w.keep(shape); *label == busy {
		*label = id
	}
}

// labelKnown replaces references by labels, and stops at the first that has none yet.
func (w *worker) labelKnown(refs []uint32, at, step int) int {
	isNode, ranks, labels := w.isNode, w.ranks, w.labels
	for ; at < len(refs); at += step {
		label := knownLabel(refs[at], isNode, ranks, labels)
		if label+1 <= 1 {
			break
		}
		refs[at] = label
	}
	return at
}
