// Package foreign remembers which types were made for a machine unlike this one.
package foreign

import (
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Target is how a machine that some types were made for differs from this one.
type Target struct{ Narrow, BigEndian bool }

// scalars maps weak pointers to the ints, enums, floats and pointers of
// other machines to their Target. BTF has no room to say it in a type.
var scalars sync.Map

const narrowPointerSize = 4

// Note remembers the target of some types.
func Note(target Target, types []btf.Type) {
	for _, t := range types {
		switch t := t.(type) {
		case *btf.Int:
			noteScalar(t, target)
		case *btf.Enum:
			noteScalar(t, target)
		case *btf.Float:
			noteScalar(t, target)
		case *btf.Pointer:
			noteScalar(t, target)
		}
	}
}

func noteScalar[T any](t *T, target Target) {
	key := weak.Make(t)
	scalars.Store(key, target)
	runtime.AddCleanup(t, scalars.Delete, any(key))
}

func targetOf(t btf.Type) Target {
	var key any
	switch t := t.(type) {
	case *btf.Int:
		key = weak.Make(t)
	case *btf.Enum:
		key = weak.Make(t)
	case *btf.Float:
		key = weak.Make(t)
	case *btf.Pointer:
		key = weak.Make(t)
	}
	found, _ := scalars.Load(key)
	target, _ := found.(Target)
	return target
}

func isNarrowPointer(t btf.Type) bool {
	_, isPointer := t.(*btf.Pointer)
	return isPointer && targetOf(t).Narrow
}

// CheckValues refuses a type whose values this machine would misread.
func CheckValues(t btf.Type) error {
	switch {
	case typegraph.Holds(t, isNarrowPointer):
		return fmt.Errorf("the type %q has a pointer of a 32-bit target, and only this machine's values can be converted", btfbuilder.Name(t))
	case typegraph.Holds(t, func(part btf.Type) bool { return targetOf(part).BigEndian }):
		return fmt.Errorf("the type %q is for a big-endian target, and only this machine's values can be converted", btfbuilder.Name(t))
	}
	return nil
}

// Sizeof is the size of t on the machine that it was made for.
func Sizeof(t btf.Type) (int, error) {
	if pointers := typegraph.Pointers(t); pointers > 0 && typegraph.Holds(t, isNarrowPointer) {
		return narrowPointerSize * int(pointers), nil
	}
	return btfbuilder.Sizeof(t)
}

// HasUnknownAlignment reports whether t holds what 32-bit targets align unlike this machine, and unlike each other.
func HasUnknownAlignment(t btf.Type) bool {
	return typegraph.Holds(t, func(part btf.Type) bool {
		if !targetOf(part).Narrow {
			return false
		}
		size, _ := btf.Sizeof(part)
		return size > narrowPointerSize
	})
}
