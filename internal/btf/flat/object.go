package flat

import (
	"slices"
)

// WholeStrings is WithoutSuffixes for the .BTF of a BPF object, whose .BTF.ext section has strings in
// it too. It returns the new .BTF, or nil if the old one will do, and changes ext to suit it.
func (t *Table) WholeStrings(ext []byte) []byte {
	out := &Table{bigEndian: t.bigEndian, strings: slices.Clip(t.strings), types: Records{slices.Clone(t.types.Words), t.types.ends}}
	copies := map[uint32]uint32{}
	whole := func(offset uint32) uint32 {
		if offset == 0 || int(offset) >= len(t.strings) || t.strings[offset-1] == 0 || len(out.strings) > mostStrings {
			return offset
		}
		if copies[offset] == 0 {
			copies[offset] = uint32(len(out.strings))
			out.strings = append(append(out.strings, t.stringAt(offset)...), 0)
		}
		return copies[offset]
	}
	for _, rec := range out.All() {
		rec.Rename(whole)
	}
	words := wordsOf(ext, t.bigEndian, false)
	for _, at := range extStrings(words) {
		words[at] = whole(words[at])
	}
	if len(copies) == 0 {
		return nil
	}
	t.putWords(ext, words)
	return out.Marshal()
}

// mostStrings is as far as the kernel lets the offset of a name go.
const mostStrings = 1 << 24

// extStrings returns which words of a .BTF.ext section are offsets of strings, as far as it is sound.
func extStrings(words []uint32) (found []int) {
	const wordSize, firstTable = 4, 2
	if len(words) < firstTable {
		return nil
	}
	header := min(int(words[1]/wordSize), len(words))
	// The records of functions have no strings, those of lines a file and a text, and those of CO-RE a path.
	for table, fields := range [][]int{nil, {1, 2}, {2}} {
		place := firstTable + 2*table
		if place+2 > header {
			break
		}
		start := header + int(words[place]/wordSize)
		end := min(start+int(words[place+1]/wordSize), len(words))
		if start >= end || words[start] < 2*wordSize {
			continue
		}
		step := int(words[start] / wordSize)
		for at := start + 1; at+2 <= end; {
			found = append(found, at) // the name of a section of code
			count := words[at+1]
			for at += 2; count > 0 && at+step <= end; at, count = at+step, count-1 {
				for _, field := range fields {
					if field < step {
						found = append(found, at+field)
					}
				}
			}
		}
	}
	return found
}
