package btfbuilder

import (
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Field is a member that has no offset yet. Without a name it is an anonymous
// struct or union, or a bitfield that only pads.
type Field struct {
	Name string
	Type btf.Type
	Bits int      // the width of a bitfield, ZeroWidth, or 0 for a whole member
	Tags []string // declaration tags
}

// ZeroWidth, as the Bits of an unnamed [Field], is C's `int :0`: what follows
// starts at the next boundary of the field's type.
const ZeroWidth = -1

// paddingAligns says whether unnamed bitfields add to a struct's alignment,
// which is where the two ABIs differ.
const paddingAligns = runtime.GOARCH == "arm64"

// Struct lays out a struct.
func Struct(name string, fields ...Field) (*btf.Struct, error) {
	t := &btf.Struct{Name: name}
	if err := Define(t, fields...); err != nil {
		return nil, err
	}
	return t, nil
}

// Union lays out a union.
func Union(name string, fields ...Field) (*btf.Union, error) {
	t := &btf.Union{Name: name}
	if err := Define(t, fields...); err != nil {
		return nil, err
	}
	return t, nil
}

// Define gives members to a struct or union that has only a name so far, which
// lets them point back at it. On an error t is unchanged.
func Define(t btf.Type, fields ...Field) error { return define(t, fields, false) }

// DefinePacked is [Define] with __attribute__((packed)).
//
// BTF does not record packing. [Alignof] remembers it for t itself; for a copy
// or a parsed type it sees packing only where that moved a member or the end.
func DefinePacked(t btf.Type, fields ...Field) error { return define(t, fields, true) }

func define(t btf.Type, fields []Field, packed bool) error {
	if _, composite := typegraph.Members(t); !composite {
		return fmt.Errorf("%s is not a struct or union", Name(t))
	}
	if !typegraph.Undefined(t) {
		return fmt.Errorf("%s is already defined", Name(t))
	}
	_, union := t.(*btf.Union)
	l := layout{owner: t, union: union, packed: packed, align: 1, members: []btf.Member{}, aligner: aligner{}}
	for i, field := range fields {
		if err := l.place(field); err != nil {
			if field.Name == "" {
				return fmt.Errorf("member %d of %s: %w", i+1, Name(t), err)
			}
			return fmt.Errorf("member %s of %s: %w", field.Name, Name(t), err)
		}
	}
	size := roundUp(l.end, 8*l.align) / 8
	if err := l.check(size); err != nil {
		return fmt.Errorf("%s: %w", Name(t), err)
	}
	switch t := t.(type) {
	case *btf.Struct:
		t.Members, t.Size = l.members, uint32(size)
	case *btf.Union:
		t.Members, t.Size = l.members, uint32(size)
	}
	if inferred, _ := l.aligner.of(t, 0); inferred.bytes != l.align {
		rememberAlignment(t, l.align)
	}
	return nil
}

type layout struct {
	owner         btf.Type
	union, packed bool
	end           uint64 // in bits
	align         uint64 // in bytes
	members       []btf.Member
	aligner       aligner
}

func (l *layout) place(field Field) error {
	if field.Type == nil {
		return errors.New("its type is nil")
	}
	if element(field.Type) == l.owner {
		return fmt.Errorf("%s contains itself; use a pointer", Name(l.owner))
	}
	size, align, err := l.aligner.measure(field.Type)
	if err != nil {
		return err
	}
	if err := checkField(field, size); err != nil {
		return err
	}
	offset, width := l.end, uint64(max(field.Bits, 0))
	if l.union {
		offset = 0
	}
	if l.packed && field.Bits != ZeroWidth {
		align = 1
	}
	if field.Bits == 0 {
		width = 8 * size
	}
	if field.Bits <= 0 || !l.packed && offset%(8*align)+width > 8*size {
		offset = roundUp(offset, 8*align)
	}
	l.end = max(l.end, offset+width)
	padding := field.Name == "" && field.Bits != 0
	if !padding || paddingAligns {
		l.align = max(l.align, align)
	}
	if padding {
		return nil
	}
	if offset > math.MaxUint32 {
		return errors.New("it starts 512 MiB or more into the struct, which BTF cannot describe")
	}
	l.members = append(l.members, btf.Member{
		Name: field.Name, Type: field.Type, Offset: btf.Bits(offset), BitfieldSize: btf.Bits(field.Bits), Tags: field.Tags,
	})
	return nil
}

func checkField(field Field, size uint64) error {
	under := btf.UnderlyingType(field.Type)
	if field.Bits == 0 {
		if _, composite := typegraph.Members(under); field.Name == "" && !composite {
			return errors.New("only a struct, a union or a bitfield may have no name")
		}
		return nil
	}
	most := 8 * int(size)
	switch t := under.(type) {
	case *btf.Int:
		if t.Encoding == btf.Bool {
			most = 1
		}
	case *btf.Enum:
	default:
		return fmt.Errorf("a bitfield must be an int or an enum, not %s", Name(field.Type))
	}
	if field.Bits == ZeroWidth && field.Name != "" {
		return errors.New("a bitfield of no width cannot have a name")
	}
	if field.Bits < ZeroWidth || field.Bits > most {
		return fmt.Errorf("a bitfield of %s takes at most %d bits, not %d", Name(field.Type), most, field.Bits)
	}
	return nil
}

func (l *layout) check(size uint64) error {
	if size > math.MaxUint32 {
		return errors.New("it reaches 4 GiB, which BTF cannot describe")
	}
	if len(l.members) > flat.MaxItems {
		return fmt.Errorf("it has %d members, and BTF allows %d", len(l.members), flat.MaxItems)
	}
	for _, member := range l.members {
		if member.BitfieldSize > 0 && l.members[len(l.members)-1].Offset > flat.MaxBitfieldOffset {
			return errors.New("beside a bitfield, BTF needs every member to start within 2 MiB")
		}
	}
	whole := &btf.Struct{Name: l.owner.TypeName(), Members: l.members}
	if _, err := l.aligner.of(whole, 0); err != nil {
		return err
	}
	members, err := Members(whole)
	names := make(map[string]bool, len(members))
	for _, member := range members {
		if names[member.Name] {
			return fmt.Errorf("two members are named %s", member.Name)
		}
		names[member.Name] = true
	}
	return err
}

func roundUp(n, multiple uint64) uint64 { return (n + multiple - 1) / multiple * multiple }
