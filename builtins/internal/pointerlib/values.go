package pointerlib

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/bounded"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// pointer leads to its Place. A structure and an array are the Place itself.
type (
	pointer   struct{ Place }
	structure struct{ Place }
	array     struct {
		Place
		layout *btf.Array
	}
)

var (
	_ = []starlark.HasAttrs{(*pointer)(nil), (*structure)(nil)}
	_ = []starlark.Mapping{(*pointer)(nil), (*structure)(nil), (*array)(nil)}
	_ = []starlark.Container{(*pointer)(nil), (*structure)(nil), (*array)(nil)}
	_ = []script.Region{(*pointer)(nil), (*structure)(nil), (*array)(nil)}
)

// PlaceOf returns what a pointer leads to, or where a struct or an array is.
func PlaceOf(value starlark.Value) (Place, bool) {
	switch v := value.(type) {
	case *pointer:
		return v.Place, true
	case *structure:
		return v.Place, true
	case *array:
		return v.Place, true
	}
	return Place{}, false
}

// Freeze has nothing to do, as the script cannot write the kernel's memory.
func (Place) Freeze() {}

// Attr reads a member. Only a name that the type lacks is an error to hasattr.
func (p Place) Attr(name string) (starlark.Value, error) {
	value, err := p.member(name)
	if err != nil && !slices.Contains(p.memberNames(), name) {
		return nil, starlark.NoSuchAttrError(err.Error())
	}
	return value, err
}

// AttrNames names the members, those of anonymous members included.
func (p Place) AttrNames() []string { return p.memberNames() }

// Has refuses `in`, which would otherwise take an index for an element.
func (p Place) Has(starlark.Value) (bool, error) {
	return false, fmt.Errorf("`in` cannot search %s; use hasattr for a member, or list() for an array's elements", btfbuilder.Name(p.BTF))
}

func (p *pointer) Type() string          { return "kernel_pointer" }
func (p *pointer) String() string        { return showPointer(p.Place) }
func (p *pointer) Truth() starlark.Bool  { return p.Address != 0 }
func (p *pointer) Hash() (uint32, error) { return p.Number().Hash() }
func (p *pointer) Number() starlark.Int  { return starlark.MakeUint64(p.Address) }
func (p *pointer) Kernel() any           { return compile.KernelPointer{Address: p.Address, Target: p.BTF} }

func (p *pointer) Plain() (starlark.Value, error) { return p.Number(), nil }

func (p *pointer) HoldsText() bool {
	_, isVoid := btf.UnderlyingType(p.BTF).(*btf.Void)
	return isVoid || isByte(p.BTF)
}

func (p *pointer) Cmp(other starlark.Value, depth int) (int, error) {
	return p.Number().Cmp(other.(*pointer).Number(), depth)
}

// Binary computes with the address, in bytes.
func (p *pointer) Binary(op syntax.Token, other starlark.Value, side starlark.Side) (starlark.Value, error) {
	number, ok := render.AsNumber(other).(starlark.Int)
	if !ok {
		return nil, nil
	}
	if side == starlark.Right {
		return bounded.Binary(op, number, p.Number())
	}
	return bounded.Binary(op, p.Number(), number)
}

func (p *pointer) Get(key starlark.Value) (starlark.Value, bool, error) {
	if name, ok := key.(starlark.String); ok {
		return found(p.member(string(name)))
	}
	var i int64
	if err := starlark.AsInt(key, &i); err != nil {
		return nil, false, fmt.Errorf("a pointer's index: %w", err)
	}
	return found(p.element(i))
}

func found(value starlark.Value, err error) (starlark.Value, bool, error) {
	return value, err == nil, err
}

func (s *structure) Type() string          { return "kernel_struct" }
func (s *structure) String() string        { return showInPlace(s.Place) }
func (s *structure) Truth() starlark.Bool  { return true }
func (s *structure) Hash() (uint32, error) { return 0, errNoHash }
func (s *structure) HoldsText() bool       { return false }
func (s *structure) Kernel() any           { return compile.KernelObject{Address: s.Address, Target: s.BTF} }

var errNoHash = errors.New("the kernel's memory may change, so it cannot be a key; use address_of(x)")

func (s *structure) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, ok := key.(starlark.String)
	if !ok {
		return nil, false, fmt.Errorf("%s is not an array", btfbuilder.Name(s.BTF))
	}
	return found(s.member(string(name)))
}

// Plain gives the members as a dict.
func (s *structure) Plain() (starlark.Value, error) {
	dict := new(starlark.Dict)
	for _, m := range s.members() {
		value, err := s.part(m).Load()
		if err == nil {
			err = dict.SetKey(starlark.String(m.Name), value)
		}
		if err != nil {
			return nil, err
		}
	}
	return dict, nil
}

func (s *structure) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	return compareContents(op, s, other.(*structure))
}

func (a *array) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	return compareContents(op, a, other.(*array))
}

func compareContents(op syntax.Token, x, y interface {
	Plain() (starlark.Value, error)
}) (bool, error) {
	left, err := x.Plain()
	if err != nil {
		return false, err
	}
	right, err := y.Plain()
	if err != nil {
		return false, err
	}
	return starlark.Compare(op, left, right)
}

func (a *array) Type() string          { return "kernel_array" }
func (a *array) String() string        { return showInPlace(a.Place) }
func (a *array) Truth() starlark.Bool  { return true }
func (a *array) Hash() (uint32, error) { return 0, errNoHash }
func (a *array) Len() int              { return int(a.layout.Nelems) }
func (a *array) HoldsText() bool       { return isByte(a.layout.Type) }
func (a *array) Kernel() any           { return compile.KernelObject{Address: a.Address, Target: a.BTF} }

// isFlexible reports whether its real length is known only to the code that made it.
func (a *array) isFlexible() bool { return a.Len() <= 1 }

func (a *array) ReadString(limit int) (starlark.Value, error) {
	if size, _ := btfbuilder.Sizeof(a.BTF); !a.isFlexible() && (limit == script.WholeRegion || limit > size) {
		limit = size
	}
	return a.Place.ReadString(limit)
}

func (a *array) Get(key starlark.Value) (starlark.Value, bool, error) {
	var i int64
	if err := starlark.AsInt(key, &i); err != nil {
		return nil, false, fmt.Errorf("an array's index: %w", err)
	}
	if n := int64(a.Len()); !a.isFlexible() {
		if i < -n || i >= n {
			return nil, false, fmt.Errorf("the index %d is out of range: there are %d items", i, n)
		}
		i = (i + n) % n
	}
	return found(a.at(a.Address, a.layout.Type).element(i))
}

// Plain gives the elements as a list.
func (a *array) Plain() (starlark.Value, error) {
	const mostElements = 1 << 20
	if a.Len() > mostElements {
		return nil, fmt.Errorf("%s has too many elements to read at once; index it", btfbuilder.Name(a.BTF))
	}
	items := make([]starlark.Value, a.Len())
	for i := range items {
		var err error
		if items[i], err = a.at(a.Address, a.layout.Type).element(int64(i)); err != nil {
			return nil, err
		}
	}
	return starlark.NewList(items), nil
}

func (a *array) Iterate() starlark.Iterator {
	items, err := a.Plain()
	if a.Len() == 0 {
		err = fmt.Errorf("the length of %s is not in its type; index it", btfbuilder.Name(a.BTF))
	}
	if err != nil {
		script.Fail(a.State.Running(), err)
		return starlark.Tuple{}.Iterate()
	}
	return items.(*starlark.List).Iterate()
}
