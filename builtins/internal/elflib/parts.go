package elflib

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var elfProgramClass = api.NewClass[*elfProgram](api.Doc{
	Signature: "elf.program",
	Text:      "A program in an object file, not loaded. Its code uses the maps and variables of the object's latest `create()`.",
	Example:   exampleObject + `print(obj.programs["add"])`,
})

var elfMapClass = api.NewClass[*elfMap](api.Doc{
	Signature: "elf.map",
	Text:      "A map's declaration in an object file.",
	Example:   exampleObject + `print(obj.maps["totals"])`,
})

var elfVariableClass = api.NewClass[*elfVariable](api.Doc{
	Signature: "elf.variable",
	Text:      "A global variable of an object.",
	Example:   exampleObject + `print(obj.variables["step"])`,
})

func declareParts() {
	const program, variable = `obj.programs["add"]`, `obj.variables["step"]`
	show := func(name, text string) api.Doc { return api.Doc{Signature: name, Text: text} }
	asmlib.DeclareCodeMembers(elfProgramClass, exampleObject, program, (*elfProgram).code)
	elfProgramClass.Attr(show("section", "The name of its section, which names its hook."),
		func(p *elfProgram) (starlark.Value, error) { return starlark.String(p.file.Section(p.name)), nil })

	elfMapClass.Attr(show("max_entries", "Its capacity. Assign to it to size the map that `create()` makes."),
		func(m *elfMap) (starlark.Value, error) { return starlark.MakeUint(uint(m.spec.MaxEntries)), nil })
	elfMapClass.Attr(show("value_size", "The bytes in one value. Assign to it if the source gives no type, as for a stack trace map."),
		func(m *elfMap) (starlark.Value, error) { return starlark.MakeUint(uint(m.spec.ValueSize)), nil })

	elfVariableClass.Attr(api.Doc{
		Signature: "value",
		Text: "Its value. Assign to it before `create()` to set its first value, which is the only time for a `const`; " +
			"on the live object it is read and written in place.",
		Example: exampleObject + variable + ".value = 10\nprint(obj.create().programs[\"add\"].run([32]))",
	}, (*elfVariable).Plain)
	elfVariableClass.Attr(show("type", "Its type."),
		func(v *elfVariable) (starlark.Value, error) { return btflib.NewType(v.typ()), nil })

}

type elfProgram struct {
	api.Object
	file *object.Object
	name string
}

func newElfProgram(file *object.Object, name string) *elfProgram {
	p := &elfProgram{file: file, name: name}
	p.Object = elfProgramClass.Of(p)
	return p
}

// Origin lets program and attach take the hook from the program's section.
func (p *elfProgram) Origin() (*object.Object, string) { return p.file, p.name }

func (p *elfProgram) code() (*assemble.Func, error) { return p.file.Code(p.name) }

func (p *elfProgram) String() string {
	return fmt.Sprintf("<elf.program %s in %q>", render.EscapeName(p.name), p.file.Section(p.name))
}

func (p *elfProgram) Plain() (starlark.Value, error) { return starlark.String(p.String()), nil }

type elfMap struct {
	api.Object
	name string
	spec *ebpf.MapSpec
}

func newElfMap(name string, spec *ebpf.MapSpec) *elfMap {
	m := &elfMap{name: name, spec: spec}
	m.Object = elfMapClass.Of(m)
	return m
}

func (m *elfMap) String() string {
	return fmt.Sprintf("<elf.map %s: %s, max_entries %d, not created>", render.EscapeName(m.name), bpfmap.KindName(m.spec.Type), m.spec.MaxEntries)
}

func (m *elfMap) SetField(name string, value starlark.Value) error {
	switch {
	case name == "max_entries":
		return starlark.AsInt(value, &m.spec.MaxEntries)
	case name == "value_size" && m.spec.Value == nil:
		return starlark.AsInt(value, &m.spec.ValueSize)
	case name == "value_size":
		return fmt.Errorf("the value of map %s has a type, which fixes its size", m.name)
	}
	return starlark.NoSuchAttrError(fmt.Sprintf("an elf.map has no .%s to assign to", name))
}

type elfVariable struct {
	api.Object
	state    *script.State
	spec     *ebpf.VariableSpec
	instance *object.Instance // nil until created
	codec    *codec.Codec
}

func newElfVariable(state *script.State, spec *ebpf.VariableSpec, instance *object.Instance) *elfVariable {
	v := &elfVariable{state: state, spec: spec, instance: instance}
	v.Object = elfVariableClass.Of(v)
	return v
}

func (v *elfVariable) typ() btf.Type {
	if v.spec.Type == nil {
		return &btf.Array{Index: &btf.Int{Size: 4}, Type: &btf.Int{Name: "u8", Size: 1}, Nelems: v.spec.Size()}
	}
	return v.spec.Type.Type
}

// variableBytes is the storage of a variable, in the file or in the kernel.
type variableBytes interface {
	Get(out any) error
	Set(in any) error
}

func (v *elfVariable) open() (storage variableBytes, err error) {
	if v.codec == nil {
		if v.codec, err = tracer.Codec(v.state, v.typ()); err != nil {
			return nil, fmt.Errorf("variable %s: %w", v.spec.Name, err)
		}
	}
	if v.instance != nil {
		return v.instance.Variable(v.spec.Name)
	}
	if v.spec.Value == nil { // as in .bss
		v.spec.Value = make([]byte, v.codec.Size())
	}
	return v.spec, nil
}

func (v *elfVariable) Plain() (starlark.Value, error) {
	storage, err := v.open()
	if err != nil {
		return nil, err
	}
	data := make([]byte, v.codec.Size())
	if err := storage.Get(data); err != nil {
		return nil, err
	}
	return v.codec.Decode(data)
}

func (v *elfVariable) SetField(name string, value starlark.Value) error {
	if name != "value" {
		return starlark.NoSuchAttrError(fmt.Sprintf("a variable has no .%s to assign to", name))
	}
	if v.instance != nil && v.spec.Constant() {
		return fmt.Errorf("variable %s is const, and the verifier has relied on its value; set it before create()", v.spec.Name)
	}
	storage, err := v.open()
	if err != nil {
		return err
	}
	data := make([]byte, v.codec.Size())
	if err := v.codec.Encode(value, data); err != nil {
		return fmt.Errorf("variable %s: %w", v.spec.Name, err)
	}
	return storage.Set(data)
}

func (v *elfVariable) String() string {
	value, err := v.Plain()
	if err != nil {
		return "<" + render.EscapeName(err.Error()) + ">"
	}
	return fmt.Sprintf("<variable %s = %s>", render.EscapeName(v.spec.Name), value)
}
