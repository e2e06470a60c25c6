// Package foreign remembers which types were made for a machine unlike this one.
package foreign

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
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

// NotePointers is Note for the pointers that t leads to. Its numbers may be shared with this machine's types.
func NotePointers(target Target, t btf.Type) {
	for reached := range typegraph.Reachable(t) {
		if pointer, ok := reached.(*btf.Pointer); ok {
			noteScalar(pointer, target)
		}
	}
}

func noteScalar[T any](t *T, target Target) {
	key := weak.Make(t)
	anyNoted.Store(true)
	if _, known := scalars.Swap(key, target); !known {
		runtime.AddCleanup(t, scalars.Delete, any(key))
	}
}

// anyNoted spares most scripts the weak pointers.
var anyNoted atomic.Bool

// TargetOf gives the target of an int, an enum, a float or a pointer.
func TargetOf(t btf.Type) Target {
	if !anyNoted.Load() {
		return Target{}
	}
	var key any
	switch t := btf.UnderlyingType(t).(type) {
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
	return isPointer && TargetOf(t).Narrow
}

// HasNarrowPointer reports whether a value of t has a pointer of 4 bytes in it.
func HasNarrowPointer(t btf.Type) bool { return anyNoted.Load() && typegraph.Holds(t, isNarrowPointer) }

// IsNative reports whether this machine reads a value of t as its own target does.
func IsNative(t btf.Type) bool {
	return t == nil || !anyNoted.Load() || !typegraph.Holds(t, func(part btf.Type) bool { return isNarrowPointer(part) || TargetOf(part).BigEndian })
}

// CheckNative refuses another machine's type for one of the kernel's own values.
func CheckNative(t btf.Type) error {
	if IsNative(t) {
		return nil
	}
	return fmt.Errorf("the type %q is for a 32-bit or big-endian target, and the kernel's values are this machine's; read the bytes and use .unpack", btfbuilder.Name(t))
}

// ForKernel is t as the kernel may be told of it. Another machine's type would be misread, so it becomes bytes.
func ForKernel(t btf.Type) btf.Type {
	if IsNative(t) {
		return t
	}
	size, _ := Sizeof(t)
	return btfbuilder.Array(btfbuilder.U8, uint32(size))
}

// Like gives a new pointer the target of another.
func Like(original, made *btf.Pointer) *btf.Pointer {
	if target := TargetOf(original); target != (Target{}) {
		noteScalar(made, target)
	}
	return made
}

// Sizeof is the size of t on the machine that it was made for.
func Sizeof(t btf.Type) (int, error) {
	if pointers := typegraph.Pointers(t); pointers > 0 && HasNarrowPointer(t) {
		return narrowPointerSize * int(pointers), nil
	}
	return btfbuilder.Sizeof(t)
}

// HasUnknownAlignment reports whether t holds what 32-bit targets align unlike this machine, and unlike each other.
func HasUnknownAlignment(t btf.Type) bool {
	return typegraph.Holds(t, func(part btf.Type) bool {
		if !TargetOf(part).Narrow {
			return false
		}
		size, _ := btf.Sizeof(part)
		return size > narrowPointerSize
	})
}
