package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// StackKernel is what the compiler asks in order to take stacks.
type StackKernel interface {
	// StackLibrary is asked for each kernel or user stack that a probe takes.
	StackLibrary(user bool) (StackLibrary, error)
	// StackDepth is the most frames that the kernel gives of its own stack.
	StackDepth() int
	// FrameRoles is a hash map from a word to a word, private to the program.
	FrameRoles() assemble.Map
	// Text is a frozen array that holds a string.
	Text(string) assemble.Map
}

// StackLibrary is the Starlark that walks and stores stacks, for the compiler to inline.
type StackLibrary struct {
	// KernelStack takes (frames, depth), and gives (id, fault).
	KernelStack *starlark.Function
	// UserStack takes (depth, is_return, at_return_instruction), and gives (id, fault, image time).
	UserStack *starlark.Function
	// Faults says what each fault means, by its number. 0 is none.
	Faults []string
	// MostFrames is the greatest depth of a user stack.
	MostFrames int
}

// stackSize counts the stack's id, and for a user stack its process and a time.
func stackSize(class blobClass) int {
	if class == userStack {
		return 24
	}
	return 8
}

// takenStacks are hidden variables for the whole stacks that a run has already taken.
var takenStacks = map[blobClass]variable{kernelStack: {name: &syntax.Ident{}}, userStack: {name: &syntax.Ident{}}}

// currentStack reuses a stack that every path to here has taken.
func currentStack(t *typer, class blobClass) value {
	stack, taken := t.variables[takenStacks[class]].(*blob)
	if !taken {
		stack = takeStack(t, class, nil)
	}
	if t.reachable() {
		t.variables[takenStacks[class]] = stack
	}
	return stack
}

// takeStack keeps as many of the innermost frames as depth says, or all if that is nil.
func takeStack(t *typer, class blobClass, depth value) *blob {
	t.onlyHere("a stack", "bpfsh collects and names its frames; bpf.get_stackid and bpf.get_stack work without it")
	library, err := t.kernel.StackLibrary(class == userStack)
	t.check(err)
	limit := func(most int) int {
		if depth == nil {
			return 0
		}
		return t.ints.size(depth, "the number of frames", most)
	}
	var results, words []value
	if class == userStack {
		isReturn, atInstruction := t.target.Kind().UserStackStartsAtCaller(), literal(0)
		if isReturn {
			atInstruction = t.compute(natural, &atReturnOp{})
		}
		results = callLibrary(t, library.UserStack, literal(int64(limit(library.MostFrames))), &constant{starlark.Bool(isReturn)}, atInstruction)
		words = []value{results[0], processID(t, true), results[2]}
	} else {
		frames := t.memory.newObject(btfbuilder.Array(btfbuilder.U64, KernelFrames))
		wanted := limit(KernelFrames)
		t.emit(&kernelStackOp{Into: frames.base.operand, Depth: wanted})
		if wanted == 0 {
			wanted = KernelFrames
		}
		results = callLibrary(t, library.KernelStack, frames, literal(int64(wanted)))
		words = results[:1]
	}
	t.emit(&stackFaultOp{Number: t.ints.integer(results[1], "a fault"), faults: library.Faults})
	stack := newBlob(blobShape{class, stackSize(class)})
	encoder{typer: t, what: "a stack"}.store(t.memory.view(stack, btfbuilder.Array(btfbuilder.U64, uint32(len(words)))), &tuple{items: words})
	return stack
}

func callLibrary(t *typer, fn *starlark.Function, args ...value) []value {
	w := newWalker(t)
	return t.constants.elements(t.force(w.inline(w.scriptClosure(fn), arguments{positional: args})))
}

// stackFaultOp counts what went wrong with a stack, at the line that took it.
type stackFaultOp struct {
	Number *scalar
	faults []string
}

func (op *stackFaultOp) generate(g *generator) {
	g.Unless(op.Number.operand, asm.JEq, ir.Imm(0), func() {
		for number := 1; number < len(op.faults); number++ {
			g.expect(op.Number.operand, asm.JNE, ir.Imm(int64(number)), op.faults[number])
		}
	})
}

// atReturnOp is 1 if a uretprobe runs on the return instruction, and 0 if it runs after it.
type atReturnOp struct{}

func (*atReturnOp) evaluate(g *generator) ir.Operand { return g.isAtReturn(g.target.Arch()) }

// kernelStackOp takes the kernel's stack, starting at the traced code. A Depth of 0 wants all of it.
type kernelStackOp struct {
	Into  ir.Operand
	Depth int
}

func (op *kernelStackOp) generate(g *generator) {
	switch g.target.Kind().KernelStack() {
	case hook.StackMayBeEmpty:
		op.take(g, op.Into, true)
	case hook.StackFromHook:
		op.take(g, op.Into, false)
	case hook.StackFromProgram:
		g.withoutProbe(op.Into, func(into ir.Operand) { op.take(g, into, false) })
	}
	if g.target.Kind().StackLacksEntry() {
		g.startAtEntry(op.Into)
	}
}

// take fills frames, padded with zeros.
func (op *kernelStackOp) take(g *generator, frames ir.Operand, mayBeEmpty bool) {
	size := g.Call(asm.FnGetStack, g.Context(), frames, ir.Imm(8*KernelFrames), ir.Imm(0))
	g.expect(size, asm.JSGE, ir.Imm(0), "a stack was lost: the kernel could not walk it")
	if !mayBeEmpty {
		g.expect(size, asm.JNE, ir.Imm(0), "a stack was lost: this kernel gives no frames at this hook")
	}
	if most := min(g.kernel.StackDepth(), KernelFrames); op.Depth == 0 || op.Depth+mostProbeFrames > most {
		g.expect(size, asm.JSLT, ir.Imm(8*int64(most)), fmt.Sprintf("a stack lost its outer frames, beyond the first %d", most))
	}
}
