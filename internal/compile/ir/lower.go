package ir

import (
	"errors"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// ScratchSlots is how many runs of one program can be in progress on one CPU,
// nested or preempted, before one finds no scratch space.
const ScratchSlots = 32

// Scratch supplies memory to a program whose values do not fit on the stack.
type Scratch struct {
	// Map returns a per-CPU array of ScratchSlots values of the given size.
	Map func(size int) assemble.Map
	// Busy is the address of a word that counts the runs that found no slot.
	Busy Operand
	// Result is what such a run returns.
	Result int32
}

// Finish runs the passes and returns the program's main function.
func (b *Builder) Finish(name string, scratch Scratch) (*assemble.Func, error) {
	b.optimise()
	plan, err := allocate(b.main)
	if err != nil {
		return nil, err
	}
	if plan.scratchSize > 0 && b.calls(asm.FnTailCall) {
		return nil, errors.New("a tail call would never give back this probe's scratch space; use no loops and fewer or shorter strings")
	}
	e := newEmitter(plan, b.main, name)
	if plan.scratchSize > 0 {
		e.claimScratch(scratch)
	}
	return e.function(), nil
}

func (b *Builder) optimise() {
	removeUnusedFills(b.main, map[*Buffer]bool{nil: true})
	b.decideExact()
	b.demote(b.sharedRegisters())
	b.main.walk(optimise)
	removeUnreadBuffers(b.main)
	hidden := map[Reg]bool{}
	b.main.walk(func(f *function) {
		optimise(f)
		tooVaried(f, hidden)
	})
	b.demote(hidden)
}

func (b *Builder) calls(helper asm.BuiltinFunc) (found bool) {
	b.main.walk(func(f *function) {
		for i := range f.code {
			found = found || f.code[i].helper == helper
		}
	})
	return found
}
