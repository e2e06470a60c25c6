package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// currentBuiltins are the members of `current`, and the clock.
var currentBuiltins = []builtin{
	{
		signature: "current.pid",
		help:      "Its process id, as `ps` shows it beside bpfsh; 0 for a task outside bpfsh's PID namespace.",
		code:      func(t *typer, _ invocation) value { return processID(t, true) },
	},
	{
		signature: "current.tid",
		help:      "Its thread id, in the same way.",
		code:      func(t *typer, _ invocation) value { return processID(t, false) },
	},
	{
		signature: "current.uid",
		help:      "Its real user id, in the initial user namespace.",
		code:      func(t *typer, _ invocation) value { return helperBits(t, asm.FnGetCurrentUidGid, 0, 32) },
	},
	{
		signature: "current.gid",
		help:      "Its real group id, in the same way.",
		code:      func(t *typer, _ invocation) value { return helperBits(t, asm.FnGetCurrentUidGid, 32, 32) },
	},
	{
		signature: "current.comm",
		help:      "Its name, of at most 15 bytes.",
		code:      currentComm,
	},
	{
		signature: "current.cpu",
		help:      "The id of the CPU.",
		code:      func(t *typer, _ invocation) value { return helperBits(t, asm.FnGetSmpProcessorId, 0, 31) },
	},
	{
		signature: "current.cgroup",
		help:      "The `.id` of its cgroup, under v1 too.",
		code:      currentCgroup,
	},
	{
		signature: "current.cgroup_at(level)",
		help:      "The id of its cgroup's ancestor at a level, where the root is 0; 0 if its cgroup is not that deep.",
		example:   PrintedByProbe("current.cgroup_at(0)"),
		code:      cgroupAt,
	},
	{
		signature: "current.task",
		help:      "A pointer to its `struct task_struct`.",
		code:      func(t *typer, _ invocation) value { return currentTask(t) },
	},
	{
		signature: "current.hook",
		help:      "The hook that fired, spelled as in `link.hooks`.",
		code:      currentHook,
	},
	{
		signature: "current.kstack",
		help:      "The kernel stack, to use as a key, emit or print.",
		code:      func(t *typer, _ invocation) value { return currentStack(t, kernelStack) },
	},
	{
		signature: "current.ustack",
		help:      "The user stack, with or without frame pointers.",
		code:      func(t *typer, _ invocation) value { return currentStack(t, userStack) },
	},
	{
		signature: "current.kstack_top(n)",
		help:      "The innermost `n` frames of the kernel stack, for a constant `n`.",
		example:   PrintedByProbe("current.kstack_top(2)"),
		code:      func(t *typer, in invocation) value { return takeStack(t, kernelStack, in.args[0]) },
	},
	{
		signature: "current.ustack_top(n)",
		help:      "The innermost `n` frames of the user stack, for a constant `n`. The rest is not walked.",
		example:   PrintedByProbe("current.ustack_top(2)"),
		code:      func(t *typer, in invocation) value { return takeStack(t, userStack, in.args[0]) },
	},
	{
		signature: "current.call",
		help: "On a uprobe or a uretprobe, a key that is the same at a call's entry and at its return, through recursion, " +
			"coroutines and goroutines. A later call may have it again.",
		example: `sizes, written = maps.hash(), maps.counter()
def on_entry(ctx):
    sizes[current.call] = ctx.arg2

child = spawn(["echo", "hello"])
attach("uprobe:libc:write", on_entry, pid = child.pid)
attach("uretprobe:libc:write", lambda ctx: written.add(sizes.pop(current.call)), pid = child.pid)
child.wait()
print(written.total())`,
		code: currentCall,
	},
	{signature: "nsecs()", code: builtinNsecs},
}

func helperBits(t *typer, helper asm.BuiltinFunc, shift, bits int) *scalar {
	return t.ints.narrow(unsigned(bits), shift, &helperOp{Helper: helper})
}

func builtinNsecs(t *typer, _ invocation) value {
	return t.compute(natural, &helperOp{Helper: asm.FnKtimeGetNs})
}

// commSize is the kernel's TASK_COMM_LEN.
const commSize = 16

func currentComm(t *typer, _ invocation) value {
	comm := newBlob(blobShape{text, commSize})
	comm.isComm = true
	t.emit(&commOp{Into: comm})
	return comm
}

// commOp reads the name of the current task.
type commOp struct{ Into *blob }

func (op *commOp) generate(g *generator) {
	g.zero(op.Into.address, commSize) // Linux 6.1 leaves what lies after the NUL
	g.Call(asm.FnGetCurrentComm, op.Into.address, ir.Imm(commSize))
}

func currentTask(t *typer) *scalar {
	typ, err := t.kernel.Task()
	t.check(err)
	task := t.compute(pointerTo(typ), &currentTaskOp{})
	task.trusted, task.kernel = true, true
	return task
}

// currentTaskOp is a pointer to the current task, of which the verifier knows the type.
type currentTaskOp struct{}

func (*currentTaskOp) evaluate(g *generator) ir.Operand {
	return g.CallPointer(asm.FnGetCurrentTaskBtf)
}

// processID is the id that the current task has in bpfsh's PID namespace, or 0
// if it is not visible there. The kernel's own helper for that fails for a task
// in a namespace below, which ps does show.
func processID(t *typer, ofProcess bool) value {
	namespace, err := t.kernel.PIDNamespace()
	t.check(err)
	if namespace.Level == 0 {
		if ofProcess {
			return helperBits(t, asm.FnGetCurrentPidTgid, 32, 31)
		}
		return helperBits(t, asm.FnGetCurrentPidTgid, 0, 31)
	}
	t.onlyHere("current.pid or current.tid", "it counts in the PID namespace that bpfsh is in; bpf.get_current_pid_tgid() has the initial namespace's ids")
	var task value = currentTask(t)
	if ofProcess {
		task = t.follow(task, "group_leader")
	}
	var outside, done joinBlock
	pid := t.follow(task, "thread_pid").(*scalar)
	t.jumpIf(is(pid, asm.JEq, 0), &outside) // it has been reaped
	t.jumpIf(is(t.follow(pid, "level").(*scalar), asm.JLT, int64(namespace.Level)), &outside)
	number := t.index(t.follow(pid, "numbers"), literal(int64(namespace.Level)))
	t.jumpIf(is(t.follow(number, "ns", "ns", "inum").(*scalar), asm.JNE, int64(namespace.Inode)), &outside)
	id := t.follow(number, "nr").(*scalar)
	t.jump(&done, t.ints.narrow(unsigned(31), 0, id))
	t.enter(&outside)
	return t.force(t.fallInto(&done, literal(0)))
}

// currentHook is a constant, unless several hooks share the program.
func currentHook(t *typer, _ invocation) value {
	names := t.target.Names()
	if len(names) == 1 {
		return &constant{starlark.String(names[0])}
	}
	length := constantString
	for _, name := range names {
		length = max(length, wholeWords(len(name)+1))
	}
	rows := make([][]byte, len(names))
	for i, name := range names {
		rows[i] = append([]byte(name), make([]byte, length-len(name))...)
	}
	name := newBlob(blobShape{text, length})
	t.emit(&hookNameOp{Into: name, rows: rows})
	return name
}

// hookNameOp finds the hook's name by its attach cookie.
type hookNameOp struct {
	Into *blob
	rows [][]byte
}

func (op *hookNameOp) generate(g *generator) {
	index := newBuffer(4)
	g.Store(index, 4, g.Call(asm.FnGetAttachCookie, g.Context()))
	row := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(g.kernel.Table(op.rows)), index)
	g.require(row, asm.JNE, ir.Imm(0), "the program ran on a hook that it was not compiled for")
	g.copy(op.Into.address, row, op.Into.length)
}
