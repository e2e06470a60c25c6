// Package probelib declares current, bpf and the other names that probes use.
package probelib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// probeExample runs an expression once in the kernel and prints its value.
func probeExample(expression string) string {
	return fmt.Sprintf(`program(lambda ctx: print(%s), "rawtracepoint").run(args = [-1])`, expression)
}

var CurrentModule = api.NewModule(api.Doc{
	Signature: "current",
	Text:      "In a probe, the task that is running.",
	Example:   probeExample("current.pid, current.comm"),
})

var BpfModule = api.NewModule(api.Doc{
	Signature: "bpf",
	Text: "In a probe, `bpf.NAME(...)` calls any helper or kfunc; the prefix `bpf_` is optional. " +
		"Ints, pointers, maps and the context pass as they are, and strings and buffers by address.",
	Example: probeExample("bpf.get_prandom_u32()"),
})

func onlyInProbes(*api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes }

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(CurrentModule)
	globals.Add(BpfModule)
	for name, text := range map[string]string{
		"pid":    "Its process id, as `ps` shows it beside bpfsh; 0 for a task outside bpfsh's PID namespace.",
		"tid":    "Its thread id, in the same way.",
		"uid":    "Its real user id, in the initial user namespace.",
		"gid":    "Its real group id, in the same way.",
		"comm":   "Its name, of at most 15 bytes.",
		"cpu":    "The id of the CPU.",
		"cgroup": "The `.id` of its cgroup, under v1 too.",
		"task":   "A pointer to its `struct task_struct`.",
		"hook":   "The hook that fired, spelled as in `link.hooks`.",
		"kstack": "The kernel stack, to use as a key, emit or print.",
		"ustack": "The user stack, walked by frame pointers.",
	} {
		CurrentModule.Attr(api.Doc{Signature: name, Text: text, Example: probeExample("current." + name)},
			func(*script.State) (starlark.Value, error) {
				return nil, fmt.Errorf("current.%s %w", name, api.ErrOnlyInProbes)
			})
	}
	CurrentModule.Attr(api.Doc{
		Signature: "call",
		Text: "On a uprobe or a uretprobe, a key that is the same at a call's entry and at its return, through recursion, " +
			"coroutines and goroutines. A later call may have it again.",
		Example: `sizes, written = maps.hash(), maps.counter()
def on_entry(ctx):
    sizes[current.call] = ctx.arg2

child = spawn(["echo", "hello"])
attach("uprobe:libc:write", on_entry, pid = child.pid)
attach("uretprobe:libc:write", lambda ctx: written.add(sizes.pop(current.call)), pid = child.pid)
child.wait()
print(written.total())`,
	}, func(*script.State) (starlark.Value, error) {
		return nil, fmt.Errorf("current.call %w", api.ErrOnlyInProbes)
	})
	CurrentModule.Func(api.Doc{
		Signature: "cgroup_at(level)",
		Text:      "The id of its cgroup's ancestor at a level, where the root is 0; 0 if its cgroup is not that deep.",
		Example:   probeExample("current.cgroup_at(0)"),
	}, onlyInProbes)
	BpfModule.Func(api.Doc{
		Signature: "buffer(type)",
		Text:      "Zeroed memory for a helper to fill, which then reads as that type.",
		Example: `def probe(ctx):
    name = bpf.buffer(btf.string(16))
    bpf.get_current_comm(name, 16)
    print(str(name))

program(probe, "rawtracepoint").run()`,
	}, onlyInProbes)
	globals.Func(api.Doc{
		Signature: "cast(value, type)",
		Text: "In a probe, converts an int or a pointer as C does. A struct or array in memory gives its address, " +
			"and `bytes(pointer, n)` or a `bpf.buffer` is read as the type.",
		Example: probeExample("ctx.arg0, cast(ctx.arg0, btf.s32)"),
	}, onlyInProbes)
	globals.Func(api.Doc{
		Signature: "nsecs()",
		Text:      "The monotonic clock in nanoseconds, which is the same in a probe and in the script.",
		Example:   "start = nsecs()\n" + probeExample("nsecs() - start"),
	}, func(call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return starlark.MakeUint64(uint64(images.Now())), nil
	})
}
