package codec

import (
	"bytes"
	"math"
	"strconv"
)

// A Speller appends the text of one member of a record, which is not escaped.
type Speller func(text, record []byte) []byte

// Speller gives nil unless the member is a string, or an int of up to 64 bits. appendInt, if given, spells the int.
func (c *Codec) Speller(name string, appendInt func([]byte, int64) []byte) Speller {
	i, ok := c.fieldIndex[name]
	if !ok || c.form != formRecord {
		return nil
	}
	switch f := c.fields[i]; {
	case f.form == formString:
		return func(text, record []byte) []byte {
			chars, _, _ := bytes.Cut(f.in(record), []byte{0})
			return append(text, chars...)
		}
	case f.form == formInt && f.size <= 8 && !f.bigEndian:
		return func(text, record []byte) []byte {
			top := word(f.in(record)) << (64 - f.width - f.shift)
			n := int64(top) >> (64 - f.width)
			if !f.signed {
				if top >>= 64 - f.width; top > math.MaxInt64 {
					return strconv.AppendUint(text, top, 10)
				}
				n = int64(top)
			}
			if appendInt != nil {
				return appendInt(text, n)
			}
			return strconv.AppendInt(text, n, 10)
		}
	}
	return nil
}
