package builtins

import (
	"fmt"
	"sync/atomic"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/foreign"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

var btfModule = globals.Module(api.Doc{
	Signature: "btf",
	Text:      "C types: make your own, read the kernel's, and convert between bytes and values.",
	Example: `event = btf.struct("event", {"pid": btf.u32, "comm": btf.string(16)})
print(event.size, event.offsetof("comm"))`,
})

// kernelTypes returns the session's view of the kernel's types. It opens nothing.
func kernelTypes(state *script.State) *ktypes.Kernel {
	return script.Shared(state, func() *ktypes.Kernel { return ktypes.New(state.KernelBTF) })
}

// codecFor plans the codec of t, with the typedefs that only probes make, for
// values that are yet to be written.
func codecFor(state *script.State, t btf.Type) (*codec.Codec, error) {
	return codecSince(state, t, images.Now())
}

// codecSince is codecFor for values that may be as old as since. The frames of
// a stack are named by the code that was at their addresses from then on.
func codecSince(state *script.State, t btf.Type, since images.Time) (*codec.Codec, error) {
	if err := foreign.CheckValues(t); err != nil {
		return nil, err
	}
	sizedBytes := codec.Custom{Typedef: compile.SizedBytesType, Decode: decodeSizedBytes, Encode: encodeSizedBytes}
	return codec.For(t, sizedBytes, stackCodec(state, false, since), stackCodec(state, true, since))
}

// typeValue is a BTF type in a script.
type typeValue struct {
	api.Object
	typ    btf.Type
	packed bool // for a struct or union that awaits define
	codec  atomic.Pointer[codec.Codec]
}

var typeClass = api.NewClass[*typeValue](api.Doc{
	Signature: "btf.type",
	Text:      "A C type. Two types are equal if their names and layouts are.",
	Example:   `print(btf.pointer(btf.const(btf.char)))`,
})

func newTypeValue(t btf.Type) *typeValue {
	v := &typeValue{typ: t}
	v.Object = typeClass.Of(v)
	return v
}

// BTF returns the type, or nil for an argument that was left out.
func (v *typeValue) BTF() btf.Type {
	if v == nil {
		return nil
	}
	return v.typ
}

func (v *typeValue) String() string { return printable(btfbuilder.Name(v.typ)) }

// printable escapes a name that came from a file.
func printable(name string) string {
	quoted := syntax.Quote(name, false)
	return quoted[1 : len(quoted)-1]
}

func (v *typeValue) Plain() (starlark.Value, error) {
	return starlark.String(btfbuilder.Name(v.typ)), nil
}

func (v *typeValue) Hash() (uint32, error) { return starlark.String(btfbuilder.Name(v.typ)).Hash() }

func (v *typeValue) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, fmt.Errorf("types have no order; compare their names or sizes")
	}
	return typegraph.Equal(v.typ, other.(*typeValue).typ) == (op == syntax.EQL), nil
}

func init() {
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
		btfModule.Value(api.Doc{Signature: ready.name, Text: ready.text, Example: example}, newTypeValue(ready.typ))
	}
}
