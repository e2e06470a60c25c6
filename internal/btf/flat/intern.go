package flat

import (
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

var (
	recordSeed = rand.Uint64()
	// hashMask is cleared by tests, to show that equal hashes merge nothing.
	hashMask = ^uint32(0)
)

// Interner numbers distinct word sequences from 1, in order of first sight.
// The zero value is empty and ready.
type Interner struct {
	list  Records
	slots slots
}

// Reset empties the interner, leaving room for so many records and words.
func (in *Interner) Reset(records, words int) {
	in.list.Reset(records, words)
	in.slots = newSlots(in.slots, records)
}

// Last returns the highest ID in use.
func (in *Interner) Last() uint32 { return uint32(in.list.Len()) }

// Words returns the total length of the sequences.
func (in *Interner) Words() int { return len(in.list.Words) }

// At returns the sequence with the given ID.
func (in *Interner) At(id uint32) []uint32 { return in.list.At(id - 1) }

// Holds reports whether these are the words with an ID.
func (in *Interner) Holds(id uint32, words []uint32) bool { return equal(in.At(id), words) }

// Intern returns the ID of words, copying them if they are new.
func (in *Interner) Intern(words []uint32) uint32 {
	if in.slots.crowded(in.list.Len() + 1) {
		in.slots = in.slots.doubled()
	}
	hash := hashWords(words)
	if id := in.find(hash, words); id != 0 {
		return id
	}
	in.list.Add(words...)
	in.slots.put(uint64(hash)<<32 | uint64(in.Last()))
	return in.Last()
}

// Predictor interns sequences that mostly come in an order seen before, as the
// types of one header do in unit after unit. A right guess costs one comparison
// with nearby memory, in place of a hash and three cache misses.
type Predictor struct {
	Interner
	last    uint32
	follows []uint32 // by ID: what came next last time
}

// Reset is like an Interner's.
func (p *Predictor) Reset(records, words int) {
	p.Interner.Reset(records, words)
	p.last, p.follows = 0, append(emptied(p.follows, 1+records), 0)
}

// Intern is like an Interner's.
func (p *Predictor) Intern(words []uint32) uint32 {
	id := p.follows[p.last]
	if id == 0 || !equal(p.At(id), words) {
		for id = p.Interner.Intern(words); int(id) >= len(p.follows); {
			p.follows = append(p.follows, 0)
		}
		p.follows[p.last] = id
	}
	p.last = id
	return id
}

// equal compares as bytes, which the runtime does many at a time.
func equal(a, b []uint32) bool {
	text := func(w []uint32) string { return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(w))), 4*len(w)) }
	return text(a) == text(b)
}

func (in *Interner) find(hash uint32, words []uint32) uint32 {
	mask := uint32(len(in.slots) - 1)
	for i := hash & mask; in.slots[i] != 0; i = (i + 1) & mask {
		if id := uint32(in.slots[i]); uint32(in.slots[i]>>32) == hash && equal(in.At(id), words) {
			return id
		}
	}
	return 0
}

const odd = 0x9e3779b97f4a7c15

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

func hashWords(w []uint32) uint32 {
	h := recordSeed
	for ; len(w) >= 4; w = w[4:] {
		h = mix((uint64(w[0])|uint64(w[1])<<32)^odd, (uint64(w[2])|uint64(w[3])<<32)^h)
	}
	var a, b uint64
	switch len(w) {
	case 3:
		b = uint64(w[2])
		fallthrough
	case 2:
		a = uint64(w[1]) << 32
		fallthrough
	case 1:
		a |= uint64(w[0])
	}
	return uint32(mix(mix(a^odd, b^h), odd)) & hashMask
}
