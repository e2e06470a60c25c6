package btflib

import (
	"fmt"
	"sync/atomic"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

var btfModule = api.NewModule(api.Doc{
	Signature: "btf",
	Text:      "C types: make your own, read the kernel's, and convert between bytes and values.",
	Example: `event = btf.struct("event", {"pid": btf.u32, "comm": btf.string(16)})
print(event.size, event.offsetof("comm"))`,
})

// Type is a BTF type in a script.
type Type struct {
	api.Object
	typ    btf.Type
	packed bool // for a struct or union that awaits define
	codec  atomic.Pointer[codec.Codec]
}

var typeClass = api.NewClass[*Type](api.Doc{
	Signature: "btf.type",
	Text:      "A C type. Two types are equal if their names and layouts are.",
	Example:   `print(btf.pointer(btf.const(btf.char)))`,
})

func NewType(t btf.Type) *Type {
	v := &Type{typ: t}
	v.Object = typeClass.Of(v)
	return v
}

// BTF returns the type, or nil for an argument that was left out.
func (v *Type) BTF() btf.Type {
	if v == nil {
		return nil
	}
	return v.typ
}

func (v *Type) String() string { return render.EscapeName(btfbuilder.Name(v.typ)) }

func (v *Type) Plain() (starlark.Value, error) {
	return starlark.String(btfbuilder.Name(v.typ)), nil
}

func (v *Type) Hash() (uint32, error) { return starlark.String(btfbuilder.Name(v.typ)).Hash() }

func (v *Type) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, fmt.Errorf("types have no order; compare their names or sizes")
	}
	return typegraph.Equal(v.typ, other.(*Type).typ) == (op == syntax.EQL), nil
}

func declareLookups() {
	for _, ready := range []struct {
		name, text string
		typ        btf.Type
	}{
		{"u8", "An unsigned 8-bit integer. An array of them reads as bytes.", btfbuilder.U8},
		{"u16", "An unsigned 16-bit integer.", btfbuilder.U16},
		{"u32", "An unsigned 32-bit integer.", btfbuilder.U32},
		{"u64", "An unsigned 64-bit integer.", btfbuilder.U64},
		{"s8", "A signed 8-bit integer.", btfbuilder.S8},
		{"s16", "A signed 16-bit integer.", btfbuilder.S16},
		{"s32", "A signed 32-bit integer.", btfbuilder.S32},
		{"s64", "A signed 64-bit integer.", btfbuilder.S64},
		{"bool", "C's one-byte _Bool.", btfbuilder.Bool},
		{"char", "C's char, signed. An array of them reads as a string.", btfbuilder.Char},
		{"f32", "C's float.", btfbuilder.F32},
		{"f64", "C's double.", btfbuilder.F64},
		{"void", "No type, for a pointer's target or a function's result.", btfbuilder.Void},
	} {
		example := "print(btf.pointer(btf." + ready.name + "))"
		btfModule.Value(api.Doc{Signature: ready.name, Text: ready.text, Example: example}, NewType(ready.typ))
	}
}

func TypeOrNone(t btf.Type) starlark.Value {
	if t == nil {
		return starlark.None
	}
	return NewType(t)
}
