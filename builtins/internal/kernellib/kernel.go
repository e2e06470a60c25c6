// Package kernellib declares the kernel module.
package kernellib

import (
	"fmt"
	"os"

	"go.starlark.net/starlark"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var Module = api.NewModule(api.Doc{
	Signature: "kernel",
	Text:      "The running kernel: its CPUs, hooks, symbols and variables, and what is loaded in it.",
	Example:   "print(kernel.release, kernel.cpus)",
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(Module)
	declareMemory(globals)
	declareReturns()
	Module.Attr(api.Doc{
		Signature: "release",
		Text:      "Its version, as `uname -r` prints it.",
		Example:   "print(kernel.release)",
	}, func(*script.State) (starlark.Value, error) {
		var name unix.Utsname
		err := unix.Uname(&name)
		return starlark.String(unix.ByteSliceToString(name.Release[:])), err
	})
	Module.Attr(api.Doc{
		Signature: "cpus",
		Text:      "The ids of the CPUs that are online now. There may be gaps.",
		Example:   "print(kernel.cpus)",
	}, func(*script.State) (starlark.Value, error) { return cpuIDs(cpus.Online()) })
	Module.Attr(api.Doc{
		Signature: "possible_cpus",
		Text:      "The ids of every CPU that could come online. A per-CPU value has an element for each.",
		Example:   "print(kernel.possible_cpus)",
	}, func(*script.State) (starlark.Value, error) { return cpuIDs(cpus.Possible()) })
	Module.Attr(api.Doc{
		Signature: "page_size",
		Text:      "The size of a page of memory, in bytes.",
		Example:   "print(kernel.page_size)",
	}, func(*script.State) (starlark.Value, error) { return starlark.MakeInt(os.Getpagesize()), nil })
	Module.Attr(api.Doc{
		Signature: "pid_level",
		Text:      "How deep bpfsh's PID namespace is nested: 0 for the initial one, where `task.tgid` is what `ps` shows.",
		Example:   "print(kernel.pid_level)",
	}, func(state *script.State) (starlark.Value, error) {
		namespace, err := tracer.Attacher(state).PIDNamespace()
		return starlark.MakeInt(namespace.Level), err
	})
	Module.Func(api.Doc{
		Signature: "has(hook)",
		Pure:      true,
		Text:      "Whether this kernel offers bpfsh a hook, some match of a pattern, or a bare kind such as \"kprobe\".",
		Example:   `print("kprobe:vfs_read" if kernel.has("kprobe:vfs_read") else "tracepoint:syscalls:sys_enter_read")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var spelling string
		if err := call.Unpack(&spelling); err != nil {
			return nil, err
		}
		h, err := hook.Parse(spelling)
		if err != nil {
			return nil, err
		}
		has, err := tracer.Attacher(call.State).Has(h)
		return starlark.Bool(has), err
	})
	Module.Func(api.Doc{
		Signature: "hooks(pattern)",
		Text:      "The hooks that match, as `bpfsh list` prints them. A kind that this kernel lacks has none.",
		Example:   `print(kernel.hooks("tracepoint:sched:sched_wak*"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var pattern string
		if err := call.Unpack(&pattern); err != nil {
			return nil, err
		}
		hooks, err := tracer.Attacher(call.State).List(pattern)
		if err != nil && !attach.IsLacking(err) {
			return nil, err
		}
		return HookNames(hooks), nil
	})
	Module.Func(api.Doc{
		Signature: "fields(hook)",
		Pure:      true,
		Text: "What a probe on one hook can read from `ctx`, as a dict from each name to its type, in order. " +
			"A hook without names gives its raw arguments. The several results of a Go function are a tuple of types.",
		Example: "for name, type in kernel.fields(\"tracepoint:sched:sched_switch\").items():\n    print(name, type.size)",
	}, hookFields)
	Module.Func(api.Doc{
		Signature: "symbol(address)",
		Text:      "The name of the kernel function or variable that an address is in, or None.",
		Example:   "print(kernel.symbol(0xffffffff81000000))",
	}, kernelSymbol)
}

func cpuIDs(ids []int, err error) (starlark.Value, error) {
	values := make([]starlark.Value, len(ids))
	for i, id := range ids {
		values[i] = starlark.MakeInt(id)
	}
	return starlark.NewList(values), err
}

func kernelSymbol(call *api.Call) (starlark.Value, error) {
	var value starlark.Value
	if err := call.Unpack(&value); err != nil {
		return nil, err
	}
	number, ok := render.AsNumber(value).(starlark.Int)
	if !ok {
		return nil, fmt.Errorf("for parameter address: got %s, want int", value.Type())
	}
	address, err := unpack.MachineWord(number)
	if err != nil {
		return nil, fmt.Errorf("address: %w", err)
	}
	symbol, err := kallsyms.Lookup(uint64(address))
	if err != nil || symbol.Name == "" {
		return nil, err
	}
	return starlark.String(symbol.Name), nil
}

func HookNames(hooks []hook.Hook) *starlark.List {
	names := make([]starlark.Value, len(hooks))
	for i, h := range hooks {
		names[i] = starlark.String(h.String())
	}
	return starlark.NewList(names)
}
