package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

// Decode returns the value at the start of data, which it does not keep.
func (c *Codec) Decode(data []byte) (starlark.Value, error) { return c.decodeChecked(data, 0) }

// DecodeKey is Decode with tuples in place of lists, so that the value can be
// the key of a dict.
func (c *Codec) DecodeKey(data []byte) (starlark.Value, error) { return c.decodeChecked(data, asKey) }

// View is Decode without the copy: records keep data, which must never change.
func (c *Codec) View(data []byte) (starlark.Value, error) { return c.decodeChecked(data, keepData) }

type mode uint8

const (
	keepData mode = 1 << iota
	asKey
)

func (c *Codec) decodeChecked(data []byte, how mode) (starlark.Value, error) {
	if len(data) < c.size {
		return nil, c.tooShort(data)
	}
	return c.decode(data[:c.size], how)
}

func (c *Codec) tooShort(data []byte) error {
	return fmt.Errorf("%s takes %d bytes, but there are %d", btfbuilder.Name(c.typ), c.size, len(data))
}

func (c *Codec) decode(data []byte, how mode) (starlark.Value, error) {
	if c.bigEndian {
		c, data = c.littleEndian(), slices.Clone(data)
		slices.Reverse(data)
	}
	switch c.form {
	case formInt:
		return c.integer(data), nil
	case formBool:
		return c.integer(data).Truth(), nil
	case formFloat:
		return starlark.Float(float(data)), nil
	case formString:
		text, _, _ := bytes.Cut(data, []byte{0})
		return starlark.String(text), nil
	case formBytes:
		return starlark.Bytes(data), nil
	case formRecord:
		if how&keepData == 0 {
			data = bytes.Clone(data)
		}
		return &Record{codec: c, data: data}, nil
	case formCustom:
		return c.custom.Decode(data)
	case formTuple:
		how |= asKey
	}
	items := make(starlark.Tuple, c.parts())
	for i := range items {
		part, err := c.part(i), error(nil)
		if items[i], err = part.decode(part.in(data), how); err != nil {
			return nil, err
		}
	}
	if how&asKey != 0 {
		return items, nil
	}
	return frozenList(items), nil
}

// frozenList makes m[key][0] = 1 an error, where it would change only a copy.
func frozenList(items []starlark.Value) starlark.Value {
	list := starlark.NewList(items)
	list.Freeze()
	return list
}

// parts counts the elements of an array, or else the fields.
func (c *Codec) parts() int { return c.length + len(c.fields) }

func (c *Codec) part(i int) field {
	if c.element != nil {
		return field{Codec: c.element, offset: i * c.element.size}
	}
	return c.fields[i]
}

func float(data []byte) float64 {
	if len(data) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}

func (c *Codec) integer(data []byte) starlark.Int {
	if len(data) > 8 {
		return starlark.MakeBigInt(c.wideInteger(data))
	}
	top := word(data) << (64 - c.width - c.shift)
	if c.signed {
		return starlark.MakeInt64(int64(top) >> (64 - c.width))
	}
	return starlark.MakeUint64(top >> (64 - c.width))
}

func word(data []byte) (w uint64) {
	switch len(data) {
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	for i, b := range data {
		w |= uint64(b) << (8 * i)
	}
	return w
}

func (c *Codec) wideInteger(data []byte) *big.Int {
	bigEndian := slices.Clone(data)
	slices.Reverse(bigEndian)
	n := new(big.Int).SetBytes(bigEndian)
	span := new(big.Int).Lsh(big.NewInt(1), c.width)
	n.Mod(n.Rsh(n, c.shift), span)
	if c.signed && n.Bit(int(c.width)-1) == 1 {
		n.Sub(n, span)
	}
	return n
}
