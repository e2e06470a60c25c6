package codec

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Record is a struct, union or data section. It decodes a member only when the
// script reads it, as r.pid or r["pid"], and it never changes. Two records are
// equal if their members are, whatever their padding holds.
type Record struct {
	codec *Codec
	data  []byte
	sums  *starlark.Tuple // in place of data, as sums may not fit the type
}

var (
	_ starlark.HasAttrs        = (*Record)(nil)
	_ starlark.IterableMapping = (*Record)(nil)
	_ starlark.Sequence        = (*Record)(nil)
	_ starlark.Comparable      = (*Record)(nil)
)

func (r *Record) Type() string         { return "record" }
func (r *Record) Freeze()              {}
func (r *Record) Truth() starlark.Bool { return true }
func (r *Record) Len() int             { return len(r.codec.fields) }

// AttrNames returns the names of the members, in their declared order.
func (r *Record) AttrNames() []string { return r.codec.names() }

func (r *Record) member(i int) (starlark.Value, error) {
	if r.sums != nil {
		return (*r.sums)[i], nil
	}
	f := &r.codec.fields[i]
	return f.decode(f.in(r.data), keepData)
}

// Attr implements starlark.HasAttrs.
func (r *Record) Attr(name string) (starlark.Value, error) {
	if i, ok := r.codec.indexOf(name); ok {
		return r.member(i)
	}
	return nil, nil
}

// indexOf finds a field. Among a few, comparing is quicker than hashing.
func (c *Codec) indexOf(name string) (index int, found bool) {
	if len(c.fields) > 8 {
		index, found = c.fieldIndex[name]
		return index, found
	}
	for i := range c.fields {
		if c.fields[i].name == name {
			return i, true
		}
	}
	return 0, false
}

// Get implements starlark.Mapping.
func (r *Record) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, _ := key.(starlark.String)
	i, ok := r.codec.fieldIndex[string(name)]
	if !ok {
		return nil, false, r.codec.noMember(key)
	}
	value, err := r.member(i)
	return value, true, err
}

// Iterate yields the names of the members, as a dict does.
func (r *Record) Iterate() starlark.Iterator {
	names := make(starlark.Tuple, r.Len())
	for i := range names {
		names[i] = starlark.String(r.codec.fields[i].name)
	}
	return names.Iterate()
}

// Items implements starlark.IterableMapping, which has no way to fail: a
// member that cannot be decoded shows its error.
func (r *Record) Items() []starlark.Tuple {
	items := make([]starlark.Tuple, r.Len())
	for i := range items {
		value, err := r.member(i)
		if err != nil {
			value = starlark.String("<" + err.Error() + ">")
		}
		items[i] = starlark.Tuple{starlark.String(r.codec.fields[i].name), value}
	}
	return items
}

// Plain returns the members as a dict.
func (r *Record) Plain() (starlark.Value, error) {
	dict, err := r.dict()
	if err != nil {
		return nil, err
	}
	return dict, nil
}

func (r *Record) dict() (*starlark.Dict, error) {
	dict := starlark.NewDict(r.Len())
	for i := range r.Len() {
		value, err := r.member(i)
		if err == nil {
			err = dict.SetKey(starlark.String(r.codec.fields[i].name), value)
		}
		if err != nil {
			return nil, err
		}
	}
	return dict, nil
}

func (r *Record) String() string {
	members := make([]string, r.Len())
	for i, item := range r.Items() {
		quoted := item[0].String()
		text := item[1].String()
		if _, isPointer := btf.UnderlyingType(r.codec.fields[i].typ).(*btf.Pointer); isPointer {
			if address, ok := item[1].(starlark.Int); ok {
				text = fmt.Sprintf("%#x", address.BigInt())
			}
		}
		members[i] = quoted[1:len(quoted)-1] + " = " + text
	}
	return "record(" + strings.Join(members, ", ") + ")"
}

// Hash implements starlark.Value.
func (r *Record) Hash() (uint32, error) { return hashAll(r.Len(), r.member) }

func hashAll(n int, item func(int) (starlark.Value, error)) (uint32, error) {
	const prime = 16777619
	sum := uint32(n)
	for i := range n {
		value, err := item(i)
		if err != nil {
			return 0, err
		}
		var hash uint32
		if list, ok := value.(*starlark.List); ok { // frozen, so it can be hashed
			hash, err = hashAll(list.Len(), func(i int) (starlark.Value, error) { return list.Index(i), nil })
		} else {
			hash, err = value.Hash()
		}
		if err != nil {
			return 0, err
		}
		sum = (sum ^ hash) * prime
	}
	return sum, nil
}

// compareDepth replaces Starlark's limit of 10, which guards against cycles
// that a record cannot have.
const compareDepth = 256

// CompareSameType orders records member by member, as tuples are.
func (r *Record) CompareSameType(op syntax.Token, y starlark.Value, _ int) (bool, error) {
	other := y.(*Record)
	equality := op == syntax.EQL || op == syntax.NEQ
	if !r.codec.sameNames(other.codec) {
		if equality {
			return op == syntax.NEQ, nil
		}
		return false, fmt.Errorf("records with different members have no order")
	}
	for i := range r.Len() {
		a, err := r.member(i)
		if err != nil {
			return false, err
		}
		b, err := other.member(i)
		if err != nil {
			return false, err
		}
		switch same, err := starlark.EqualDepth(a, b, compareDepth); {
		case err != nil:
			return false, err
		case !same && equality:
			return op == syntax.NEQ, nil
		case !same:
			return starlark.CompareDepth(op, a, b, compareDepth)
		}
	}
	return op == syntax.EQL || op == syntax.LE || op == syntax.GE, nil
}

func (c *Codec) sameNames(other *Codec) bool {
	if len(c.fields) != len(other.fields) {
		return false
	}
	for i := 0; c != other && i < len(c.fields); i++ {
		if c.fields[i].name != other.fields[i].name {
			return false
		}
	}
	return true
}
