package btflib

import (
	"fmt"
	"reflect"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/btf/layout"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

const layoutExample = btfPairExample + "layout = pair.layout()\n"

var layoutClass = api.NewClass[*layoutValue](api.Doc{
	Signature: "btf.layout",
	Text:      "Where the members of a struct or union lie. It prints as `bpfsh btf layout` does. Sizes and offsets are in bytes, unless their names say bits.",
	Example:   layoutExample + "print(layout)",
})

type layoutValue struct {
	api.Object
	layout *layout.Layout
}

func (v *layoutValue) String() string { return v.layout.Text(render.Escape) }

func declareLayout() {
	for _, attribute := range [][2]string{
		{"type", "The struct, union or typedef."},
		{"size", "Its size."},
		{"members", "Its named members, with those of anonymous ones. Each has .name, .type, .offset, .size, .bit_offset, .bit_size (0 unless it is a bitfield), " +
			".cache_line, and .straddles if it lies in more lines than it needs."},
		{"holes", "The gaps between members. Each has .bit_offset and .bit_size, the .offset and .size of the whole bytes in it, and whether it is .reserved."},
		{"padding", "The whole bytes after the last member."},
		{"waste", "The bytes of holes and padding that the members' own alignment explains."},
		{"reserved", "The other bytes of holes and padding: those for an aligned attribute, for unnamed bitfields, or for what BTF cannot describe."},
		{"cache_lines", "How many it takes if it starts one."},
	} {
		name := attribute[0]
		layoutClass.Attr(api.Doc{Signature: name, Text: attribute[1], Example: layoutExample + "print(layout." + name + ")"},
			func(v *layoutValue) (starlark.Value, error) {
				return fieldsOf(reflect.ValueOf(*v.layout))[name], nil
			})
	}
	typeClass.Method(api.Doc{
		Signature: "layout(cache_line=64)",
		Text:      "The offsets, holes, padding and cache lines of a struct or union.",
		Example:   layoutExample + "print(layout.waste, [hole.offset for hole in layout.holes])",
	}, func(v *Type, call *api.Call) (starlark.Value, error) {
		line := layout.DefaultCacheLine
		if err := call.Unpack(&line); err != nil {
			return nil, err
		} else if line < 1 || line > 1<<30 {
			return nil, fmt.Errorf("cache_line is %d, and must be from 1 to 2^30", line)
		}
		return layoutResult(layout.Of(v.typ, uint64(line)))
	})
	specClass.Method(api.Doc{
		Signature: "waste()",
		Text:      "The layouts of the named structs and unions that have waste, with the most first.",
		Example:   btfSpecExample + "print([(layout.type.name, layout.waste) for layout in spec.waste()])",
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return layoutResult(layout.ByWaste(v.types(), layout.DefaultCacheLine))
	})
	specClass.Method(api.Doc{
		Signature: "containing(type, nested=False)",
		Text: "The members that hold one of the spec's types, or the one with this name, by value. Each has the .type that it is in, its path as .member, and its .offset. " +
			"With `nested`, members of members count too.",
		Example: `print(len(btf.kernel.containing("struct rb_node")))`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		var key starlark.Value
		var nested bool
		if err := call.Unpack(&key, &nested); err != nil {
			return nil, err
		}
		if t, isType := key.(*Type); isType {
			id, ok := v.spec.ID(t.typ)
			if !ok {
				return nil, fmt.Errorf("%s is not one of this spec's types; give its name", t)
			}
			key = starlark.MakeUint(uint(id))
		}
		wanted, err := v.find(key)
		if err != nil {
			return nil, err
		}
		return layoutResult(layout.Containing(v.types(), []btf.Type{wanted}, nested))
	})
	specClass.Method(api.Doc{
		Signature: "compare(newer)",
		Text: "The named structs and unions whose layouts differ in another spec. Each has its .name, its .old and .new layouts, and the .members that differ, " +
			"each with its .name, .old and .new. What one side lacks is None.",
		Example: btfSpecExample + `newer = btf.spec([btf.struct("pair", {"key": btf.u32, "value": btf.u32})])
print([(change.name, change.old.size, change.new.size) for change in spec.compare(newer)])`,
	}, func(v *specValue, call *api.Call) (starlark.Value, error) {
		var newer *specValue
		if err := call.Unpack(&newer); err != nil {
			return nil, err
		}
		return layoutResult(layout.Compare(v.types(), newer.types(), layout.DefaultCacheLine))
	})
}

func layoutResult(result any, err error) (starlark.Value, error) {
	if err != nil {
		return nil, err
	}
	return scriptValue(reflect.ValueOf(result)), nil
}

// scriptValue converts a result of package layout, so that scripts and --json have the same names.
func scriptValue(v reflect.Value) starlark.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return starlark.None
	}
	switch plain := v.Interface().(type) {
	case *layout.Layout:
		value := &layoutValue{layout: plain}
		value.Object = layoutClass.Of(value)
		return value
	case layout.Type:
		return NewType(plain.Type)
	case uint64:
		return starlark.MakeUint64(plain)
	case bool:
		return starlark.Bool(plain)
	case string:
		return starlark.String(plain)
	}
	if v.Kind() != reflect.Slice {
		return structlib.Of(fieldsOf(reflect.Indirect(v)))
	}
	items := make([]starlark.Value, v.Len())
	for i := range items {
		items[i] = scriptValue(v.Index(i))
	}
	return starlark.NewList(items)
}

func fieldsOf(v reflect.Value) starlark.StringDict {
	fields := starlark.StringDict{}
	for field, value := range v.Fields() {
		if name := field.Tag.Get("json"); name != "" {
			fields[name] = scriptValue(value)
		}
	}
	return fields
}
