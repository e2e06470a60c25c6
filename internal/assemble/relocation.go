package assemble

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Fact is what a CO-RE relocation asks of the kernel's types, numbered as in .BTF.ext.
type Fact uint32

// The facts. Those up to FieldRightShift are about a member or an element.
const (
	FieldOffset Fact = iota
	FieldSize
	FieldExists
	FieldSigned
	FieldLeftShift
	FieldRightShift
	LocalTypeID
	TargetTypeID
	TypeExists
	TypeSize
	ConstantExists
	ConstantValue
	TypeMatches
)

// Relocation has a loader replace an instruction's number with a fact about its own kernel.
type Relocation struct {
	Fact Fact
	Root btf.Type
	// Path has the index of Root in an array of them, and then that of each member or element.
	// For a constant it is its index in the enum.
	Path []int
}

// BrokenAssumption is the number of a helper that no kernel has. Saved code calls it where a
// fact is not as the code needs it, so the verifier accepts the code only if that is never reached.
const BrokenAssumption = 0xbad2311

// Symbol is a variable or a function of the kernel that an object declares with __ksym.
type Symbol struct {
	// Declaration is a *btf.Var or a *btf.Func.
	Declaration btf.Type
	// Weak symbols are 0 where the kernel lacks them.
	Weak bool
}

// About asks for another fact about the same thing.
func (r Relocation) About(fact Fact) *Relocation {
	r.Fact = fact
	return &r
}

// Into goes on to a member or an element.
func (r Relocation) Into(indexes ...int) *Relocation {
	r.Path = slices.Concat(r.Path, indexes)
	return &r
}

// Field is what the path leads to, with its offset from the root. An element has no name.
func (r *Relocation) Field() btf.Member {
	field, _ := r.follow()
	return field
}

func (r *Relocation) follow() (field btf.Member, names []string) {
	field.Type = r.Root
	for _, index := range r.Path[1:] {
		before := field.Offset
		if array, ok := btf.As[*btf.Array](field.Type); ok {
			stride, _ := btf.Sizeof(array.Type)
			field = btf.Member{Type: array.Type, Offset: btf.Bits(8 * index * stride)}
		} else if members, _ := typegraph.Members(btf.UnderlyingType(field.Type)); index < len(members) {
			field = members[index]
		}
		if field.Offset += before; field.Name != "" {
			names = append(names, field.Name)
		}
	}
	return field, names
}

// Value is a fact about a field, or the existence or size of a type, going by Root itself.
// Loaders check that the instruction holds it.
func (r *Relocation) Value() int64 {
	field := r.Field()
	size, _ := btf.Sizeof(field.Type)
	start, bits := int(field.Offset/8), 8*size
	if field.BitfieldSize > 0 { // it is read as the aligned word that holds all of it
		bits = int(field.BitfieldSize)
		for start = start / size * size; int(field.Offset)+bits > 8*(start+size); start = start / size * size {
			size *= 2
		}
	}
	switch r.Fact {
	case FieldOffset:
		return int64(start)
	case FieldSize, TypeSize:
		return int64(size)
	case FieldLeftShift:
		return int64(64 - (int(field.Offset) + bits - 8*start))
	case FieldRightShift:
		return int64(64 - bits)
	case FieldSigned:
		if integer, ok := btf.As[*btf.Int](field.Type); !ok || integer.Encoding&btf.Signed == 0 {
			return 0
		}
	}
	return 1
}

// String names what it looks for, such as "member se.vruntime in struct task_struct".
func (r *Relocation) String() string {
	name, _, _ := strings.Cut(btfbuilder.Name(r.Root), "___") // a flavour is no part of the kernel's name
	if enum, ok := btf.As[*btf.Enum](r.Root); ok && (r.Fact == ConstantExists || r.Fact == ConstantValue) && r.Path[0] < len(enum.Values) {
		return fmt.Sprintf("constant %s in %s", enum.Values[r.Path[0]].Name, name)
	}
	if _, names := r.follow(); len(names) > 0 {
		return fmt.Sprintf("member %s in %s", strings.Join(names, "."), name)
	}
	return name
}

// Differs words a broken assumption about it.
func (r *Relocation) Differs(how string) string {
	return fmt.Sprintf("in this kernel, unlike the one that the object was saved on, %s %s", r, how)
}
