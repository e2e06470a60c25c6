package btfbuilder

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Ready-made types. They are shared, so do not change them.
var (
	U8   = &btf.Int{Name: "u8", Size: 1}
	U16  = &btf.Int{Name: "u16", Size: 2}
	U32  = &btf.Int{Name: "u32", Size: 4}
	U64  = &btf.Int{Name: "u64", Size: 8}
	S8   = &btf.Int{Name: "s8", Size: 1, Encoding: btf.Signed}
	S16  = &btf.Int{Name: "s16", Size: 2, Encoding: btf.Signed}
	S32  = &btf.Int{Name: "s32", Size: 4, Encoding: btf.Signed}
	S64  = &btf.Int{Name: "s64", Size: 8, Encoding: btf.Signed}
	Bool = &btf.Int{Name: "_Bool", Size: 1, Encoding: btf.Bool}
	Char = &btf.Int{Name: "char", Size: 1, Encoding: btf.Signed}
	F32  = &btf.Float{Name: "float", Size: 4}
	F64  = &btf.Float{Name: "double", Size: 8}
	Void = &btf.Void{}
)

// Pointer returns a pointer to target.
func Pointer(target btf.Type) *btf.Pointer { return &btf.Pointer{Target: target} }

// Array returns an array of n elements.
func Array(element btf.Type, n uint32) *btf.Array {
	return &btf.Array{Index: U32, Type: element, Nelems: n}
}

// String returns an array of n chars.
func String(n uint32) *btf.Array { return Array(Char, n) }

// Datasec returns a data section that holds vars in order, each aligned.
func Datasec(name string, vars ...*btf.Var) (*btf.Datasec, error) {
	section := &btf.Datasec{Name: name}
	var end uint64
	aligner := aligner{}
	names := map[string]bool{}
	for _, v := range vars {
		size, align, err := aligner.measure(v.Type)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", v.Name, err)
		}
		if names[v.Name] {
			return nil, fmt.Errorf("section %s has two variables named %s", name, v.Name)
		}
		names[v.Name] = true
		offset := roundUp(end, align)
		if end = offset + size; end > math.MaxUint32 {
			return nil, fmt.Errorf("section %s reaches 4 GiB, which BTF cannot describe", name)
		}
		section.Vars = append(section.Vars, btf.VarSecinfo{Type: v, Offset: uint32(offset), Size: uint32(size)})
	}
	section.Size = uint32(end)
	return section, nil
}

// Name spells t as C does, such as "const struct file *". A function or a
// variable is spelled as its declaration.
func Name(t btf.Type) string {
	style, name := cdecl.Style{Base: baseName}, ""
	switch t.(type) {
	case *btf.Func, *btf.Var:
		name, t, style.ParamName = t.TypeName(), typegraph.Target(t), cdecl.Identifier
	}
	text, _ := style.Declare(t, name)
	return text
}

func baseName(t btf.Type, _ bool) string {
	switch t := t.(type) {
	case nil, *btf.Void:
		return "void"
	case *btf.Fwd:
		return t.Kind.String() + " " + t.Name
	case *btf.Struct, *btf.Union, *btf.Enum, *btf.Datasec:
		if t.TypeName() == "" {
			return typegraph.Kind(t) + " {...}"
		}
		return typegraph.Kind(t) + " " + t.TypeName()
	}
	return t.TypeName()
}
