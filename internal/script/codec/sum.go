package codec

import (
	"math/big"
	"math/bits"
	"slices"

	"go.starlark.net/starlark"
)

// Sum adds values member by member and element by element. Sums are exact, so
// they may be too large for the type, and an array of u8 adds up to a list.
//
// What cannot be added (a string, pointer, enum or bool) gives the value that
// all who set it agree on, or None if they differ. Sum does not keep values.
func (c *Codec) Sum(values [][]byte) (starlark.Value, error) {
	for _, data := range values {
		if len(data) < c.size {
			return nil, c.tooShort(data)
		}
	}
	return field{Codec: c}.sum(values)
}

func (f field) sum(values [][]byte) (starlark.Value, error) {
	switch {
	case f.bigEndian:
		reversed := make([][]byte, len(values))
		for i, data := range values {
			reversed[i] = slices.Clone(f.in(data))
			slices.Reverse(reversed[i])
		}
		return field{Codec: f.littleEndian()}.sum(reversed)
	case f.quantity:
		return f.sumInts(values), nil
	case f.form == formFloat:
		var total float64
		for _, data := range values {
			total += float(f.in(data))
		}
		return starlark.Float(total), nil
	case f.form == formString, f.element == nil && f.fieldIndex == nil:
		return f.agreed(values)
	}
	sums := make(starlark.Tuple, f.parts())
	for i := range sums {
		part, err := f.part(i), error(nil)
		part.offset += f.offset
		if sums[i], err = part.sum(values); err != nil {
			return nil, err
		}
	}
	switch f.form {
	case formRecord:
		return &Record{codec: f.Codec, sums: &sums}, nil
	case formTuple:
		return sums, nil
	}
	return frozenList(sums), nil
}

func (f field) sumInts(values [][]byte) starlark.Int {
	if f.size > 8 {
		total := new(big.Int)
		for _, data := range values {
			total.Add(total, f.wideInteger(f.in(data)))
		}
		return starlark.MakeBigInt(total)
	}
	var low uint64
	var high int64
	for _, data := range values {
		top := word(f.in(data)) << (64 - f.width - f.shift)
		n := top >> (64 - f.width)
		if f.signed {
			n, high = uint64(int64(top)>>(64-f.width)), high+int64(top)>>63
		}
		var carry uint64
		low, carry = bits.Add64(low, n, 0)
		high += int64(carry)
	}
	if high == 0 {
		return starlark.MakeUint64(low)
	}
	return starlark.MakeInt64(high).Lsh(64).Add(starlark.MakeUint64(low))
}

func (f field) agreed(values [][]byte) (starlark.Value, error) {
	var agreed starlark.Value
	for _, data := range values {
		if !f.isSet(f.in(data)) {
			continue
		}
		value, err := f.decode(f.in(data), 0)
		if err != nil {
			return nil, err
		}
		if agreed == nil {
			agreed = value
		} else if same, err := starlark.Equal(agreed, value); !same {
			return starlark.None, err
		}
	}
	if agreed == nil {
		return f.decode(make([]byte, f.size), 0)
	}
	return agreed, nil
}

func (c *Codec) isSet(data []byte) bool {
	if c.width > 0 {
		return c.integer(data).Sign() != 0
	}
	if c.form == formString {
		data = data[:min(len(data), 1)]
	}
	for _, b := range data {
		if b != 0 {
			return true
		}
	}
	return false
}
