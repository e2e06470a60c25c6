// Package member follows a path of members, such as "a.b[2].c", inside a type.
package member

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
)

// Place is where a path leads.
type Place struct {
	Type     btf.Type
	Bit      uint64
	Bitfield bool
}

var step = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\.([^.\[\]]+)|\[([0-9]{1,9})\])`)
})

// Follow finds a path inside t.
func Follow(t btf.Type, path string) (Place, error) {
	at := Place{Type: t}
	for rest := "." + path; rest != ""; {
		match := step().FindStringSubmatch(rest)
		if match == nil {
			return Place{}, fmt.Errorf(`%q is not a path of members, such as "a.b[2].c"`, path)
		}
		if rest = rest[len(match[0]):]; match[1] != "" {
			member, err := btfbuilder.Member(at.Type, match[1])
			if err != nil {
				return Place{}, err
			}
			at = Place{member.Type, at.Bit + uint64(member.Offset), member.BitfieldSize > 0}
			continue
		}
		index, _ := strconv.ParseUint(match[2], 10, 32)
		array, ok := btf.As[*btf.Array](at.Type)
		if !ok || array.Nelems > 0 && index >= uint64(array.Nelems) { // a flexible array has any element
			return Place{}, fmt.Errorf("%s has no element %d", btfbuilder.Name(at.Type), index)
		}
		size, err := foreign.Sizeof(btfbuilder.Array(array.Type, uint32(index)))
		if err != nil {
			return Place{}, err
		}
		at.Type, at.Bit = array.Type, at.Bit+8*uint64(size)
	}
	return at, nil
}

// Offset is Follow for a member that has an address, and gives its offset in bytes.
func Offset(t btf.Type, path string) (offset uint64, typ btf.Type, err error) {
	at, err := Follow(t, path)
	if err == nil && (at.Bitfield || at.Bit%8 != 0) {
		err = fmt.Errorf("%s is a bitfield, at bit %d, so it has no offset in bytes; see members", path, at.Bit)
	}
	return at.Bit / 8, at.Type, err
}

// Within is Offset for container_of, which has a pointer to pointee in hand. It
// refuses one that leads to another struct than the member is. pointee may be nil.
func Within(container btf.Type, path string, pointee btf.Type) (uint64, error) {
	offset, typ, err := Offset(container, path)
	if err != nil {
		return 0, err
	}
	if got, want := structName(pointee), structName(typ); got != "" && got != want && (want != "" || isScalar(typ)) {
		return 0, fmt.Errorf("the pointer leads to %s, but the member %s is %s", btfbuilder.Name(pointee), path, btfbuilder.Name(typ))
	}
	return offset, nil
}

func isScalar(t btf.Type) bool {
	switch btf.UnderlyingType(t).(type) {
	case *btf.Int, *btf.Enum, *btf.Pointer:
		return true
	}
	return false
}

func structName(t btf.Type) string {
	switch t := btf.UnderlyingType(t).(type) {
	case *btf.Struct, *btf.Union, *btf.Fwd:
		return t.TypeName()
	}
	return ""
}
