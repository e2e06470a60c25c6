package btflib

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// maxTypeChain is the longest run of pointers, arrays, typedefs and qualifiers
// that the kernel follows.
const maxTypeChain = 31

// declareConstructor declares a function of the btf module that returns a type.
func declareConstructor(doc api.Doc, build func(*api.Call) (btf.Type, error)) {
	doc.Pure = true
	btfModule.Func(doc, func(call *api.Call) (starlark.Value, error) {
		t, err := build(call)
		if err != nil {
			return nil, err
		}
		for link, depth := typegraph.Target(t), 1; link != nil; link, depth = typegraph.Target(link), depth+1 {
			if depth > maxTypeChain {
				return nil, fmt.Errorf("pointers, arrays, typedefs and qualifiers nest more than %d deep", maxTypeChain)
			}
		}
		return NewType(t), nil
	})
}

// DataTypeArg is a type that another type can refer to.
type DataTypeArg struct{ btf.Type }

func (a *DataTypeArg) Unpack(value starlark.Value) error {
	switch v := value.(type) {
	case *bitsValue:
		return errors.New("a bitfield can only be a member of a struct or union")
	case *Type:
		switch v.typ.(type) {
		case *btf.Func, *btf.Var, *btf.Datasec:
			return fmt.Errorf("%s is a %s, not the type of a value; use its target, or one of its members' types", v, typegraph.Kind(v.typ))
		}
		a.Type = v.typ
		return nil
	}
	return fmt.Errorf("got %s, want a type such as btf.u32", value.Type())
}

// CNameArg is a C identifier.
type CNameArg string

// maxCName is the longest name that every supported kernel takes.
const maxCName = 511

func (a *CNameArg) Unpack(value starlark.Value) error {
	name, ok := value.(starlark.String)
	if !ok {
		return fmt.Errorf("got %s, want string", value.Type())
	}
	if len(name) > maxCName || !cdecl.IsIdentifier(string(name)) {
		return fmt.Errorf("%.80s is not a C identifier of up to %d characters", name, maxCName)
	}
	*a = CNameArg(name)
	return nil
}

// optionalCNameArg is a C identifier, or "" or None for something anonymous.
type optionalCNameArg string

func (a *optionalCNameArg) Unpack(value starlark.Value) error {
	if *a = ""; value == starlark.None || value == starlark.String("") {
		return nil
	}
	return (*CNameArg)(a).Unpack(value)
}

// btfTextArg is a name that need not be an identifier, such as "long int".
type btfTextArg string

func (a *btfTextArg) Unpack(value starlark.Value) error {
	text, ok := value.(starlark.String)
	if !ok {
		return fmt.Errorf("got %s, want string", value.Type())
	}
	if text == "" || strings.Contains(string(text), "\x00") {
		return errors.New("it must not be empty or contain a NUL")
	}
	*a = btfTextArg(text)
	return nil
}

type namedValue struct {
	name  string
	value starlark.Value
}

// NamedValuesArg is a dict, or a list of (name, value) pairs, in which several
// names may be empty.
type NamedValuesArg struct {
	Items []namedValue
	given bool
}

func (a *NamedValuesArg) Unpack(value starlark.Value) error {
	var pairs []starlark.Tuple
	switch v := value.(type) {
	case *starlark.Dict:
		pairs = v.Items()
	case *starlark.List, starlark.Tuple:
		for item := range starlark.Elements(v.(starlark.Iterable)) {
			pair, _ := item.(starlark.Tuple)
			if len(pair) != 2 {
				return fmt.Errorf("element %d is not a (name, value) pair", len(pairs))
			}
			pairs = append(pairs, pair)
		}
	default:
		return fmt.Errorf("got %s, want a dict or a list of (name, value) pairs", value.Type())
	}
	a.given = true
	for _, pair := range pairs {
		var name optionalCNameArg
		if err := name.Unpack(pair[0]); err != nil {
			return err
		}
		a.Items = append(a.Items, namedValue{string(name), pair[1]})
	}
	return nil
}

func checkByteSize(size int, allowed ...int) error {
	if !slices.Contains(allowed, size) {
		return fmt.Errorf("size is in bytes and must be one of %v, not %d", allowed, size)
	}
	return nil
}

func sizedArray(element btf.Type, n int) (btf.Type, error) {
	if n < 0 || n > math.MaxUint32 {
		return nil, fmt.Errorf("the length %d is not between 0 and %d", n, math.MaxUint32)
	}
	array := btfbuilder.Array(element, uint32(n))
	_, err := btfbuilder.Sizeof(array)
	return array, err
}

func declareConstructors() {
	declareConstructor(api.Doc{
		Signature: "int(name, size, signed=False)",
		Text:      "An integer of 1, 2, 4, 8 or 16 bytes.",
		Example:   `print(btf.int("u128", 16).size)`,
	}, func(call *api.Call) (btf.Type, error) {
		var name btfTextArg
		var size int
		var signed bool
		if err := call.Unpack(&name, &size, &signed); err != nil {
			return nil, err
		}
		t := &btf.Int{Name: string(name), Size: uint32(size)}
		if signed {
			t.Encoding = btf.Signed
		}
		return t, checkByteSize(size, 1, 2, 4, 8, 16)
	})
	declareConstructor(api.Doc{
		Signature: "float(name, size)",
		Text:      "A floating-point type. Those of 4 and 8 bytes read as floats; those of 2 and 16 as bytes.",
		Example:   `print(btf.float("long double", 16).size)`,
	}, func(call *api.Call) (btf.Type, error) {
		var name btfTextArg
		var size int
		if err := call.Unpack(&name, &size); err != nil {
			return nil, err
		}
		return &btf.Float{Name: string(name), Size: uint32(size)}, checkByteSize(size, 2, 4, 8, 16)
	})
	declareConstructor(api.Doc{
		Signature: "array(t, n)",
		Text:      "An array of n elements. It reads as a list, or as bytes if t is u8.",
		Example:   `print(btf.array(btf.u16, 3).pack([1, 2, 3]))`,
	}, func(call *api.Call) (btf.Type, error) {
		var t DataTypeArg
		var n int
		if err := call.Unpack(&t, &n); err != nil {
			return nil, err
		}
		return sizedArray(t.Type, n)
	})
	declareConstructor(api.Doc{
		Signature: "string(n)",
		Text:      "An array of n chars. It reads as a string, up to the first NUL.",
		Example:   `print(btf.string(8).pack("cat"))`,
	}, func(call *api.Call) (btf.Type, error) {
		var n int
		if err := call.Unpack(&n); err != nil {
			return nil, err
		}
		return sizedArray(btfbuilder.Char, n)
	})
	declareConstructor(api.Doc{
		Signature: "enum(name, values, size=4)",
		Text:      "An enum of 1, 2, 4 or 8 bytes, from a dict of constants. It is signed if one is negative. It reads as an int, and packs from an int or a constant's name.",
		Example:   `print(btf.enum("colour", {"RED": 0, "GREEN": 1}).pack("GREEN"))`,
	}, makeEnum)
	declareConstructor(api.Doc{
		Signature: "typedef(name, t, tags=None)",
		Text:      "Another name for t. tags is a list of declaration tags.",
		Example:   `print(btf.typedef("pid_t", btf.s32).c())`,
	}, func(call *api.Call) (btf.Type, error) {
		var name CNameArg
		var t DataTypeArg
		var tags declTagsArg
		if err := call.Unpack(&name, &t, &tags); err != nil {
			return nil, err
		}
		return &btf.Typedef{Name: string(name), Type: t.Type, Tags: tags[""]}, tags.checkNames(nil)
	})
	declareConstructor(api.Doc{
		Signature: `fwd(name, kind="struct")`,
		Text:      `A forward declaration of a "struct" or "union", to point at without describing it.`,
		Example:   `print(btf.pointer(btf.fwd("task_struct")))`,
	}, func(call *api.Call) (btf.Type, error) {
		var name CNameArg
		kind := "struct"
		if err := call.Unpack(&name, &kind); err != nil {
			return nil, err
		}
		index, err := Choice("kind", kind, "struct", "union")
		return &btf.Fwd{Name: string(name), Kind: btf.FwdKind(index)}, err
	})
	declareConstructor(api.Doc{
		Signature: "type_tag(name, t)",
		Text:      "t with a type tag. Put it outside any const or volatile, as some kernels insist.",
		Example:   `print(btf.pointer(btf.type_tag("user", btf.char)).target.name)`,
	}, func(call *api.Call) (btf.Type, error) {
		var name btfTextArg
		var t DataTypeArg
		err := call.Unpack(&name, &t)
		return &btf.TypeTag{Value: string(name), Type: t.Type}, err
	})

	wrapper := func(name, text string, wrap func(btf.Type) (btf.Type, error)) {
		example := "print(btf." + name + "(btf.pointer(btf.char)))"
		declareConstructor(api.Doc{Signature: name + "(t)", Text: text, Example: example}, func(call *api.Call) (btf.Type, error) {
			var t DataTypeArg
			if err := call.Unpack(&t); err != nil {
				return nil, err
			}
			return wrap(t.Type)
		})
	}
	wrapper("pointer", "A pointer to t, of 8 bytes. It reads as an int.", func(t btf.Type) (btf.Type, error) { return btfbuilder.Pointer(t), nil })
	wrapper("const", "t, qualified as const.", func(t btf.Type) (btf.Type, error) { return &btf.Const{Type: t}, nil })
	wrapper("volatile", "t, qualified as volatile.", func(t btf.Type) (btf.Type, error) { return &btf.Volatile{Type: t}, nil })
	wrapper("restrict", "The pointer t, qualified as restrict.", func(t btf.Type) (btf.Type, error) {
		if _, ok := btf.As[*btf.Pointer](t); !ok {
			return nil, fmt.Errorf("only a pointer can be restrict, not %s", btfbuilder.Name(t))
		}
		return &btf.Restrict{Type: t}, nil
	})
}

// Choice returns the position of an argument among its choices.
func Choice(parameter, got string, choices ...string) (int, error) {
	index := slices.Index(choices, got)
	if index < 0 {
		return 0, fmt.Errorf("%s must be one of %q, not %q", parameter, choices, got)
	}
	return index, nil
}

func makeEnum(call *api.Call) (btf.Type, error) {
	var name optionalCNameArg
	var values NamedValuesArg
	size := 4
	if err := call.Unpack(&name, &values, &size); err != nil {
		return nil, err
	}
	if err := checkByteSize(size, 1, 2, 4, 8); err != nil {
		return nil, err
	}
	enum := &btf.Enum{Name: string(name), Size: uint32(size)}
	seen := map[string]bool{"": true}
	for _, item := range values.Items {
		n, ok := item.value.(starlark.Int)
		if !ok {
			return nil, fmt.Errorf("constant %s: got %s, want int", item.name, item.value.Type())
		}
		if seen[item.name] {
			return nil, fmt.Errorf("each constant needs a name of its own, and %q is not one", item.name)
		}
		seen[item.name], enum.Signed = true, enum.Signed || n.Sign() < 0
	}
	for _, item := range values.Items {
		n := item.value.(starlark.Int).BigInt()
		bits, sign, value := n.BitLen(), "an unsigned", n.Uint64()
		if n.Sign() < 0 {
			bits, value = new(big.Int).Not(n).BitLen(), uint64(n.Int64())
		}
		if enum.Signed {
			bits, sign = bits+1, "a signed"
		}
		if bits > 8*size {
			return nil, fmt.Errorf("constant %s: %.60s does not fit in %s enum with size=%d", item.name, item.value.String(), sign, size)
		}
		enum.Values = append(enum.Values, btf.EnumValue{Name: item.name, Value: value})
	}
	return enum, nil
}
