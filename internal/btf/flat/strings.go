package flat

import (
	"bytes"
	"hash/maphash"
	"iter"
	"math/bits"
	"unsafe"
)

// seed only places entries in hash tables. No output depends on it.
var seed = maphash.MakeSeed()

// slots is the array of an open-addressed hash table. An entry holds a hash
// above a non-zero value; zero is a free slot.
type slots []uint64

func newSlots(reuse slots, entries int) slots {
	return zeroed(reuse, 1<<bits.Len(uint(max(entries+entries/2, 15))))
}

func (s slots) crowded(entries int) bool { return entries >= len(s)-len(s)/4 }

func (s slots) put(entry uint64) {
	mask := uint32(len(s) - 1)
	i := uint32(entry>>32) & mask
	for s[i] != 0 {
		i = (i + 1) & mask
	}
	s[i] = entry
}

func (s slots) doubled() slots {
	bigger := make(slots, max(2*len(s), 16))
	for _, entry := range s {
		if entry != 0 {
			bigger.put(entry)
		}
	}
	return bigger
}

// Strings builds a string section that holds each string once.
type Strings struct {
	data  []byte
	slots slots
	count int
}

// Reset empties the section, leaving room for about so many strings.
func (s *Strings) Reset(count int) {
	*s = Strings{data: append(emptied(s.data, 16*count+1), 0), slots: newSlots(s.slots, count)}
}

// Add returns the offset of text, which must not contain a NUL.
func (s *Strings) Add(text string) uint32 {
	if text == "" {
		return 0
	}
	return s.add(uint32(maphash.String(seed, text)), text)
}

func (s *Strings) add(hash uint32, text string) uint32 {
	if offset := s.find(hash, text); offset != 0 {
		return offset
	}
	offset := uint32(len(s.data))
	s.data = append(append(s.data, text...), 0)
	s.index(hash, offset)
	return offset
}

// AddBytes is Add for a byte slice.
func (s *Strings) AddBytes(text []byte) uint32 { return s.Add(view(text)) }

func (s *Strings) index(hash, offset uint32) {
	if s.count++; s.slots.crowded(s.count) {
		s.slots = s.slots.doubled()
	}
	s.slots.put(uint64(hash)<<32 | uint64(offset))
}

func (s *Strings) find(hash uint32, text string) uint32 {
	mask := uint32(len(s.slots) - 1)
	for i := hash & mask; s.slots[i] != 0; i = (i + 1) & mask {
		if uint32(s.slots[i]>>32) != hash {
			continue
		}
		if offset := uint32(s.slots[i]); startsWithString(s.data[offset:], text) {
			return offset
		}
	}
	return 0
}

// At returns the string at an offset that Add returned.
func (s *Strings) At(offset uint32) []byte { return cString(s.data[offset:]) }

// Bytes returns all the strings, each ended by a NUL. Do not change them.
func (s *Strings) Bytes() []byte { return s.data }

// Namer adds strings in batches, and writes their offsets into records. A large
// table misses the cache twice for each string; in a batch the misses overlap.
type Namer struct {
	Strings *Strings
	Records *Records
	queue   [32]struct {
		text     string
		hash, at uint32
	}
	queued  int
	touched byte // keeps the compiler from dropping the loads that warm the cache
}

// Name has Records.Words[at] set to the offset of text by the next Flush at
// the latest. Until then text must not change.
func (n *Namer) Name(at int, text []byte) { n.name(at, view(text)) }

func (n *Namer) name(at int, text string) {
	if text == "" {
		n.Records.Words[at] = 0
		return
	}
	q := &n.queue[n.queued]
	q.text, q.at = text, uint32(at)
	if n.queued++; n.queued == len(n.queue) {
		n.Flush()
	}
}

// Flush finishes what Name has begun.
func (n *Namer) Flush() {
	queue, s := n.queue[:n.queued], n.Strings
	var touched byte
	for i := range queue {
		touched += queue[i].text[0]
	}
	for i := range queue {
		queue[i].hash = uint32(maphash.String(seed, queue[i].text))
	}
	mask := uint32(len(s.slots) - 1)
	for i := range queue {
		touched += s.data[uint32(s.slots[queue[i].hash&mask])]
	}
	for i := range queue {
		n.Records.Words[queue[i].at] = n.Strings.add(queue[i].hash, queue[i].text)
	}
	n.queued, n.touched = 0, touched
}

// compacted returns the strings that the types use, in order of first use, and
// renames the types to match. With a base they follow its strings, less those whose offsets there inBase yields.
func (s *Strings) compacted(types *Records, base *Table, inBase iter.Seq2[uint32, uint32]) []byte {
	used := make([]uint64, len(s.data)/64+1) // a bit where each used string starts
	mark := func(offset uint32) uint32 {
		used[offset>>6] |= 1 << (offset & 63)
		return offset
	}
	for i := range uint32(types.Len()) {
		types.At(i).Rename(mark)
	}
	ranks, count := make([]uint32, len(used)), 0
	for i, word := range used {
		ranks[i], count = uint32(count), count+bits.OnesCount64(word)
	}
	moved := make([]uint32, count)
	newOffset := func(at uint32) *uint32 { return &moved[int(ranks[at>>6])+bits.OnesCount64(used[at>>6]&(1<<(at&63)-1))] }
	if inBase != nil {
		for at, theirs := range inBase {
			if used[at>>6]>>(at&63)&1 != 0 {
				*newOffset(at) = theirs
			}
		}
	}
	var out []byte
	var first uint32
	if base == nil {
		out = make([]byte, 1, len(s.data))
	} else {
		first = uint32(len(base.strings))
	}
	move := func(at uint32) uint32 {
		to := newOffset(at)
		if *to == 0 {
			*to, out = first+uint32(len(out)), append(append(out, s.At(at)...), 0)
		}
		return *to
	}
	for i := range uint32(types.Len()) {
		types.At(i).Rename(move)
	}
	return out
}

func cString(b []byte) []byte { return b[:bytes.IndexByte(b, 0)] }

// view reads b as a string without copying it. The string must not be kept.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
