package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/fault"
)

// Encode writes value over the first Size bytes of data. Padding, and members
// and elements that value leaves out, become zero.
func (c *Codec) Encode(value starlark.Value, data []byte) error {
	if len(data) < c.size {
		return c.tooShort(data)
	}
	clear(data[:c.size])
	return c.encode(value, data[:c.size])
}

// partError is an error inside a value, at a path such as ".a[2].b".
type partError struct {
	path string
	err  error
}

func (e *partError) Unwrap() error { return e.err }
func (e *partError) Error() string {
	if member, ok := strings.CutPrefix(e.path, "."); ok {
		return "member " + member + ": " + e.err.Error()
	}
	return "element " + e.path + ": " + e.err.Error()
}

func (c *Codec) encodePart(i int, value starlark.Value, data []byte) error {
	part := c.part(i)
	err := part.encode(value, part.in(data))
	if err == nil {
		return nil
	}
	step := "." + part.name
	if c.form != formRecord {
		step = fmt.Sprintf("[%d]", i)
	}
	if inner := (*partError)(nil); errors.As(err, &inner) {
		return &partError{step + inner.path, inner.err}
	}
	return &partError{step, err}
}

func (c *Codec) mismatch(value starlark.Value, want string) error {
	return fmt.Errorf("got %s, want %s for %s", value.Type(), want, btfbuilder.Name(c.typ))
}

func (c *Codec) encode(value starlark.Value, data []byte) error {
	if c.bigEndian {
		c = c.littleEndian()
		slices.Reverse(data)
		defer slices.Reverse(data)
	}
	switch c.form {
	case formInt, formBool:
		n, err := c.toInt(value)
		if err != nil {
			return err
		}
		return c.putInt(n, data)
	case formFloat:
		return c.putFloat(value, data)
	case formString, formBytes:
		return c.putText(value, data)
	case formArray:
		return c.putSequence(value, data, "a list")
	case formTuple:
		return c.putSequence(value, data, "a tuple")
	case formRecord:
		return c.putRecord(value, data)
	}
	if c.custom.Encode == nil {
		return fmt.Errorf("a %s can only be read", c.custom.Typedef)
	}
	return c.custom.Encode(value, data)
}

func (c *Codec) toInt(value starlark.Value) (starlark.Int, error) {
	switch v := value.(type) {
	case starlark.Int:
		return v, nil
	case starlark.Bool:
		if v {
			return starlark.MakeInt(1), nil
		}
		return starlark.MakeInt(0), nil
	case starlark.String:
		if enum, ok := btf.As[*btf.Enum](c.typ); ok {
			var names []string
			for _, constant := range enum.Values {
				if constant.Name == string(v) {
					return EnumValue(enum, constant), nil
				}
				names = append(names, constant.Name)
			}
			return starlark.Int{}, fmt.Errorf("%s has no constant %s%s", btfbuilder.Name(c.typ), v, fault.Suggest(string(v), names))
		}
	}
	if c.form == formBool {
		return starlark.Int{}, c.mismatch(value, "a bool")
	}
	return starlark.Int{}, c.mismatch(value, "an int")
}

// EnumValue returns a constant of enum with its sign.
func EnumValue(enum *btf.Enum, constant btf.EnumValue) starlark.Int {
	if enum.Signed {
		return starlark.MakeInt64(int64(constant.Value))
	}
	return starlark.MakeUint64(constant.Value)
}

// putInt sets bits that are still zero, and leaves a bitfield's neighbours alone.
func (c *Codec) putInt(n starlark.Int, data []byte) error {
	width := c.width
	if c.form == formBool {
		width = 1
	}
	if len(data) <= 8 {
		w, fits := n.Uint64()
		if fits = fits && w>>width == 0; c.signed {
			i, ok := n.Int64()
			w, fits = uint64(i), ok && i<<(64-width)>>(64-width) == i
		}
		if fits {
			w = w << (64 - width) >> (64 - width) << c.shift
			for i := range data {
				data[i] |= byte(w >> (8 * i))
			}
			return nil
		}
	}
	span, low := new(big.Int).Lsh(big.NewInt(1), width), new(big.Int)
	if c.signed {
		low.Neg(low.Rsh(span, 1))
	}
	high := new(big.Int).Add(low, span)
	high.Sub(high, big.NewInt(1))
	wide := n.BigInt()
	if wide.Cmp(low) < 0 || wide.Cmp(high) > 0 {
		name := btfbuilder.Name(c.typ)
		if size, _ := foreign.Sizeof(c.typ); 8*uint(size) != c.width {
			name = fmt.Sprintf("%d bits of %s", c.width, name)
		}
		return fmt.Errorf("%.60s does not fit in %s (%v to %v)", n.String(), name, low, high)
	}
	bigEndian := wide.Lsh(wide.Mod(wide, span), c.shift).Bytes()
	for i, b := range bigEndian {
		data[len(bigEndian)-1-i] |= b
	}
	return nil
}

func (c *Codec) putFloat(value starlark.Value, data []byte) error {
	f, ok := starlark.AsFloat(value)
	if !ok {
		return c.mismatch(value, "a number")
	}
	stored := f
	if c.size == 4 {
		stored = float64(float32(f))
		binary.LittleEndian.PutUint32(data, math.Float32bits(float32(f)))
	} else {
		binary.LittleEndian.PutUint64(data, math.Float64bits(f))
	}
	if math.IsInf(stored, 0) && value != starlark.Float(stored) {
		return fmt.Errorf("%.60s does not fit in %s", value.String(), btfbuilder.Name(c.typ))
	}
	return nil
}

func (c *Codec) putText(value starlark.Value, data []byte) error {
	var text string
	switch v := value.(type) {
	case starlark.Bytes:
		text = string(v)
	case starlark.String:
		if text = string(v); c.form == formString && strings.Contains(text, "\x00") {
			return errors.New("a string ends at its first NUL; use bytes to store what follows")
		}
	default:
		switch {
		case c.form == formString:
			return c.mismatch(value, "a string")
		case c.element == nil:
			return c.mismatch(value, "bytes")
		}
		return c.putSequence(value, data, "bytes or a list")
	}
	if len(text) > c.size {
		return fmt.Errorf("a value of %d bytes does not fit in %s", len(text), btfbuilder.Name(c.typ))
	}
	copy(data, text)
	return nil
}

func (c *Codec) putSequence(value starlark.Value, data []byte, want string) error {
	items, ok := value.(starlark.Indexable)
	if _, iterable := value.(starlark.Iterable); !ok || !iterable {
		return c.mismatch(value, want)
	}
	switch n := items.Len(); {
	case c.element == nil && n != c.parts():
		return fmt.Errorf("got %d values, want %d", n, c.parts())
	case n > c.parts():
		return fmt.Errorf("a list of %d elements does not fit in %s", n, btfbuilder.Name(c.typ))
	}
	for i := range items.Len() {
		if err := c.encodePart(i, items.Index(i), data); err != nil {
			return err
		}
	}
	return nil
}

// scriptStruct is what struct() returns, wrapped or not.
type scriptStruct interface {
	starlark.HasAttrs
	ToStringDict(starlark.StringDict)
}

func (c *Codec) putRecord(value starlark.Value, data []byte) error {
	var items []starlark.Tuple
	switch v := value.(type) {
	case *Record:
		if v.sums == nil && (v.codec == c || c.hasLayoutOf(v.codec)) {
			copy(data, v.data)
			return nil
		}
		plain, err := v.dict()
		if err != nil {
			return err
		}
		items = plain.Items()
	case starlark.IterableMapping:
		items = v.Items()
	case scriptStruct:
		for _, name := range v.AttrNames() {
			member, _ := v.Attr(name)
			items = append(items, starlark.Tuple{starlark.String(name), member})
		}
	default:
		if tuple, ok := value.(starlark.Tuple); ok && !c.overlaps {
			return c.putSequence(tuple, data, "")
		}
		return c.mismatch(value, "a dict or a record")
	}
	var written []int
	for _, item := range items {
		name, _ := item[0].(starlark.String)
		i, ok := c.fieldIndex[string(name)]
		if !ok {
			return c.noMember(item[0])
		}
		if c.overlaps {
			if err := c.checkApart(i, written); err != nil {
				return err
			}
			written = append(written, i)
		}
		if err := c.encodePart(i, item[1], data); err != nil {
			return err
		}
	}
	return nil
}

func (c *Codec) hasLayoutOf(other *Codec) bool {
	return foreign.IsNative(c.typ) && foreign.IsNative(other.typ) && typegraph.Equal(btf.UnderlyingType(other.typ), btf.UnderlyingType(c.typ))
}

func (c *Codec) checkApart(i int, others []int) error {
	from, to := c.fields[i].bits()
	for _, other := range others {
		if otherFrom, otherTo := c.fields[other].bits(); max(from, otherFrom) < min(to, otherTo) {
			return fmt.Errorf("members %s and %s of %s share their bytes; give one of them", c.fields[other].name, c.fields[i].name, btfbuilder.Name(c.typ))
		}
	}
	return nil
}

func (c *Codec) noMember(key starlark.Value) error {
	name, ok := key.(starlark.String)
	if !ok {
		return fmt.Errorf("got %s, want the name of a member of %s", key.Type(), btfbuilder.Name(c.typ))
	}
	return fmt.Errorf("%s has no member %s%s", btfbuilder.Name(c.typ), name, fault.Suggest(string(name), c.names()))
}

func (c *Codec) names() []string {
	names := make([]string, len(c.fields))
	for i := range c.fields {
		names[i] = c.fields[i].name
	}
	return names
}
