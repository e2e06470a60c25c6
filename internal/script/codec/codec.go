// Package codec turns bytes into Starlark values and back, by their BTF type.
//
//	int, enum, pointer        int
//	bool, float               bool, float
//	char array                string, up to the first NUL
//	u8 array                  bytes
//	any other array           frozen list
//	struct, union, datasec    *Record
//	struct bpfsh_tuple        tuple
//
// Bytes are in little-endian order, that of every supported machine, unless the type is another target's.
package codec

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
)

// TupleName names the structs that scripts see as tuples.
const TupleName = "bpfsh_tuple"

// maxValues bounds the values inside one value. Unions and empty structs can
// hold far more of them than they have bytes.
const maxValues = 1 << 28

// Custom takes over the typedefs of one name. Decode must not keep its bytes.
// Encode gets zeroed bytes, and may be nil.
type Custom struct {
	Typedef string
	Decode  func(data []byte) (starlark.Value, error)
	Encode  func(value starlark.Value, data []byte) error
}

type form uint8

const (
	formInt form = iota
	formBool
	formFloat
	formString
	formBytes
	formArray
	formRecord
	formTuple
	formCustom
)

// Codec is the plan for one type. It never changes.
type Codec struct {
	typ    btf.Type
	form   form
	size   int
	values int // how many values one value holds, with itself

	signed     bool
	bigEndian  bool
	shift      uint // of a bitfield, within its first byte
	width      uint // of an int, in bits
	quantity   bool // adding makes sense, as it does not for a pointer
	element    *Codec
	length     int
	fields     []field
	fieldIndex map[string]int
	overlaps   bool // some fields share bits
	custom     *Custom
}

type field struct {
	*Codec
	name   string
	offset int // in bytes
}

func (f *field) in(data []byte) []byte { return data[f.offset : f.offset+f.size] }

// bits returns the half-open range of bits that the field takes.
func (f *field) bits() (from, to int) {
	if from = 8*f.offset + int(f.shift); f.width > 0 {
		return from, from + int(f.width)
	}
	return from, from + 8*f.size
}

// littleEndian gives the codec that reads the reversed bytes of a big-endian number,
// whose bitfields count from the top bit.
func (c *Codec) littleEndian() *Codec {
	mirror := *c
	mirror.bigEndian = false
	if c.width > 0 {
		mirror.shift = 8*uint(c.size) - c.shift - c.width
	}
	return &mirror
}

// For plans the codec of t. Keep it for as long as there are values to convert.
func For(t btf.Type, customs ...Custom) (*Codec, error) {
	if v, ok := t.(*btf.Var); ok {
		t = v.Type
	}
	// This also refuses types that are too deep to plan by recursion.
	if _, err := btfbuilder.Alignof(t); err != nil {
		return nil, err
	}
	p := planner{customs, map[btf.Type]*Codec{}}
	return p.plan(t)
}

// Size returns the size of one value in bytes.
func (c *Codec) Size() int { return c.size }

// Type returns the type that c was planned for.
func (c *Codec) Type() btf.Type { return c.typ }

type planner struct {
	customs []Custom
	planned map[btf.Type]*Codec
}

func (p *planner) plan(t btf.Type) (*Codec, error) {
	if c, ok := p.planned[t]; ok {
		return c, nil
	}
	size, err := foreign.Sizeof(t)
	if err != nil {
		return nil, err
	}
	c := &Codec{typ: t, size: size, values: 1, custom: p.customFor(t), bigEndian: foreign.TargetOf(t).BigEndian}
	if c.custom != nil {
		c.form = formCustom
	} else if err := p.fill(c); err != nil {
		return nil, err
	}
	if c.values > maxValues {
		return nil, fmt.Errorf("%s holds over %d values, too many to convert", btfbuilder.Name(t), maxValues)
	}
	p.planned[t] = c
	return c, nil
}

func (p *planner) customFor(t btf.Type) *Custom {
	for typedef, ok := btf.As[*btf.Typedef](t); ok; typedef, ok = btf.As[*btf.Typedef](typedef.Type) {
		for i := range p.customs {
			if p.customs[i].Typedef == typedef.Name {
				return &p.customs[i]
			}
		}
	}
	return nil
}

func (p *planner) fill(c *Codec) error {
	switch t := btf.UnderlyingType(c.typ).(type) {
	case *btf.Int:
		c.signed, c.quantity = t.Encoding&btf.Signed != 0, true
		if t.Encoding&btf.Bool != 0 {
			c.form, c.signed, c.quantity = formBool, false, false
		}
	case *btf.Enum:
		c.signed = t.Signed
	case *btf.Pointer:
	case *btf.Float:
		if c.form = formFloat; c.size != 4 && c.size != 8 {
			c.form, c.bigEndian = formBytes, false
		}
		return nil
	case *btf.Array:
		return p.array(c, t)
	default:
		return p.record(c)
	}
	if c.size < 1 || c.size > 16 {
		return fmt.Errorf("%s has %d bytes, and an integer takes 1 to 16", btfbuilder.Name(c.typ), c.size)
	}
	c.width = 8 * uint(c.size)
	return nil
}

// IsChar reports whether an array of t is text. Some compilers give every
// one-byte int the char encoding, so the name decides first.
func IsChar(t btf.Type) bool {
	i, ok := btf.As[*btf.Int](t)
	return ok && i.Size == 1 && (i.Name == "char" || i.Encoding&btf.Char != 0 && i.Name != "unsigned char" && i.Name != "signed char")
}

func (p *planner) array(c *Codec, t *btf.Array) (err error) {
	if c.element, err = p.plan(t.Type); err != nil {
		return err
	}
	c.length = int(t.Nelems)
	switch e := c.element; {
	case e.form == formInt && IsChar(t.Type):
		c.form = formString
	case e.quantity && e.size == 1 && !e.signed:
		c.form = formBytes
	default:
		c.form, c.values = formArray, 1+c.length*e.values
	}
	return nil
}

func (p *planner) record(c *Codec) error {
	members, err := btfbuilder.Members(c.typ)
	if err != nil {
		return err
	}
	c.form, c.fieldIndex = formRecord, make(map[string]int, len(members))
	if btf.UnderlyingType(c.typ).TypeName() == TupleName {
		c.form = formTuple
	}
	end := 0
	for _, member := range members {
		f, err := p.field(member)
		if err != nil {
			return fmt.Errorf("member %s of %s: %w", member.Name, btfbuilder.Name(c.typ), err)
		}
		if f.offset+f.size > c.size {
			return fmt.Errorf("member %s lies outside the %d bytes of %s", member.Name, c.size, btfbuilder.Name(c.typ))
		}
		if _, taken := c.fieldIndex[f.name]; taken {
			return fmt.Errorf("%s has two members named %s", btfbuilder.Name(c.typ), f.name)
		}
		from, to := f.bits()
		c.overlaps, end = c.overlaps || from < end, max(end, to)
		c.fieldIndex[f.name] = len(c.fields)
		c.fields = append(c.fields, f)
		c.values += f.values
	}
	return nil
}

func (p *planner) field(member btf.Member) (field, error) {
	c, err := p.plan(member.Type)
	if err != nil {
		return field{}, err
	}
	if member.BitfieldSize > 0 || member.Offset%8 != 0 {
		if c.width == 0 || uint(member.BitfieldSize) > c.width {
			return field{}, fmt.Errorf("%s cannot be a bitfield of %d bits at bit %d", btfbuilder.Name(c.typ), member.BitfieldSize, member.Offset)
		}
		bitfield := *c
		if bitfield.shift = uint(member.Offset % 8); member.BitfieldSize > 0 {
			bitfield.width = uint(member.BitfieldSize)
		}
		bitfield.size = int(bitfield.shift+bitfield.width+7) / 8
		c = &bitfield
	}
	return field{c, member.Name, int(member.Offset / 8)}, nil
}
