package btfbuilder

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"weak"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

const (
	// maxChain bounds a run of typedefs, qualifiers and arrays, as the kernel does.
	maxChain = 32
	// maxNesting bounds how many structs and unions lie one inside another.
	maxNesting = 64
)

var errNesting = fmt.Errorf("structs and unions nest more than %d deep, or contain themselves", maxNesting)

// element looks through typedefs, qualifiers and arrays. It returns nil if
// there are too many.
func element(t btf.Type) btf.Type {
	for range maxChain {
		switch t.(type) {
		case *btf.Array, *btf.Typedef, *btf.Const, *btf.Volatile, *btf.Restrict, *btf.TypeTag:
			t = typegraph.Target(t)
		default:
			return t
		}
	}
	return nil
}

// Sizeof returns the size of t in bytes. Void, functions, forward declarations
// and structs that still await [Define] have none.
func Sizeof(t btf.Type) (int, error) {
	if v, ok := t.(*btf.Var); ok {
		t = v.Type
	}
	switch e := element(t); e.(type) {
	case nil:
		return 0, fmt.Errorf("typedefs, qualifiers and arrays nest more than %d deep", maxChain-1)
	case *btf.Void, *btf.Func, *btf.FuncProto, *btf.Var:
		return 0, fmt.Errorf("%s has no size; use a pointer to it", Name(e))
	case *btf.Fwd:
		return 0, fmt.Errorf("%s is only declared, so it has no size; use a pointer to it", Name(e))
	default:
		if typegraph.Undefined(e) {
			return 0, fmt.Errorf("%s is not defined yet, so it has no size (and no type contains itself); define it first or use a pointer to it", Name(e))
		}
	}
	size, err := btf.Sizeof(t)
	if err != nil || size > math.MaxUint32 {
		return 0, fmt.Errorf("%s reaches 4 GiB, which BTF cannot describe", Name(t))
	}
	return size, nil
}

// Alignof returns the alignment of t in bytes.
//
// BTF does not record alignment. For a struct that [Define] did not lay out it
// is that of its members, or 1 if their offsets show it to be packed.
func Alignof(t btf.Type) (int, error) {
	if v, ok := t.(*btf.Var); ok {
		t = v.Type
	}
	_, align, err := aligner{}.measure(t)
	return int(align), err
}

type alignment struct {
	bytes   uint64
	nesting int
}

// aligner works out each struct once, however often it is embedded.
type aligner map[btf.Type]alignment

func (a aligner) measure(t btf.Type) (size, align uint64, err error) {
	n, err := Sizeof(t)
	if err != nil {
		return 0, 0, err
	}
	found, err := a.of(t, 0)
	return uint64(n), found.bytes, err
}

func (a aligner) of(t btf.Type, depth int) (alignment, error) {
	t = element(t)
	size, _ := btf.Sizeof(t)
	members, composite := typegraph.Members(t)
	if !composite {
		return alignment{bytes: uint64(min(max(size&-size, 1), 16))}, nil
	}
	if known, ok := a[t]; ok {
		return known, nil
	}
	if depth >= maxNesting {
		return alignment{}, errNesting
	}
	result, packed := alignment{bytes: 1, nesting: 1}, false
	for _, member := range members {
		inner, err := a.of(member.Type, depth+1)
		if err != nil {
			return alignment{}, err
		}
		result = alignment{max(result.bytes, inner.bytes), max(result.nesting, inner.nesting+1)}
		into := uint64(member.Offset) % (8 * inner.bytes)
		packed = packed || into != 0 && (member.BitfieldSize == 0 || into+uint64(member.BitfieldSize) > 8*inner.bytes)
	}
	if result.nesting > maxNesting {
		return alignment{}, errNesting
	}
	if packed || uint64(size)%result.bytes != 0 {
		result.bytes = 1
	}
	if declared, ok := declaredAlignment.Load(weakKey(t)); ok {
		result.bytes = declared.(uint64)
	}
	a[t] = result
	return result, nil
}

// declaredAlignment holds what a btf.Struct has no field for: the alignment of
// the few types whose offsets do not give it away. An entry ends with its type.
var declaredAlignment sync.Map

func weakKey(t btf.Type) any {
	if s, ok := t.(*btf.Struct); ok {
		return weak.Make(s)
	}
	return weak.Make(t.(*btf.Union))
}

func rememberAlignment(t btf.Type, align uint64) {
	key := weakKey(t)
	declaredAlignment.Store(key, align)
	switch t := t.(type) {
	case *btf.Struct:
		runtime.AddCleanup(t, declaredAlignment.Delete, key)
	case *btf.Union:
		runtime.AddCleanup(t, declaredAlignment.Delete, key)
	}
}
