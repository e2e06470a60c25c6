package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// StackKernel is what the compiler asks in order to take stacks.
type StackKernel interface {
	// FollowKernelCode prepares to name the frames of kernel stacks.
	FollowKernelCode()
	// StackDepth is the most frames that the kernel gives.
	StackDepth() int
	// FrameRoles is a hash map from a word to a word, private to the program.
	FrameRoles() assemble.Map
	// Text is a frozen array that holds a string.
	Text(string) assemble.Map
	// ImageTimes is a hash map, shared by all probes, from ImageKeyWords words
	// that identify a process between two execs to when it was first seen.
	ImageTimes() assemble.Map
}

// The words that come before the frames of a user stack, and the size of a key of ImageTimes.
const (
	UserHeaderWords = 2
	ImageKeyWords   = 3
)

func headerWords(class blobClass) int {
	if class == userStack {
		return UserHeaderWords
	}
	return 0
}

func stackSize(class blobClass) int { return 8 * (headerWords(class) + StackFrames) }

// takenStacks are hidden variables for the stacks that a run has already taken.
var takenStacks = map[blobClass]variable{kernelStack: {name: &syntax.Ident{}}, userStack: {name: &syntax.Ident{}}}

// stack reuses a stack that every path to here has taken.
func (t *typer) stack(class blobClass) value {
	stack, taken := t.variables[takenStacks[class]].(*blob)
	if !taken {
		stack = t.takeStack(class)
	}
	if t.reachable() {
		t.variables[takenStacks[class]] = stack
	}
	return stack
}

// takeStack takes the frames themselves. A stack map's ids would be smaller, but
// it drops every stack whose hash falls in a bucket that is taken.
func (t *typer) takeStack(class blobClass) *blob {
	const userStackFlag = 1 << 8
	var flags int64
	var header []*scalar
	hasFrames := literal(1) // is not 0 if an empty stack would be a loss
	startsInProbe := false
	if class == userStack {
		flags, header = userStackFlag, []*scalar{t.processID(true).(*scalar), t.imageTime()}
		hasFrames = header[1]
	} else {
		t.then(func(*generator) { t.kernel.FollowKernelCode() })
		switch t.target.Kind() {
		case hook.Profile, hook.Software, hook.Hardware, hook.Uprobe, hook.Uretprobe, hook.USDT:
			hasFrames = literal(0) // perhaps in user mode
		case hook.Kprobe, hook.Kretprobe:
		default:
			startsInProbe = true
		}
	}
	stack := newBlob(blobShape{class, stackSize(class)})
	depth := min(t.kernel.StackDepth(), StackFrames)
	take := func(g *generator, frames ir.Operand) {
		size := g.Call("get_stack", g.Context(), frames, ir.Imm(8*StackFrames), ir.Imm(flags)) // it pads with zeros
		g.expect(size, asm.JSGE, ir.Imm(0), "a stack was lost: the kernel could not walk it")
		g.Unless(size, asm.JNE, ir.Imm(0), func() {
			g.expect(hasFrames.operand, asm.JEq, ir.Imm(0), "a stack was lost: this kernel gives no frames at this hook")
		})
		g.expect(size, asm.JSLT, ir.Imm(8*int64(depth)), fmt.Sprintf("a stack lost its outer frames, beyond the first %d", depth))
	}
	t.then(func(g *generator) {
		for i, word := range header {
			g.Store(stack.address.Plus(8*int64(i)), 8, word.operand)
		}
		frames := stack.address.Plus(8 * int64(len(header)))
		if startsInProbe {
			g.withoutProbe(frames, func(into ir.Operand) { take(g, into) })
		} else {
			take(g, frames)
		}
		if kind := t.target.Kind(); class == kernelStack && (kind == hook.Kprobe || kind == hook.Fentry || kind == hook.Fexit) {
			g.startAtEntry(frames)
		} else if class == userStack && kind == hook.Uretprobe {
			g.startAtCaller(t.target.Arch(), frames)
		}
	})
	return stack
}

// imageTime is a time at which the current process ran the program that it runs
// now, which tells that from others under the same pid. It is the same for all
// of its stacks, so that they add up. It is 0 for a task with no program.
func (t *typer) imageTime() *scalar {
	const workerFlags = 0x200000 | 0x4000 | 0x10 // PF_KTHREAD, PF_USER_WORKER, PF_IO_WORKER
	const ifAbsent = 1                           // BPF_NOEXIST
	member := func(v value, name string) *scalar { return t.force(t.attribute(v, name)).(*scalar) }
	var none, done point
	task := t.currentTask()
	flags := member(task, "flags")
	worker := t.compute(unsigned64, func(g *generator) ir.Operand { return g.op(asm.And, flags.operand, workerFlags) })
	t.jumpIf(is(worker, asm.JNE, 0), &none)
	memory := member(task, "mm")
	t.jumpIf(is(memory, asm.JEq, 0), &none)
	t.jumpIf(is(member(memory, "end_code"), asm.JEq, 0), &none) // in an exec, with the registers of the old program
	identity := [ImageKeyWords]*scalar{member(task, "tgid"), member(member(task, "group_leader"), "start_time"), member(task, "self_exec_id")}
	times := t.kernel.ImageTimes()
	t.jump(&done, t.compute(natural, func(g *generator) ir.Operand {
		key, now, result := newBuffer(8*ImageKeyWords), newBuffer(8), g.NewReg()
		for i, word := range identity {
			g.Store(key.Plus(8*int64(i)), 8, word.operand)
		}
		known := g.CallPointer("map_lookup_elem", ir.MapRef(times), key)
		g.either(known, asm.JNE, ir.Imm(0), func() { g.Set(result, g.Load(known, 8)) }, func() {
			g.Store(now, 8, g.Call("ktime_get_ns"))
			g.Call("map_update_elem", ir.MapRef(times), key, now, ir.Imm(ifAbsent))
			g.Set(result, g.Load(now, 8))
			first := g.CallPointer("map_lookup_elem", ir.MapRef(times), key) // another thread may have won
			g.Unless(first, asm.JEq, ir.Imm(0), func() { g.Set(result, g.Load(first, 8)) })
		})
		return result
	}))
	t.arrive(&none)
	return t.force(t.fallInto(&done, literal(0))).(*scalar)
}
