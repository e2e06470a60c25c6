package btflib

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// bitsValue is a bitfield that is not yet a member. BTF has no such type.
type bitsValue struct {
	api.Object
	typ   btf.Type
	width int
}

var bitsClass = api.NewClass[*bitsValue](api.Doc{
	Signature: "btf.bitfield",
	Text:      "What btf.bits returns. It can only be a member of a struct or union.",
	Example:   `print(btf.bits(btf.u32, 3))`,
})

func (b *bitsValue) String() string {
	return fmt.Sprintf("%s : %d", render.EscapeName(btfbuilder.Name(b.typ)), b.width)
}

func (b *bitsValue) Plain() (starlark.Value, error) { return starlark.String(b.String()), nil }

func (b *bitsValue) field(name string) btfbuilder.Field {
	return btfbuilder.Field{Name: name, Type: b.typ, Bits: cmp.Or(b.width, btfbuilder.ZeroWidth)}
}

// declTagsArg holds declaration tags by member or parameter. Those of the
// declaration itself are under "", which is where a plain list goes.
type declTagsArg map[string][]string

func (a *declTagsArg) Unpack(value starlark.Value) error {
	items := []starlark.Tuple{{starlark.String(""), value}}
	if dict, ok := value.(*starlark.Dict); ok {
		items = dict.Items()
	}
	*a = declTagsArg{}
	for _, item := range items {
		name, isString := item[0].(starlark.String)
		switch item[1].(type) {
		case *starlark.List, starlark.Tuple:
		default:
			isString = false
		}
		if !isString {
			return errors.New("want a list of strings, or a dict of such lists by name")
		}
		for element := range starlark.Elements(item[1].(starlark.Iterable)) {
			var tag btfTextArg
			if err := tag.Unpack(element); err != nil {
				return err
			}
			(*a)[string(name)] = append((*a)[string(name)], string(tag))
		}
	}
	return nil
}

// of returns the tags of a member or parameter.
func (a declTagsArg) of(name string) []string {
	if name == "" {
		return nil
	}
	return a[name]
}

func (a declTagsArg) checkNames(items []namedValue) error {
	var names []string
	for _, item := range items {
		names = append(names, item.name)
	}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if name != "" && !slices.Contains(names, name) {
			return fmt.Errorf("tags: there is no member or parameter %q%s", name, fault.Suggest(name, names))
		}
	}
	return nil
}

func (v *Type) define(members NamedValuesArg, tags declTagsArg) error {
	if err := tags.checkNames(members.Items); err != nil {
		return err
	}
	fields := make([]btfbuilder.Field, len(members.Items))
	for i, member := range members.Items {
		var t DataTypeArg
		if bits, ok := member.value.(*bitsValue); ok {
			fields[i] = bits.field(member.name)
		} else if err := t.Unpack(member.value); err != nil {
			return fmt.Errorf("member %s: %w", cmp.Or(member.name, fmt.Sprint(i+1)), err)
		} else {
			fields[i] = btfbuilder.Field{Name: member.name, Type: t.Type}
		}
		if foreign.HasUnknownAlignment(fields[i].Type) || foreign.HasNarrowPointer(fields[i].Type) {
			return fmt.Errorf("member %s: it is a 32-bit target's, and a new type is laid out for this machine", cmp.Or(member.name, fmt.Sprint(i+1)))
		}
		fields[i].Tags = tags.of(member.name)
	}
	define := btfbuilder.Define
	if v.packed {
		define = btfbuilder.DefinePacked
	}
	if !members.given {
		define = func(btf.Type, ...btfbuilder.Field) error { return nil }
	}
	if err := define(v.typ, fields...); err != nil {
		return err
	}
	switch t := v.typ.(type) {
	case *btf.Struct:
		t.Tags = append(t.Tags, tags[""]...)
	case *btf.Union:
		t.Tags = append(t.Tags, tags[""]...)
	}
	return nil
}

func makeComposite(call *api.Call, declare func(name string) btf.Type) (starlark.Value, error) {
	var name optionalCNameArg
	var members NamedValuesArg
	var packed bool
	var tags declTagsArg
	if err := call.Unpack(&name, &members, &packed, &tags); err != nil {
		return nil, err
	}
	v := NewType(declare(string(name)))
	v.packed = packed
	return v, v.define(members, tags)
}

func declareStruct() {
	btfModule.Func(api.Doc{
		Signature: "struct(name, members=None, packed=False, tags=None)",
		Pure:      true,
		Text: "A struct, laid out as the C compiler does. members is a dict of types, or a list of (name, type) pairs; " +
			`the name "" makes a struct, a member or a bitfield anonymous. Without members, call define later. ` +
			`tags is a list of declaration tags, or a dict of such lists by member, with "" for the struct itself.`,
		Example: `print(btf.struct("event", {"pid": btf.u32, "flags": btf.bits(btf.u32, 3), "comm": btf.string(16)}).c())`,
	}, func(call *api.Call) (starlark.Value, error) {
		return makeComposite(call, func(name string) btf.Type { return &btf.Struct{Name: name} })
	})
	btfModule.Func(api.Doc{
		Signature: "union(name, members=None, packed=False, tags=None)",
		Pure:      true,
		Text:      "A union. It takes what btf.struct does, packs from one member, and unpacks to all of them.",
		Example: `word = btf.union("word", {"whole": btf.u32, "halves": btf.array(btf.u16, 2)})
print(word.unpack(word.pack({"whole": 0x20001})))`,
	}, func(call *api.Call) (starlark.Value, error) {
		return makeComposite(call, func(name string) btf.Type { return &btf.Union{Name: name} })
	})
	btfModule.Func(api.Doc{
		Signature: "bits(t, n)",
		Pure:      true,
		Text:      "A bitfield of n bits of the int or enum t, as a member. One without a name only pads, and may have no bits.",
		Example:   `print(btf.struct("flags", {"a": btf.bits(btf.u8, 1), "b": btf.bits(btf.u8, 7)}).size)`,
	}, func(call *api.Call) (starlark.Value, error) {
		var t DataTypeArg
		b := &bitsValue{}
		if err := call.Unpack(&t, &b.width); err != nil {
			return nil, err
		}
		if b.width < 0 {
			return nil, fmt.Errorf("the width %d is negative", b.width)
		}
		b.Object, b.typ = bitsClass.Of(b), t.Type
		// Refuse it on this line, not on that of the struct.
		if _, err := btfbuilder.Struct("", b.field("")); err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		return b, nil
	})
	typeClass.Method(api.Doc{
		Signature: "define(members, tags=None)",
		Text:      "Gives members to a struct or union that was made without them, so that they can point back at it. Returns the type.",
		Example: `node = btf.struct("list_head")
node.define({"next": btf.pointer(node), "prev": btf.pointer(node)})`,
	}, func(v *Type, call *api.Call) (starlark.Value, error) {
		var members NamedValuesArg
		var tags declTagsArg
		if err := call.Unpack(&members, &tags); err != nil {
			return nil, err
		}
		return v, v.define(members, tags)
	})
}
