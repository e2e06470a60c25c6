package elflib

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/maplib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// exampleObject builds an object, so that each example stands alone.
const exampleObject = `os.write_file("add.c", """
int step = 1;
struct { int (*type)[2], (*max_entries)[4], *key; long *value; } totals __attribute__((section(".maps")));
__attribute__((section("raw_tp/sys_enter"))) int add(long *ctx) { return ctx[0] + step; }
""")
run(["clang", "-O2", "-g", "-target", "bpf", "-c", "add.c"])
obj = elf.open("add.o")
`

var elfModule = api.NewModule(api.Doc{
	Signature: "elf",
	Text:      "BPF object files, as clang and `elf.save` write them.",
	Example:   exampleObject + `print(obj.create().programs["add"].run([41]))`,
})

var elfObjectClass = api.NewClass[*elfObject](api.Doc{
	Signature: "elf.object",
	Text:      "An object file from `elf.open`, or, from its `create()`, the same names as live programs, maps and variables.",
	Example:   exampleObject + "print(obj)",
})

type elfObject struct {
	api.Object
	file                              *object.Object
	live                              bool
	programs, maps, variables, tables *starlark.Dict
}

func newElfObject(state *script.State, file *object.Object, live bool) *elfObject {
	o := &elfObject{file: file, live: live, programs: new(starlark.Dict), maps: new(starlark.Dict), variables: new(starlark.Dict), tables: new(starlark.Dict)}
	o.Object = elfObjectClass.Of(o)
	_ = fillByName(o.tables, slices.Sorted(maps.Keys(file.Tables)), func(name string) (starlark.Value, error) { return newElfTable(state, o, name), nil })
	return o
}

func (o *elfObject) String() string {
	state := "not loaded"
	if o.live {
		state = "loaded"
	}
	return fmt.Sprintf("<elf.object %q, %s: %d programs, %d maps, %d variables>", o.file.Path, state, o.programs.Len(), o.maps.Len(), o.variables.Len())
}

func (o *elfObject) Plain() (starlark.Value, error) { return starlark.String(o.String()), nil }

func declareObject() {
	elfModule.Func(api.Doc{
		Signature: "open(path)",
		Text:      "Reads an object. That needs no privileges, and puts nothing in the kernel until `create()`.",
		Example:   exampleObject + "print(obj.programs.keys(), obj.maps.keys(), obj.variables.keys())",
	}, openElf)
	attr := func(name, text string, get func(*elfObject) (starlark.Value, error)) {
		elfObjectClass.Attr(api.Doc{Signature: name, Text: text}, get)
	}
	attr("programs", "Its programs by name.", func(o *elfObject) (starlark.Value, error) { return o.programs, nil })
	attr("maps", "The maps that its source declares, by name.", func(o *elfObject) (starlark.Value, error) { return o.maps, nil })
	attr("variables", "Its global variables by name.", func(o *elfObject) (starlark.Value, error) { return o.variables, nil })
	attr("struct_ops", "The tables of operations that it defines, by name.", func(o *elfObject) (starlark.Value, error) { return o.tables, nil })
	attr("types", "Its BTF, as a spec.", func(o *elfObject) (starlark.Value, error) { return btflib.SpecResult(o.file.Spec()) })
	elfObjectClass.Method(api.Doc{
		Signature: "create(programs=None)",
		Text: "Makes fresh maps and variables, loads the programs with CO-RE applied, and returns the live object. `programs` names " +
			"those to load, for an object with alternatives that this kernel refuses. It attaches nothing and pins nothing.",
		Example: exampleObject + "live = obj.create()\nlive.maps[\"totals\"].fill(\"all\", 7)\nprint(live.maps[\"totals\"])",
	}, createElf)
}

// fillByName fills a dict in the order of names, and freezes it.
func fillByName(dict *starlark.Dict, names []string, value func(name string) (starlark.Value, error)) error {
	for _, name := range names {
		v, err := value(name)
		if err == nil {
			err = dict.SetKey(starlark.String(name), v)
		}
		if err != nil {
			return err
		}
	}
	dict.Freeze()
	return nil
}

func openElf(call *api.Call) (starlark.Value, error) {
	var path string
	if err := call.Unpack(&path); err != nil {
		return nil, err
	}
	file, err := object.Open(path)
	if err != nil {
		return nil, err
	}
	o, declared, variables := newElfObject(call.State, file, false), file.Maps(), file.Variables()
	return o, errors.Join(
		fillByName(o.programs, file.ProgramNames(), func(name string) (starlark.Value, error) { return newElfProgram(file, name), nil }),
		fillByName(o.maps, slices.Sorted(maps.Keys(declared)), func(name string) (starlark.Value, error) { return newElfMap(name, declared[name]), nil }),
		fillByName(o.variables, slices.Sorted(maps.Keys(variables)), func(name string) (starlark.Value, error) {
			return newElfVariable(call.State, variables[name], nil), nil
		}),
	)
}

func createElf(o *elfObject, call *api.Call) (starlark.Value, error) {
	var chosen starlark.Iterable
	if err := call.Unpack(&chosen); err != nil {
		return nil, err
	}
	names := o.file.ProgramNames()
	if chosen != nil {
		all := names
		names = nil
		for item := range starlark.Elements(chosen) {
			name, _ := starlark.AsString(item)
			if !slices.Contains(all, name) {
				return nil, fmt.Errorf("%s has no program %s%s", o.file.Path, item, fault.Suggest(name, all))
			}
			names = append(names, name)
		}
	}
	mark := call.Mark()
	live := newElfObject(call.State, o.file, true)
	if err := live.load(call, names); err != nil {
		return nil, errors.Join(err, call.ReleaseSince(nil, mark))
	}
	return live, nil
}

func (o *elfObject) load(call *api.Call, programs []string) error {
	instance, err := o.file.Create(tracer.KernelTypes(call.State).Cache())
	if err != nil {
		return err
	}
	instance.Holds = o
	script.OwnWhileHeld(call.State, instance.Storage, instance)
	declared, variables := o.file.Maps(), o.file.Variables()
	err = errors.Join(
		fillByName(o.variables, slices.Sorted(maps.Keys(variables)), func(name string) (starlark.Value, error) {
			return newElfVariable(call.State, variables[name], instance), nil
		}),
		fillByName(o.maps, slices.Sorted(maps.Keys(declared)), func(name string) (starlark.Value, error) {
			handle, err := instance.Map(name)
			if err != nil {
				return nil, err
			}
			m, err := bpfmap.Adopt(handle)
			if err != nil {
				return nil, fmt.Errorf("map %s: %w", name, err)
			}
			m.Describe(name, declared[name].Key, declared[name].Value)
			value := maplib.New(call.State, m)
			value.Hold(maplib.AnySlot, instance) // a prog array leads to programs that use the others
			return value, nil
		}),
	)
	if err != nil {
		return err
	}
	return fillByName(o.programs, programs, func(name string) (starlark.Value, error) {
		p, err := o.loadProgram(call, instance, name)
		if err != nil && len(programs) > 1 {
			err = fmt.Errorf("%w\nthis is program %s of %s; to go without it, name the others in create([...])", err, name, o.file.Path)
		}
		return p, err
	})
}

func (o *elfObject) loadProgram(call *api.Call, instance *object.Instance, name string) (*programlib.Program, error) {
	target, section := o.file.Target(name), o.file.Section(name)
	if target.Type == ebpf.UnspecifiedProgram {
		return nil, fmt.Errorf("section %q of program %s names no program type; load it with program(obj.programs[%q].instructions, hook)", section, name, name)
	}
	main, err := instance.Code(name)
	if err != nil {
		return nil, err
	}
	p, err := tracer.LoadPart(call, tracer.CodePart{Main: main}, target, name)
	if err != nil {
		return nil, err
	}
	p.Section = section
	return programlib.Of(p), instance.Install(name, p.BPF.Program)
}
