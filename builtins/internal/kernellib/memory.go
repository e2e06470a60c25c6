package kernellib

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/pointerlib"
	"github.com/bpfsh/bpfsh/internal/btf/member"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const varExample = `jiffies = kernel.var("jiffies", btf.u64)
print(jiffies.value, hex(jiffies.address), kernel.var("runqueues", cpu = 0).value.nr_running)`

var varClass = api.NewClass[*variable](api.Doc{
	Signature: "kernel_var",
	Text:      "A global or per-CPU variable of the kernel or of a module.",
	Example:   varExample,
	Test:      "guest",
})

func declareMemory(globals *api.Module) {
	globals.AddClasses(varClass.Kind)
	Module.Func(api.Doc{
		Signature: "var(name, type=None, cpu=None)",
		Pure:      true,
		Text: "A variable of the kernel, or as \"MODULE:NAME\" of one module, with the type that BTF gives unless `type` is given. " +
			"Of a per-CPU variable without `cpu`, a probe reads its own CPU's copy, and the script a list with that of each possible CPU.",
		Example: varExample,
		Test:    "guest",
	}, newVariable)
	varClass.Attr(api.Doc{
		Signature: "value",
		Text:      "The value now. A pointer, a struct or an array leads on into the kernel's memory, in the script as in a probe.",
	}, (*variable).Plain)
	varClass.Attr(api.Doc{
		Signature: "address",
		Text:      "Where it is. In a probe it is a typed pointer.",
	}, func(v *variable) (starlark.Value, error) {
		return v.each(func(p pointerlib.Place) (starlark.Value, error) { return starlark.MakeUint64(p.Address), nil })
	})
	Module.Func(api.Doc{
		Signature: "address(name)",
		Pure:      true,
		Text:      "The address of a function or a global variable, named as for `kernel.var`.",
		Example:   `print(hex(kernel.address("vfs_read")))`,
	}, symbolAddress)
	Module.Func(api.Doc{
		Signature: "path(x, limit=1024)",
		Text: "The path of a `struct file` or a `struct path`, across mounts, as `/proc/PID/fd` shows it to bpfsh. It works on any hook, " +
			"and in the script. A probe keeps `limit` bytes, at most 4096, and counts a path that is longer.",
		Example: compile.PrintedByProbe("kernel.path(current.task.fs.pwd), kernel.path(current.task.mm.exe_file)"),
	}, path)
}

type variable struct {
	api.Object
	*compile.KernelVariable
	name  string
	state *script.State
	// symbols is the table in which it was last seen at its address.
	symbols *kallsyms.Table
}

func newVariable(call *api.Call) (_ starlark.Value, err error) {
	var typ btflib.DataTypeArg
	var cpu starlark.Value
	v := &variable{state: call.State}
	if err := call.Unpack(&v.name, &typ, &cpu); err != nil {
		return nil, err
	}
	v.Object = varClass.Of(v)
	if v.symbols, err = kallsyms.Load(); err != nil {
		return nil, err
	}
	if v.KernelVariable, err = tracer.FindKernelVariable(call.State, v.symbols, v.name, typ.Type); err != nil || cpu == nil {
		return v, err
	}
	if v.Offsets == 0 {
		return nil, fmt.Errorf("%s is not a per-CPU variable, so it takes no cpu=", v.name)
	}
	possible, err := cpus.Possible()
	if err == nil && (starlark.AsInt(cpu, &v.CPU) != nil || !slices.Contains(possible, v.CPU)) {
		err = fmt.Errorf("there is no CPU %s; the possible CPUs are %s", render.Brief(cpu), cpus.Format(possible))
	}
	return v, err
}

func (v *variable) Type() string { return v.Object.Type() }

func (v *variable) String() string { return "<kernel_var " + v.name + ">" }

// Kernel returns the variable as the compiler knows it.
func (v *variable) Kernel() any { return v.KernelVariable }

// Plain returns the value now.
func (v *variable) Plain() (starlark.Value, error) { return v.each(pointerlib.Place.Load) }

// each applies get to the variable, or to each of the copies that it stands for.
func (v *variable) each(get func(pointerlib.Place) (starlark.Value, error)) (starlark.Value, error) {
	if err := v.checkLoaded(); err != nil {
		return nil, err
	}
	place := pointerlib.Place{State: v.state, Address: v.Address, BTF: v.KernelVariable.Type}
	if v.Offsets == 0 {
		return get(place)
	}
	on := func(cpu int) (starlark.Value, error) {
		offset, err := tracer.KernelMemory(v.state).Number(v.Offsets+8*uint64(cpu), 8)
		if err != nil {
			return nil, err
		}
		place.Address = v.Address + offset
		return get(place)
	}
	if v.CPU != compile.ThisCPU {
		return on(v.CPU)
	}
	possible, err := cpus.Possible()
	values := make([]starlark.Value, len(possible))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = on(possible[i])
	}
	return starlark.NewList(values), err
}

// checkLoaded fails once a module has gone, as other data may then have its addresses.
func (v *variable) checkLoaded() error {
	symbols, err := kallsyms.Load()
	if err != nil || symbols == v.symbols {
		return err
	}
	there := symbols.Aliases(kallsyms.Symbol{Name: v.name, Address: v.Address})
	if !slices.ContainsFunc(there, func(s kallsyms.Symbol) bool { return s.Is(v.name) }) {
		return fmt.Errorf("the module of %s has been unloaded", v.name)
	}
	v.symbols = symbols
	return nil
}

func symbolAddress(call *api.Call) (starlark.Value, error) {
	var name string
	if err := call.Unpack(&name); err != nil {
		return nil, err
	}
	symbols, err := kallsyms.Load()
	if err != nil {
		return nil, err
	}
	symbol, err := symbols.Find(name)
	if err == nil && symbols.IsPerCPU(symbol) {
		err = fmt.Errorf("%s has an address on each CPU; use kernel.var(%q, cpu = N).address", name, name)
	}
	return starlark.MakeUint64(symbol.Address), err
}

func path(call *api.Call) (starlark.Value, error) {
	var x starlark.Value
	var limit int
	if err := call.Unpack(&x, &limit); err != nil {
		return nil, err
	}
	place, ok := pointerlib.PlaceOf(x)
	got, kind := x.Type(), ""
	if ok {
		got, kind = btfbuilder.Name(place.BTF), btf.UnderlyingType(place.BTF).TypeName()
	}
	prefix, ok := map[string]string{"file": "f_path.", "path": ""}[kind]
	if !ok {
		return nil, fmt.Errorf("got %s, want a struct file or a struct path, or a pointer to one", got)
	}
	typ, err := tracer.KernelTypes(call.State).Lookup("struct " + kind)
	if err != nil {
		return nil, err
	}
	layout, err := tracer.KernelPaths(call.State)
	if err != nil {
		return nil, err
	}
	memory := tracer.KernelMemory(call.State)
	var words [2]uint64
	for i, name := range []string{"mnt", "dentry"} {
		offset, _, err := member.Offset(typ, prefix+name)
		if err == nil {
			words[i], err = memory.Number(place.Address+offset, 8)
		}
		if err != nil {
			return nil, err
		}
	}
	text, err := memory.Path(layout, words[0], words[1])
	return starlark.String(text), err
}
