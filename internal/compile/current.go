package compile

import (
	"maps"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// currentMembers are the attributes of `current`.
var currentMembers = map[string]func(*typer) value{
	"pid":       func(t *typer) value { return t.processID(true) },
	"tid":       func(t *typer) value { return t.processID(false) },
	"uid":       func(t *typer) value { return t.helperBits("get_current_uid_gid", 0, 32) },
	"gid":       func(t *typer) value { return t.helperBits("get_current_uid_gid", 32, 32) },
	"cpu":       func(t *typer) value { return t.helperBits("get_smp_processor_id", 0, 31) },
	"cgroup":    currentCgroup,
	"cgroup_at": func(*typer) value { return method(cgroupAt) },
	"comm":      currentComm,
	"task":      func(t *typer) value { return t.currentTask() },
	"hook":      currentHook,
	"call":      currentCall,
	"kstack":    func(t *typer) value { return t.stack(kernelStack) },
	"ustack":    func(t *typer) value { return t.stack(userStack) },
}

func (n *Namespace) describe() string { return string(*n) }

func (n *Namespace) attribute(t *typer, name string) value {
	if *n == BPF {
		return t.kernelFunction(name)
	}
	if member, ok := currentMembers[name]; ok {
		return member(t)
	}
	return t.noAttribute("current", name, slices.Collect(maps.Keys(currentMembers))...)
}

func (t *typer) helperBits(helper string, shift, bits int) *scalar {
	return t.narrow(unsigned(bits), shift, func(g *generator) ir.Operand { return g.Call(helper) })
}

func builtinNsecs(t *typer, args arguments) value {
	t.unpack("nsecs", args)
	return t.compute(natural, func(g *generator) ir.Operand { return g.Call("ktime_get_ns") })
}

func currentComm(t *typer) value {
	const size = 16
	comm := newBlob(blobShape{text, size})
	comm.isComm = true
	t.then(func(g *generator) {
		g.zero(comm.address, size) // Linux 6.1 leaves what lies after the NUL
		g.Call("get_current_comm", comm.address, ir.Imm(size))
	})
	return comm
}

func (t *typer) currentTask() *scalar {
	typ, err := t.kernel.Lookup("struct task_struct")
	t.check(err)
	task := t.compute(pointerTo(typ), func(g *generator) ir.Operand { return g.CallPointer("get_current_task_btf") })
	task.trusted, task.kernel = true, true
	return task
}

// follow reads a chain of members.
func (t *typer) follow(v value, path ...string) value {
	for _, member := range path {
		v = t.force(t.attribute(t.force(v), member))
	}
	return v
}

// processID is the id that the current task has in bpfsh's PID namespace, or 0
// if it is not visible there. The kernel's own helper for that fails for a task
// in a namespace below, which ps does show.
func (t *typer) processID(ofProcess bool) value {
	namespace, err := t.kernel.PIDNamespace()
	t.check(err)
	if namespace.Level == 0 {
		if ofProcess {
			return t.helperBits("get_current_pid_tgid", 32, 31)
		}
		return t.helperBits("get_current_pid_tgid", 0, 31)
	}
	var task value = t.currentTask()
	if ofProcess {
		task = t.follow(task, "group_leader")
	}
	var outside, done point
	pid := t.follow(task, "thread_pid").(*scalar)
	t.jumpIf(is(pid, asm.JEq, 0), &outside) // it has been reaped
	t.jumpIf(is(t.follow(pid, "level").(*scalar), asm.JLT, int64(namespace.Level)), &outside)
	number := t.index(t.follow(pid, "numbers"), literal(int64(namespace.Level)))
	t.jumpIf(is(t.follow(number, "ns", "ns", "inum").(*scalar), asm.JNE, int64(namespace.Inode)), &outside)
	id := t.follow(number, "nr").(*scalar)
	t.jump(&done, t.narrow(unsigned(31), 0, func(*generator) ir.Operand { return id.operand }))
	t.arrive(&outside)
	return t.force(t.fallInto(&done, literal(0)))
}

// currentHook is a constant, unless several hooks share the program.
func currentHook(t *typer) value {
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
	t.then(func(g *generator) {
		index := newBuffer(4)
		g.Store(index, 4, g.Call("get_attach_cookie", g.Context()))
		row := g.CallPointer("map_lookup_elem", ir.MapRef(t.kernel.Table(rows)), index)
		g.require(row, asm.JNE, ir.Imm(0), "the program ran on a hook that it was not compiled for")
		g.copy(name.address, row, length)
	})
	return name
}
