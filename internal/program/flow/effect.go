package flow

import "github.com/bpfsh/bpfsh/internal/assemble"

// An effect is what one instruction does to its thread, other than where it goes next.
type effect struct {
	// changes are the registers that it may write.
	changes assemble.Words
	// harmless says that it can neither fault nor do anything that changes and the fields below leave out.
	harmless bool
	// stores says that it may write memory. If that is on the stack, top is where the write ends,
	// as an offset from the stack pointer.
	stores, onStack bool
	top             int64
	// reserves is how far it lowers the stack pointer by a constant.
	reserves int64
	// emulated says that the kernel does the instruction's work itself under a breakpoint,
	// which saves it a second trap.
	emulated, pushes bool
	// copies is set if it gives one register an address, or the value of another.
	copies *copying
}

// A copying sets a register to one of the registers from, or to 0 if there are none, plus a constant.
type copying struct {
	from []assemble.Words
	plus uint64
	// indirect says that the register gets the word at that address.
	indirect bool
}

// anyEffect is that of an instruction which is not understood.
var anyEffect = effect{changes: assemble.AllWords, stores: true}
