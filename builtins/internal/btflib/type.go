package btflib

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/btf/btfdump"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/member"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// maxPacked keeps a slip in an array's length from exhausting memory.
const maxPacked = 256 << 20

const btfPairExample = `pair = btf.struct("pair", {"key": btf.u8, "value": btf.u64})` + "\n"

func declareType() {
	// An attribute that does not apply to a kind is None, so that a loop over a
	// spec can read any of them.
	attr := func(name, text, example string, get func(btf.Type) (starlark.Value, error)) {
		typeClass.Attr(api.Doc{Signature: name, Text: text, Example: example}, func(v *Type) (starlark.Value, error) {
			value, err := get(v.typ)
			if value == nil && err == nil {
				return starlark.None, nil
			}
			return value, err
		})
	}
	attr("name", `The name without its keyword, or "".`, btfPairExample+`print(pair.name)`, func(t btf.Type) (starlark.Value, error) {
		if tag, ok := t.(*btf.TypeTag); ok {
			return starlark.String(tag.Value), nil
		}
		return starlark.String(t.TypeName()), nil
	})
	attr("kind", `The name of the constructor that makes such a type: "int", "pointer", "struct", "func" and so on, or "void".`,
		`print(btf.string(16).kind)`, func(t btf.Type) (starlark.Value, error) { return starlark.String(typegraph.Kind(t)), nil })
	attr("size", "The size in bytes. None for void, a function, or a struct that is not defined.",
		btfPairExample+`print(pair.size)`, func(t btf.Type) (starlark.Value, error) { return measureType(t, foreign.Sizeof) })
	attr("align", "The alignment in bytes, or None. BTF does not record it, so for a type from a file or the kernel it is inferred from the members.",
		btfPairExample+`print(pair.align)`, func(t btf.Type) (starlark.Value, error) {
			if foreign.HasUnknownAlignment(t) {
				return starlark.None, nil
			}
			return measureType(t, btfbuilder.Alignof)
		})
	attr("signed", "Whether an int or enum is signed. None for other kinds.", `print(btf.s32.signed)`, func(t btf.Type) (starlark.Value, error) {
		switch t := btf.UnderlyingType(t).(type) {
		case *btf.Int:
			return starlark.Bool(t.Encoding&btf.Signed != 0), nil
		case *btf.Enum:
			return starlark.Bool(t.Signed), nil
		}
		return nil, nil
	})
	attr("target", "What a pointer points to, an array holds, or a typedef or qualifier stands for; the type of a variable or function. Otherwise None.",
		`print(btf.pointer(btf.u32).target)`, func(t btf.Type) (starlark.Value, error) {
			if target := typegraph.Target(t); target != nil {
				return NewType(target), nil
			}
			return nil, nil
		})
	attr("length", "The number of elements of an array. None for other kinds.", `print(btf.array(btf.u32, 5).length)`, func(t btf.Type) (starlark.Value, error) {
		if array, ok := btf.As[*btf.Array](t); ok {
			return starlark.MakeUint(uint(array.Nelems)), nil
		}
		return nil, nil
	})
	attr("tags", "The declaration tags, as a list.", `print(btf.typedef("handle", btf.u32, tags = ["opaque"]).tags)`,
		func(t btf.Type) (starlark.Value, error) { return declTagList(typegraph.Tags(t)), nil })
	attr("members", `The members of a struct or union, or the variables of a data section, each with .name ("" if anonymous), .type, `+
		".bit_offset, .bit_size (0 unless it is a bitfield) and .tags. Empty for other kinds.",
		btfPairExample+`print([(m.name, m.bit_offset) for m in pair.members])`, typeMembers)
	attr("values", "The constants of an enum, as a dict. None for other kinds.",
		`print(btf.enum("colour", {"RED": 0, "GREEN": 1}).values["GREEN"])`, enumValues)
	attr("params", "The parameters of a function or prototype, each with .name, .type and .tags. None for other kinds.",
		`print([p.name for p in btf.func("twice", {"x": btf.s64}).params])`, typeParams)
	attr("returns", "The result type of a function or prototype. None for other kinds.",
		`print(btf.func("twice", {"x": btf.s64}, btf.s64).returns)`, func(t btf.Type) (starlark.Value, error) {
			if proto, ok := prototypeOf(t); ok {
				return NewType(proto.Return), nil
			}
			return nil, nil
		})

	typeClass.Method(api.Doc{
		Signature: "offsetof(member)",
		Pure:      true,
		Text:      `The offset in bytes of a member, or of a path such as "a.b[2].c". It sees through anonymous members. A bitfield has none.`,
		Example:   btfPairExample + `print(pair.offsetof("value"))`,
	}, func(v *Type, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		offset, _, err := member.Offset(v.typ, path)
		return starlark.MakeUint64(offset), err
	})
	typeClass.Method(api.Doc{
		Signature: "has(member)",
		Pure:      true,
		Text:      "Whether the type has this member, or this path of members.",
		Example:   btfPairExample + `print(pair.has("key"), pair.has("next"))`,
	}, func(v *Type, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		_, err := member.Follow(v.typ, path)
		return starlark.Bool(err == nil), nil
	})
	typeClass.Method(api.Doc{
		Signature: "c()",
		Pure:      true,
		Text:      "C that declares the type with the same layout, after whatever it needs. Structs that it only points to are left as forward declarations.",
		Example:   btfPairExample + `print(pair.c())`,
	}, func(v *Type, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		text, err := btfdump.C(v.typ)
		return starlark.String(text), err
	})
	typeClass.Method(api.Doc{
		Signature: "pack(value)",
		Pure:      true,
		Text:      "The bytes of a value. A struct takes a dict or a record; what is left out is zero, and what does not fit is an error.",
		Example:   btfPairExample + `print(pair.pack({"key": 1, "value": 2}))`,
	}, packType)
	typeClass.Method(api.Doc{
		Signature: "unpack(data)",
		Pure:      true,
		Text:      `The value of exactly size bytes. A struct gives a record, read as r.pid or r["pid"].`,
		Example:   btfPairExample + `print(pair.unpack(pair.pack({"value": 2})).value)`,
	}, unpackType)
}

func measureType(t btf.Type, measure func(btf.Type) (int, error)) (starlark.Value, error) {
	if v, ok := t.(*btf.Var); ok {
		t = v.Type
	}
	switch under := btf.UnderlyingType(t); under.(type) {
	case *btf.Void, *btf.Fwd, *btf.Func, *btf.FuncProto:
		return starlark.None, nil
	default:
		if typegraph.Undefined(under) {
			return starlark.None, nil
		}
	}
	n, err := measure(t)
	return starlark.MakeInt(n), err
}

func declTagList(tags []string) *starlark.List {
	items := make([]starlark.Value, len(tags))
	for i, tag := range tags {
		items[i] = starlark.String(tag)
	}
	return starlark.NewList(items)
}

func typeMembers(t btf.Type) (starlark.Value, error) {
	members, _ := typegraph.Members(btf.UnderlyingType(t))
	if _, section := t.(*btf.Datasec); section {
		var err error
		if members, err = btfbuilder.Members(t); err != nil {
			return nil, err
		}
	}
	items := make([]starlark.Value, len(members))
	for i, member := range members {
		items[i] = &structlib.Struct{Struct: starlarkstruct.FromStringDict(starlarkstruct.Default, starlark.StringDict{
			"name":       starlark.String(member.Name),
			"type":       NewType(member.Type),
			"bit_offset": starlark.MakeUint(uint(member.Offset)),
			"bit_size":   starlark.MakeUint(uint(member.BitfieldSize)),
			"tags":       declTagList(member.Tags),
		})}
	}
	return starlark.NewList(items), nil
}

func enumValues(t btf.Type) (starlark.Value, error) {
	enum, ok := btf.As[*btf.Enum](t)
	if !ok {
		return starlark.None, nil
	}
	values := starlark.NewDict(len(enum.Values))
	for _, constant := range enum.Values {
		if err := values.SetKey(starlark.String(constant.Name), codec.EnumValue(enum, constant)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func prototypeOf(t btf.Type) (*btf.FuncProto, bool) {
	if fn, ok := t.(*btf.Func); ok {
		t = fn.Type
	}
	return btf.As[*btf.FuncProto](t)
}

func typeParams(t btf.Type) (starlark.Value, error) {
	proto, ok := prototypeOf(t)
	if !ok {
		return starlark.None, nil
	}
	tags := make([][]string, len(proto.Params))
	if fn, ok := t.(*btf.Func); ok {
		copy(tags, fn.ParamTags)
	}
	items := make([]starlark.Value, len(proto.Params))
	for i, param := range proto.Params {
		items[i] = &structlib.Struct{Struct: starlarkstruct.FromStringDict(starlarkstruct.Default, starlark.StringDict{
			"name": starlark.String(param.Name),
			"type": NewType(param.Type),
			"tags": declTagList(tags[i]),
		})}
	}
	return starlark.NewList(items), nil
}

// plan returns the type's codec. Sessions share the ready-made types, hence the atomic.
func (v *Type) plan(call *api.Call) (*codec.Codec, error) {
	if c := v.codec.Load(); c != nil {
		return c, nil
	}
	c, err := tracer.Codec(call.State, v.typ)
	v.codec.Store(c)
	return c, err
}

func packType(v *Type, call *api.Call) (starlark.Value, error) {
	var value starlark.Value
	if err := call.Unpack(&value); err != nil {
		return nil, err
	}
	c, err := v.plan(call)
	if err != nil {
		return nil, err
	}
	if c.Size() > maxPacked {
		return nil, fmt.Errorf("%s takes %d bytes, and the most that can be packed is %d", v, c.Size(), maxPacked)
	}
	data := make([]byte, c.Size())
	err = c.Encode(value, data)
	return starlark.Bytes(data), err
}

func unpackType(v *Type, call *api.Call) (starlark.Value, error) {
	var data binaryArg
	if err := call.Unpack(&data); err != nil {
		return nil, err
	}
	c, err := v.plan(call)
	if err != nil {
		return nil, err
	}
	if len(data) != c.Size() {
		return nil, fmt.Errorf("%s takes %d bytes, but there are %d", v, c.Size(), len(data))
	}
	return c.View(data)
}

// binaryArg is a copy of bytes, or of a string such as a file's contents.
type binaryArg []byte

func (a *binaryArg) Unpack(value starlark.Value) error {
	switch v := value.(type) {
	case starlark.Bytes:
		*a = []byte(v)
	case starlark.String:
		*a = []byte(v)
	default:
		return fmt.Errorf("got %s, want bytes", value.Type())
	}
	return nil
}
