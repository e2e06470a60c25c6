package ktypes

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// contradiction finds a struct, union or enum that the file describes otherwise
// than the kernel does, or returns "". The file may have more types or fewer, and
// may leave members out. Functions are no guide, as encoders differ in which of
// several definitions they describe.
func contradiction(file, kernel *Spec) (string, error) {
	types, err := file.Types()
	if err != nil {
		return "", err
	}
	for _, t := range types {
		keyword := typegraph.Kind(t)
		if t.TypeName() == "" || keyword != "struct" && keyword != "union" && keyword != "enum" {
			continue
		}
		name := keyword + " " + t.TypeName()
		theirs, err := kernel.definitions(name)
		if err != nil {
			return "", err
		}
		if len(theirs) == 0 || agreesWithAny(t, theirs) {
			continue
		}
		// Different types can share a name, and the kernel may lack this one.
		namesakes, err := file.definitions(name)
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(namesakes, func(namesake btf.Type) bool { return agreesWithAny(namesake, theirs) }) {
			return name + " " + difference(t, theirs[0]), nil
		}
	}
	return "", nil
}

// definitions is Named without what is only declared.
func (s *Spec) definitions(name string) ([]btf.Type, error) {
	named, err := s.Named(name)
	return slices.DeleteFunc(named, func(t btf.Type) bool {
		enum, isEnum := t.(*btf.Enum)
		_, isFwd := t.(*btf.Fwd)
		return isFwd || isEnum && len(enum.Values) == 0
	}), err
}

func agreesWithAny(t btf.Type, kernels []btf.Type) bool {
	return slices.ContainsFunc(kernels, func(kernel btf.Type) bool { return difference(t, kernel) == "" })
}

// difference says how a type departs from the kernel's of that kind and name, or returns "".
func difference(t, kernel btf.Type) string {
	if enum, ok := t.(*btf.Enum); ok {
		return enumDifference(enum, kernel.(*btf.Enum))
	}
	if size, want := sizeOrZero(t), sizeOrZero(kernel); size != want {
		return fmt.Sprintf("has %d bytes, and in the kernel %d", size, want)
	}
	members, _ := btfbuilder.Members(t) // what has no usable members cannot mislead
	wanted, _ := btfbuilder.Members(kernel)
	for _, member := range members {
		if !slices.ContainsFunc(wanted, func(want btf.Member) bool { return samePlace(member, want) }) {
			return fmt.Sprintf("has a member %q at byte %d, which the kernel has elsewhere or not at all", member.Name, member.Offset/8)
		}
	}
	return ""
}

func samePlace(a, b btf.Member) bool {
	return a.Name == b.Name && a.Offset == b.Offset && bitsOf(a) == bitsOf(b)
}

func bitsOf(member btf.Member) int {
	if member.BitfieldSize > 0 {
		return int(member.BitfieldSize)
	}
	return 8 * sizeOrZero(member.Type)
}

func sizeOrZero(t btf.Type) int {
	size, _ := btf.Sizeof(t)
	return size
}

// enumDifference compares 32 bits, as older encoders keep no more and no sign.
func enumDifference(enum, kernel *btf.Enum) string {
	wanted := make(map[string]uint32, len(kernel.Values))
	for _, constant := range kernel.Values {
		wanted[constant.Name] = uint32(constant.Value)
	}
	for _, constant := range enum.Values {
		if want, ok := wanted[constant.Name]; !ok || want != uint32(constant.Value) {
			return fmt.Sprintf("has %q = %d, which in the kernel has another value or none", constant.Name, int32(constant.Value))
		}
	}
	return ""
}
