package btflib

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/internal/btf/btfdump"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// specValue is a set of types in a script.
type specValue struct {
	api.Object
	spec *ktypes.Spec
	// names is spec itself, except that the kernel also looks in its modules.
	names interface {
		Lookup(name string) (btf.Type, error)
		Constant(name string) (ktypes.Constant, error)
	}
}

var (
	_ starlark.Mapping   = (*specValue)(nil)
	_ starlark.Container = (*specValue)(nil)
	_ starlark.Sequence  = (*specValue)(nil)
)

const btfSpecExample = `spec = btf.spec([btf.struct("pair", {"key": btf.u32, "value": btf.u64})])` + "\n"

var specClass = api.NewClass[*specValue](api.Doc{
	Signature: "btf.spec",
	Text: `A set of types. spec["struct pair"] finds one by name, with the keyword struct, union, enum, typedef, func, var or datasec ` +
		"where the name alone is ambiguous, and spec[n] by ID. It supports `in`, len and iteration.",
	Example: btfSpecExample + `print(spec["pair"].size, "other" in spec, [t.name for t in spec])`,
})

func newSpecValue(spec *ktypes.Spec) *specValue {
	v := &specValue{spec: spec, names: spec}
	v.Object = specClass.Of(v)
	return v
}

func SpecResult(spec *ktypes.Spec, err error) (starlark.Value, error) {
	if err != nil {
		return nil, err
	}
	return newSpecValue(spec), nil
}

// readSpecResult is specResult for types that may have been made for another machine.
func readSpecResult(spec *ktypes.Spec, err error) (starlark.Value, error) {
	if err != nil {
		return nil, err
	}
	return SpecResult(spec, spec.NoteTarget())
}

// baseSpec returns the spec of a base= argument, or nil if it was left out.
func baseSpec(v *specValue) *ktypes.Spec {
	if v == nil {
		return nil
	}
	return v.spec
}

func (v *specValue) String() string { return "<btf.spec: " + render.EscapeName(v.spec.Name()) + ">" }

func (v *specValue) Plain() (starlark.Value, error) { return starlark.String(v.String()), nil }

func (v *specValue) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, errors.New("specs have no order")
	}
	return (v.spec == other.(*specValue).spec) == (op == syntax.EQL), nil
}

func (v *specValue) find(key starlark.Value) (btf.Type, error) {
	switch key := key.(type) {
	case starlark.String:
		return v.names.Lookup(string(key))
	case starlark.Int:
		var id uint32
		if err := starlark.AsInt(key, &id); err != nil {
			return nil, fmt.Errorf("%.60s is not a type ID", key.String())
		}
		return v.spec.ByID(btf.TypeID(id))
	}
	return nil, fmt.Errorf("got %s, want the name or ID of a type", key.Type())
}

func (v *specValue) Get(key starlark.Value) (starlark.Value, bool, error) {
	t, err := v.find(key)
	if err != nil {
		return nil, false, err
	}
	return NewType(t), true, nil
}

func (v *specValue) Has(key starlark.Value) (bool, error) {
	switch _, err := v.find(key); {
	case err == nil, errors.Is(err, ktypes.ErrAmbiguous):
		return true, nil
	case errors.Is(err, ktypes.ErrNotFound):
		return false, nil
	default:
		return false, err
	}
}

// KeyNames gives the REPL the names of its types, with and without their keywords.
func (v *specValue) KeyNames() (names []string) {
	for _, t := range v.types() {
		if _, isFunc := t.(*btf.Func); t.TypeName() != "" && !isFunc {
			names = append(names, t.TypeName(), btfbuilder.Name(t))
		}
	}
	return names
}

// types cannot fail, as Len and Iterate cannot: ktypes checks BTF as it opens it.
func (v *specValue) types() []btf.Type {
	types, _ := v.spec.Types()
	return types
}

func (v *specValue) Len() int { return len(v.types()) }

func (v *specValue) Iterate() starlark.Iterator { return &typeIterator{v.types()} }

type typeIterator struct{ rest []btf.Type }

func (it *typeIterator) Done() {}

func (it *typeIterator) Next(value *starlark.Value) bool {
	if len(it.rest) == 0 {
		return false
	}
	*value, it.rest = NewType(it.rest[0]), it.rest[1:]
	return true
}

func (v *specValue) marshal() ([]byte, error) {
	table, err := v.spec.Table()
	if err != nil {
		return nil, err
	}
	return table.Marshal(), nil
}

func declareSpec() {
	btfModule.Func(api.Doc{
		Signature: "spec(types)",
		Pure:      true,
		Text:      "A spec of these types and all that they refer to.",
		Example:   btfSpecExample + `print(len(spec))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var list starlark.Iterable
		if err := call.Unpack(&list); err != nil {
			return nil, err
		}
		var types []btf.Type
		for item := range starlark.Elements(list) {
			t, ok := item.(*Type)
			if !ok {
				return nil, fmt.Errorf("types[%d]: got %s, want a type", len(types), item.Type())
			}
			types = append(types, t.typ)
		}
		for t := range typegraph.Reachable(types...) {
			if foreign.TargetOf(t).BigEndian {
				return nil, fmt.Errorf("%s is a big-endian target's, and a new spec is this machine's; use the spec that it came from", btfbuilder.Name(t))
			}
		}
		return SpecResult(ktypes.Build(types...))
	})
	btfModule.Attr(api.Doc{
		Signature: "kernel",
		Text:      "The spec of the running kernel, or of the file given with --btf. A name that it lacks is looked for in the loaded modules.",
		Example:   `print(btf.kernel["struct task_struct"].offsetof("comm"))`,
	}, func(state *script.State) (starlark.Value, error) {
		kernel := tracer.KernelTypes(state)
		spec, err := kernel.Spec()
		if err != nil {
			return nil, err
		}
		v := newSpecValue(spec)
		v.names = kernel
		return v, nil
	})
	btfModule.Func(api.Doc{
		Signature: "module(name)",
		Pure:      true,
		Text:      "The spec of a loaded kernel module. Look-ups also see the kernel's types; len and iteration do not.",
		Example: `spec, error = catch(lambda: btf.module("tun"))
print(error.message if error else spec["struct tun_struct"].size)`,
	}, func(call *api.Call) (starlark.Value, error) {
		var name string
		if err := call.Unpack(&name); err != nil {
			return nil, err
		}
		return SpecResult(tracer.KernelTypes(call.State).Module(name))
	})
	btfModule.Func(api.Doc{
		Signature: "open(path, base=None)",
		Text:      "The spec in a file of raw BTF, or in the .BTF section of an ELF file. Split BTF, such as a module's, needs the spec that it extends as base.",
		Example:   `print(btf.open("/sys/kernel/btf/vmlinux")["struct list_head"].size)`,
	}, func(call *api.Call) (starlark.Value, error) {
		var path string
		var base *specValue
		if err := call.Unpack(&path, &base); err != nil {
			return nil, err
		}
		spec, err := ktypes.Open(path, baseSpec(base))
		return readSpecResult(spec, err)
	})
	btfModule.Func(api.Doc{
		Signature: "parse(data, base=None)",
		Pure:      true,
		Text:      "The spec in bytes of raw BTF.",
		Example:   btfSpecExample + `print(btf.parse(spec.marshal())["pair"] == spec["pair"])`,
	}, func(call *api.Call) (starlark.Value, error) {
		var data binaryArg
		var base *specValue
		if err := call.Unpack(&data, &base); err != nil {
			return nil, err
		}
		spec, err := ktypes.Parse("the spec", data, baseSpec(base))
		return readSpecResult(spec, err)
	})

	specClass.Method(api.Doc{
		Signature: "constant(name)",
		Pure:      true,
		Text:      "The value of an enum constant, whichever enum it is in.",
		Example:   `print(btf.kernel.constant("TCP_ESTABLISHED"))`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		var name string
		if err := call.Unpack(&name); err != nil {
			return nil, err
		}
		constant, err := v.names.Constant(name)
		if err != nil {
			return nil, err
		}
		return codec.EnumValue(constant.Enum, constant.EnumValue), nil
	})
	specClass.Method(api.Doc{
		Signature: "marshal()",
		Pure:      true,
		Text:      "The spec as raw BTF.",
		Example:   btfSpecExample + `print(len(spec.marshal()))`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		raw, err := v.marshal()
		return starlark.Bytes(raw), err
	})
	specClass.Method(api.Doc{
		Signature: "save(path)",
		Text:      "Writes the spec as raw BTF, replacing the file atomically.",
		Example:   btfSpecExample + `spec.save("pair.btf")`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		raw, err := v.marshal()
		if err != nil {
			return nil, err
		}
		return nil, oslib.SaveFile(call, path, raw)
	})
	specClass.Method(api.Doc{
		Signature: "verify()",
		Text:      "Has the kernel check the spec, and fails with its complaint. It needs CAP_BPF.",
		Example:   btfSpecExample + `spec.verify()`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, v.spec.Verify()
	})
	specClass.Method(api.Doc{
		Signature: "c()",
		Pure:      true,
		Text:      "A C header with every struct, union, enum and typedef of the spec.",
		Example:   btfSpecExample + `print(spec.c())`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		text, err := btfdump.Header(v.types())
		return starlark.String(text), err
	})
}
