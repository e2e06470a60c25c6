package inflate

import "math/bits"

// A symbol is what a Huffman code stands for, with the code's width. Zero is none.
type symbol uint32

// The kinds of symbol. A match is its length or its distance.
const (
	literal symbol = 1 << (8 + iota)
	match
	endOfBlock
)

func newSymbol(kind symbol, base, extra int) symbol { return kind | symbol(base<<16|extra<<4) }

func (s symbol) width() uint { return uint(s & 15) }

// extra is how many bits follow the code, to be added to base.
func (s symbol) extra() uint { return uint(s >> 4 & 15) }
func (s symbol) base() int   { return int(s >> 16) }

func literalOrLength(n int) symbol {
	switch {
	case n < 256:
		return newSymbol(literal, n, 0)
	case n == 256:
		return endOfBlock
	case n < 265:
		return newSymbol(match, n-254, 0)
	case n < 285:
		extra := (n - 261) / 4
		return newSymbol(match, 3+(4+(n-265)%4)<<extra, extra)
	case n == 285:
		return newSymbol(match, 258, 0)
	}
	return 0
}

func distance(n int) symbol {
	switch {
	case n < 4:
		return newSymbol(match, n+1, 0)
	case n < 30:
		return newSymbol(match, 1+(2+n%2)<<(n/2-1), n/2-1)
	}
	return 0
}

const (
	maxWidth   = 15
	quickWidth = 11
	quickMask  = 1<<quickWidth - 1
)

// A code is a canonical Huffman code.
type code struct {
	quick   [1 << quickWidth]symbol // by the next bits; zero for a wider code
	counts  [maxWidth + 1]int       // by width
	ordered [288]symbol             // by code
}

// set makes the code from the width for each symbol, and reports whether there is one.
func (c *code) set(widths []uint8, meaning func(int) symbol) bool {
	clear(c.quick[:])
	clear(c.counts[:])
	for _, width := range widths {
		c.counts[width]++
	}
	var next, place [maxWidth + 2]int
	for width := 1; width <= maxWidth; width++ {
		if next[width]+c.counts[width] > 1<<width {
			return false
		}
		next[width+1], place[width+1] = (next[width]+c.counts[width])<<1, place[width]+c.counts[width]
	}
	for n, width := range widths {
		if width == 0 {
			continue
		}
		s := meaning(n) | symbol(width)
		c.ordered[place[width]] = s
		if width <= quickWidth {
			for i := int(bits.Reverse16(uint16(next[width])) >> (16 - width)); i < len(c.quick); i += 1 << width {
				c.quick[i] = s
			}
		}
		next[width]++
		place[width]++
	}
	return true
}

// slow finds a code of any width, a bit at a time.
func (c *code) slow(input uint64) symbol {
	var rank, place int // among the codes of one width, and of the first of those
	for _, count := range c.counts[1:] {
		if rank = rank<<1 | int(input&1); rank < count {
			return c.ordered[place+rank]
		}
		rank, place, input = rank-count, place+count, input>>1
	}
	return 0
}

func (d *decoder) useFixedCodes() {
	var widths [288 + 32]uint8
	for n := range widths {
		switch {
		case n >= 288:
			widths[n] = 5
		case n < 144 || n >= 280:
			widths[n] = 8
		case n < 256:
			widths[n] = 9
		default:
			widths[n] = 7
		}
	}
	d.literals.set(widths[:288], literalOrLength)
	d.distances.set(widths[288:], distance)
}

// readCodes reads a block's own codes, whose widths are in a code of their own.
func (d *decoder) readCodes() error {
	literals, distances, given := d.take(5)+257, d.take(5)+1, d.take(4)+4
	var widthsOfWidths [19]uint8
	for _, n := range []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}[:given] {
		if !d.refill() {
			return errTruncated
		}
		widthsOfWidths[n] = uint8(d.take(3))
	}
	if !d.literals.set(widthsOfWidths[:], literalOrLength) {
		return errInvalid
	}
	widths := make([]uint8, 0, 512)
	for len(widths) < literals+distances {
		if !d.refill() {
			return errTruncated
		}
		s := d.literals.quick[d.bits&quickMask]
		d.take(s.width())
		width, times := uint8(0), 1
		switch n := s.base(); {
		case s == 0 || n == 16 && len(widths) == 0:
			return errInvalid
		case n == 16:
			width, times = widths[len(widths)-1], 3+d.take(2)
		case n == 17:
			times = 3 + d.take(3)
		case n == 18:
			times = 11 + d.take(7)
		default:
			width = uint8(n)
		}
		for range times {
			widths = append(widths, width)
		}
	}
	if len(widths) > literals+distances || !d.literals.set(widths[:literals], literalOrLength) || !d.distances.set(widths[literals:], distance) {
		return errInvalid
	}
	return nil
}
