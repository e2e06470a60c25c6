package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// currentCall names one call of a user function, alike at its entry and its return: by its
// process, and by where it is on its stack. Go moves stacks, so there the place is relative.
func currentCall(t *typer, _ invocation) value {
	t.onlyHere("current.call", "it depends on where bpfsh places its return probes")
	if !t.target.Kind().IsUserFunction() {
		t.refuse("current.call is known only on a uprobe or a uretprobe; in the kernel, use current.tid")
	}
	register, err := t.target.Argument(hook.GoroutineArgument)
	t.check(err)
	process := helperBits(t, asm.FnGetCurrentPidTgid, 32, 31)
	returnSize, err := t.target.Argument(hook.ReturnSizeArgument)
	t.check(err)
	stackPointer := t.compute(natural, &entryStackPointerOp{ReturnSize: returnSize.Place.Offset})
	if register.Unavailable != "" {
		return &tuple{items: []value{process, t.compute(natural, literal(0)), stackPointer}}
	}
	goroutine := contextWord(t, register.Place.Offset, natural, true)
	top := t.memory.loadScalar(&object{place: place{base: goroutine, offset: hook.GoStackTop}}, natural, 8)
	depth := t.ints.alu(natural, asm.Sub, top, stackPointer)
	return &tuple{items: []value{process, goroutine, depth}}
}

// entryStackPointerOp is the stack pointer as it was at the entry of the traced function.
type entryStackPointerOp struct{ ReturnSize int64 }

func (op *entryStackPointerOp) evaluate(g *generator) ir.Operand {
	arch := g.target.Arch()
	now := g.Load(g.Context().Plus(arch.StackPointer()), 8)
	if !g.target.Kind().IsReturn() {
		return now
	}
	return g.pick(g.isAtReturn(arch), asm.JNE, ir.Imm(0), now, g.op(asm.Sub, now, op.ReturnSize))
}

// isAtReturn is 1 if a uretprobe runs on a return instruction, which is then a breakpoint, and 0
// if it runs just after one, as the kernel's own return probe does.
func (g *generator) isAtReturn(arch hook.Arch) ir.Operand {
	breakpoint, size := arch.Breakpoint()
	instruction := g.readUser(g.Load(g.Context().Plus(arch.InstructionPointer()), 8), size)
	return g.pick(instruction, asm.JEq, ir.Imm(breakpoint), ir.Imm(1), ir.Imm(0))
}

func (g *generator) readUser(address ir.Operand, size int) ir.Operand {
	word := newBuffer(8)
	g.Call(asm.FnProbeReadUser, word, ir.Imm(int64(size)), address)
	return g.Load(word, size)
}
