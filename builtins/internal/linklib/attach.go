package linklib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const exampleLink = `link = attach("tracepoint:syscalls:sys_enter_getuid", [asm.mov(R0, 1), asm.exit()], pid = os.pid)` + "\n"

func declareAttach(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "attach(hook, code=None, pid=None, cgroup=None, files_of=None, whole_machine=False, name=None)",
		Text: "Runs `code` on a hook, a pattern or a list of them, and returns a link once the probe is live. `code` is a function, " +
			"a list of instructions, an `asm.func` or a loaded program; a program alone goes to the hook that it was loaded for. " +
			"`pid` restricts it to all the threads of one process, and `cgroup` to a cgroup and its descendants. " +
			"Either decides which files a user hook's binary stands for. `files_of`, the pid of a spawned child, decides that alone, " +
			"for the child and its descendants, and restricts nothing. " +
			"An `fmod_ret` or `lsm` hook changes what the kernel does, so it needs `pid`, `cgroup` or `whole_machine = True`. " +
			"A function's programs have its name in the kernel, or else `name`.",
		Example: exampleLink + "print(link.hooks)",
	}, attachCode)
}

func attachCode(call *api.Call) (starlark.Value, error) {
	var where, code starlark.Value
	var process, command unpack.Process
	var group cgrouplib.Arg
	var wholeMachine bool
	var name string
	if err := call.Unpack(&where, &code, &process, &group, &command, &wholeMachine, &name); err != nil {
		return nil, err
	}
	tracer.NoteCgroup(call.State, group.Cgroup)
	if code == nil {
		section, ok := programlib.SectionOf(where)
		if !ok {
			return nil, errors.New("give a hook and the code to run there; only a program that was loaded for one hook can come alone")
		}
		where, code = starlark.String(section), where
	}
	hooks, err := parseHooks(where)
	if err != nil {
		return nil, err
	}
	runs, err := programlib.CodeOf(call, code)
	if err != nil {
		return nil, err
	}
	if runs.Name = name; name != "" && runs.Function == nil {
		return nil, errors.New("name is for a function; asm.func and program take the names of other code")
	}
	if command.Process != nil {
		if _, spawned := command.ParentsBelowSelf(); !spawned {
			return nil, fmt.Errorf("files_of: process %d was not started by this script; use pid or cgroup", command.PID)
		}
	}
	link, err := tracer.Attach(call, hooks, runs, attach.Scope{Process: process.Process, Cgroup: group.Cgroup, Command: command.Process, WholeMachine: wholeMachine})
	return newLinkValue(link), err
}

func parseHooks(where starlark.Value) ([]hook.Hook, error) {
	var spellings starlark.Iterable
	switch where := where.(type) {
	case starlark.String:
		spellings = starlark.Tuple{where}
	case starlark.Iterable:
		spellings = where
	default:
		return nil, fmt.Errorf("hook is a %s; give a string such as \"kprobe:vfs_read\", or a list of them", where.Type())
	}
	var hooks []hook.Hook
	for spelling := range starlark.Elements(spellings) {
		text, ok := spelling.(starlark.String)
		if !ok {
			return nil, fmt.Errorf("hook[%d] is a %s, want a string; the hook comes before the code", len(hooks), spelling.Type())
		}
		h, err := hook.Parse(string(text))
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, h)
	}
	if len(hooks) == 0 {
		return nil, errors.New("the list of hooks is empty")
	}
	return hooks, nil
}
