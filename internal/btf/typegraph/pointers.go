package typegraph

import (
	"math"

	"github.com/cilium/ebpf/btf"
)

// Pointers returns how many pointers t is, alone or as an array.
func Pointers(t btf.Type) uint64 {
	const maxDepth = 512 // ends an array of itself
	count := uint64(1)
	for range maxDepth {
		switch under := btf.UnderlyingType(t).(type) {
		case *btf.Pointer:
			return count
		case *btf.Array:
			count, t = min(count*uint64(under.Nelems), math.MaxUint32), under.Type
		default:
			return 0
		}
	}
	return 0
}

// HasNarrowPointers reports whether the types are a 32-bit target's. BTF gives
// pointers no size, so that shows only where one has no room for 8 bytes.
func HasNarrowPointers(types []btf.Type) bool {
	for t := range Reachable(types...) {
		members, _ := Members(t)
		for i, member := range members {
			size, _ := btf.Sizeof(t)
			end := 8 * uint64(size)
			if i+1 < len(members) && members[i+1].Offset > member.Offset {
				end = uint64(members[i+1].Offset)
			}
			if n, room := Pointers(member.Type), end-uint64(member.Offset); room >= 32*n && room < 64*n {
				return true
			}
		}
	}
	return false
}
