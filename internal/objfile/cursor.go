package objfile

import "encoding/binary"

// Cursor reads DWARF's numbers from part of a section. At the end of its data it
// calls Fail, so its user must defer Catch or Guard.
type Cursor struct {
	Data      []byte
	Pos       int
	BigEndian bool
	// Section and Origin, the section offset of Data[0], place an error.
	Section string
	Origin  uint64
}

// Failf fails with damage at the current position.
func (c *Cursor) Failf(format string, args ...any) {
	Fail(Damaged(c.Section, c.Origin+uint64(c.Pos), format, args...))
}

// More reports whether any data is left.
func (c *Cursor) More() bool { return c.Pos < len(c.Data) }

// Seek moves to a position in Data.
func (c *Cursor) Seek(pos uint64) {
	if pos > uint64(len(c.Data)) {
		Fail(Damaged(c.Section, c.Origin+pos, "the data ends before this, at %#x", c.Origin+uint64(len(c.Data))))
	}
	c.Pos = int(pos)
}

// Take reads n bytes, without copying them.
func (c *Cursor) Take(n uint64) []byte {
	if n > uint64(len(c.Data)-c.Pos) {
		c.Failf("the data is truncated")
	}
	c.Pos += int(n)
	return c.Data[c.Pos-int(n) : c.Pos]
}

// Fixed reads an integer of up to 8 bytes.
func (c *Cursor) Fixed(width uint8) (value uint64) {
	b := c.Take(uint64(width))
	if !c.BigEndian && cap(b) >= 8 && width <= 8 {
		return binary.LittleEndian.Uint64(b[:8]) & (1<<(8*width) - 1)
	}
	for i, x := range b {
		if c.BigEndian {
			value = value<<8 | uint64(x)
		} else {
			value |= uint64(x) << (8 * i)
		}
	}
	return value
}

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() uint64 {
	if c.Pos < len(c.Data) && c.Data[c.Pos] < 0x80 {
		c.Pos++
		return uint64(c.Data[c.Pos-1])
	}
	value, _ := c.leb()
	return value
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	value, bits := c.leb()
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

func (c *Cursor) leb() (value uint64, bits uint) {
	for c.Pos < len(c.Data) && bits < 160 {
		b := c.Data[c.Pos]
		c.Pos++
		value |= uint64(b&0x7f) << bits
		if bits += 7; b < 0x80 {
			return value, bits
		}
	}
	c.Failf("a number has no end")
	return 0, 0
}

// InitialLength reads the length that starts a unit. Its form gives the size of
// the offsets in the unit: 4 bytes, or 8 in 64-bit DWARF.
func (c *Cursor) InitialLength() (length uint64, offsetSize uint8) {
	if length = c.Fixed(4); length == 0xffffffff {
		return c.Fixed(8), 8
	}
	return length, 4
}
