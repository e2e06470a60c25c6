package compile

import (
	"fmt"

	"github.com/cilium/ebpf"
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

// currentStack reuses a stack that every path to here has taken.
func currentStack(t *typer, class blobClass) value {
	stack, taken := t.variables[takenStacks[class]].(*blob)
	if !taken {
		stack = takeStack(t, class)
	}
	if t.reachable() {
		t.variables[takenStacks[class]] = stack
	}
	return stack
}

// takeStack takes the frames themselves. A stack map's ids would be smaller, but
// it drops every stack whose hash falls in a bucket that is taken.
func takeStack(t *typer, class blobClass) *blob {
	stack := newBlob(blobShape{class, stackSize(class)})
	if class == userStack {
		t.emit(&userStackOp{Into: stack, PID: processID(t, true).(*scalar), ImageTime: imageTime(t)})
	} else {
		t.emit(&kernelStackOp{Into: stack})
	}
	return stack
}

// kernelStackOp takes the kernel's stack, starting at the traced code.
type kernelStackOp struct{ Into *blob }

func (op *kernelStackOp) generate(g *generator) {
	g.kernel.FollowKernelCode()
	frames, hasFrames := op.Into.address, ir.Imm(1)
	switch g.target.Kind().KernelStack() {
	case hook.StackMayBeEmpty:
		g.getStack(frames, 0, ir.Imm(0))
	case hook.StackFromHook:
		g.getStack(frames, 0, hasFrames)
	case hook.StackFromProgram:
		g.withoutProbe(frames, func(into ir.Operand) { g.getStack(into, 0, hasFrames) })
	}
	if g.target.Kind().StackLacksEntry() {
		g.startAtEntry(frames)
	}
}

// userStackOp takes the user stack, after the two words that identify its program.
type userStackOp struct {
	Into           *blob
	PID, ImageTime *scalar
}

func (op *userStackOp) generate(g *generator) {
	const userStackFlag = 1 << 8 // BPF_F_USER_STACK
	g.Store(op.Into.address, 8, op.PID.operand)
	g.Store(op.Into.address.Plus(8), 8, op.ImageTime.operand)
	frames := op.Into.address.Plus(8 * UserHeaderWords)
	g.getStack(frames, userStackFlag, op.ImageTime.operand)
	if g.target.Kind().UserStackStartsAtCaller() {
		g.startAtCaller(g.target.Arch(), frames)
	}
}

// getStack fills frames, padded with zeros. An empty stack counts as lost unless hasFrames is zero.
func (g *generator) getStack(frames ir.Operand, flags int64, hasFrames ir.Operand) {
	depth := min(g.kernel.StackDepth(), StackFrames)
	size := g.Call(asm.FnGetStack, g.Context(), frames, ir.Imm(8*StackFrames), ir.Imm(flags))
	g.expect(size, asm.JSGE, ir.Imm(0), "a stack was lost: the kernel could not walk it")
	g.Unless(size, asm.JNE, ir.Imm(0), func() {
		g.expect(hasFrames, asm.JEq, ir.Imm(0), "a stack was lost: this kernel gives no frames at this hook")
	})
	g.expect(size, asm.JSLT, ir.Imm(8*int64(depth)), fmt.Sprintf("a stack lost its outer frames, beyond the first %d", depth))
}

// imageTime is a time at which the current process ran the program that it runs
// now, which tells that from others under the same pid. It is the same for all
// of its stacks, so that they add up. It is 0 for a task with no program.
func imageTime(t *typer) *scalar {
	const workerFlags = 0x200000 | 0x4000 | 0x10 // PF_KTHREAD, PF_USER_WORKER, PF_IO_WORKER
	member := func(v value, name string) *scalar { return t.force(t.attribute(v, name)).(*scalar) }
	var none, done joinBlock
	task := currentTask(t)
	flags := member(task, "flags")
	worker := t.ints.alu(unsigned64, asm.And, flags, literal(workerFlags))
	t.jumpIf(is(worker, asm.JNE, 0), &none)
	memory := member(task, "mm")
	t.jumpIf(is(memory, asm.JEq, 0), &none)
	t.jumpIf(is(member(memory, "end_code"), asm.JEq, 0), &none) // in an exec, with the registers of the old program
	identity := []*scalar{member(task, "tgid"), member(member(task, "group_leader"), "start_time"), member(task, "self_exec_id")}
	times := t.kernel.ImageTimes()
	t.jump(&done, t.compute(natural, &imageTimeOp{Identity: identity, Times: times}))
	t.enter(&none)
	return t.force(t.fallInto(&done, literal(0))).(*scalar)
}

// imageTimeOp finds when a process image was first seen, or records that as now.
type imageTimeOp struct {
	Identity []*scalar
	Times    assemble.Map
}

func (op *imageTimeOp) evaluate(g *generator) ir.Operand {
	key, now, result := newBuffer(8*ImageKeyWords), newBuffer(8), g.NewReg()
	for i, word := range op.Identity {
		g.Store(key.Plus(8*int64(i)), 8, word.operand)
	}
	known := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(op.Times), key)
	g.either(known, asm.JNE, ir.Imm(0), func() { g.Set(result, g.Load(known, 8)) }, func() {
		g.Store(now, 8, g.Call(asm.FnKtimeGetNs))
		g.Call(asm.FnMapUpdateElem, ir.MapRef(op.Times), key, now, ir.Imm(int64(ebpf.UpdateNoExist)))
		g.Set(result, g.Load(now, 8))
		first := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(op.Times), key) // another thread may have won
		g.Unless(first, asm.JEq, ir.Imm(0), func() { g.Set(result, g.Load(first, 8)) })
	})
	return result
}
