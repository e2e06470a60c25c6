package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Named picks the structs and unions that have a name: their own, or a typedef's.
func Named(types []btf.Type) []btf.Type {
	return slices.DeleteFunc(slices.Clone(types), func(t btf.Type) bool {
		composite := t
		if typedef, ok := t.(*btf.Typedef); ok && typedef.Type.TypeName() == "" {
			composite = typedef.Type
		}
		_, ok := typegraph.Members(composite)
		return !ok || t.TypeName() == "" || typegraph.Undefined(composite)
	})
}

// Defining is Named for types that were asked for by name, where a typedef stands for its struct.
func Defining(types []btf.Type) (defining []btf.Type) {
	for _, t := range types {
		defining = append(defining, Named([]btf.Type{t, btf.UnderlyingType(t)})...)
	}
	return defining
}

// ByWaste lays out the named types that have any waste, with the most first.
func ByWaste(types []btf.Type, line uint64) ([]*Layout, error) {
	wasteful := []*Layout{}
	for _, t := range Named(types) {
		l, err := Of(t, line)
		if err != nil {
			return nil, err
		} else if l.Waste > 0 {
			wasteful = append(wasteful, l)
		}
	}
	slices.SortStableFunc(wasteful, func(a, b *Layout) int {
		return cmp.Or(cmp.Compare(b.Waste, a.Waste), cmp.Compare(a.Type.TypeName(), b.Type.TypeName()))
	})
	return wasteful, nil
}

// Use is a member that holds some type by value, alone or in an array.
type Use struct {
	Type   Type   `json:"type"`
	Member string `json:"member"` // a path, as offsetof takes it; "" for a base class
	Offset uint64 `json:"offset"`
}

// Containing finds the members that hold one of the wanted types. With nested, it also looks inside members of named types.
func Containing(types, wanted []btf.Type, nested bool) ([]Use, error) {
	s := search{wanted: wanted, nested: nested, inside: map[btf.Type][]Use{}}
	uses := []Use{}
	for _, t := range Named(types) {
		if _, err := btfbuilder.Alignof(t); err != nil { // which bounds the depth
			return nil, err
		}
		for _, use := range s.in(btf.UnderlyingType(t)) {
			use.Type = Type{t}
			uses = append(uses, use)
		}
		if len(uses) > mostUses || s.tooMany {
			return nil, errTooMany
		}
	}
	slices.SortStableFunc(uses, func(a, b Use) int { return cmp.Compare(a.Type.TypeName(), b.Type.TypeName()) })
	return uses, nil
}

const mostUses = 1 << 20

var errTooMany = fmt.Errorf("over %d members hold that type", mostUses)

type search struct {
	wanted          []btf.Type
	nested, tooMany bool
	inside          map[btf.Type][]Use
}

func (s *search) in(composite btf.Type) []Use {
	uses, known := s.inside[composite]
	if known {
		return uses
	}
	members, _ := typegraph.Members(composite)
	for _, member := range members {
		offset := uint64(member.Offset / 8)
		held, index, found := s.element(member.Type)
		if found {
			uses = append(uses, Use{Member: member.Name, Offset: offset})
		} else if s.nested || member.Name == "" || held.TypeName() == "" && !isTypedef(member.Type) {
			for _, inner := range s.in(held) {
				path := strings.Trim(member.Name+index+"."+inner.Member, ".")
				uses = append(uses, Use{Member: path, Offset: offset + inner.Offset})
			}
		}
		if s.tooMany = s.tooMany || len(uses) > mostUses; s.tooMany {
			return nil
		}
	}
	s.inside[composite] = uses
	return uses
}

func isTypedef(t btf.Type) bool {
	_, is := btf.QualifiedType(t).(*btf.Typedef)
	return is
}

// element looks through arrays, typedefs and qualifiers, as far as a wanted type.
func (s *search) element(t btf.Type) (held btf.Type, index string, found bool) {
	for !slices.Contains(s.wanted, t) {
		switch t.(type) {
		case *btf.Array:
			index += "[0]"
		case *btf.Typedef, *btf.Const, *btf.Volatile, *btf.Restrict, *btf.TypeTag:
		default:
			return t, index, false
		}
		t = typegraph.Target(t)
	}
	return t, index, true
}
