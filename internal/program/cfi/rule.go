package cfi

// Kind says how a frame leads to its caller.
type Kind uint16

// The kinds of rule.
const (
	// Unknown code has no unwind information.
	Unknown Kind = iota
	// Call is an ordinary frame, which the rest of the rule describes.
	Call
	// Guess is a Call that may be wrong, so its result must be checked.
	Guess
	// Scheduler is a Call where Go leaves a goroutine, and the outermost frame once it has
	// cleared the frame pointer.
	Scheduler
	// CgoCall is a Call in Go's way into C on arm64, which drops its frame pointer. The
	// top of the stack has the goroutine, and how deep in that one's stack the frame is.
	CgoCall
	// Injected is a Call that Go's runtime made up, whose caller was interrupted.
	Injected
	// Clone is a Call in the parent, and the outermost frame in the new thread.
	Clone
	// Signal is the trampoline that a handler returns to, above the saved registers.
	Signal
	// Outermost has no caller.
	Outermost
	// Unsupported information needs more than a rule can say.
	Unsupported
)

// Where says how to get back the value that a register had in the caller.
type Where int32

// The places of a register.
const (
	Unchanged  Where = iota
	AtCFA            // in memory, at the CFA plus Offset
	AtFP             // in memory, at the frame pointer plus Offset
	InRegister       // whose DWARF number is Offset
	Lost
)

// Place is where a register of the caller is.
type Place struct {
	Where  Where
	Offset int32
}

// Rule finds the caller's registers. The CFA, or canonical frame address, is the
// caller's stack pointer: Base plus Offset, or if Indirect the word there plus Extra.
type Rule struct {
	Kind          Kind
	Base          uint8
	Indirect      bool
	Offset, Extra int32
	PC, FP, Spare Place
}

// Machine has the DWARF numbers of the registers that rules follow.
type Machine struct {
	PC, SP, FP uint8
	// Spare is the saved register on which code that realigns its stack bases its
	// frame, as the dynamic linker does to bind a symbol.
	Spare uint8
	// Link holds the return address at a function's entry. It is 0 if the stack does.
	Link uint8
}

// The machines.
var (
	AMD64 = Machine{PC: 16, SP: 7, FP: 6, Spare: 3}
	ARM64 = Machine{PC: 32, SP: 31, FP: 29, Spare: 19, Link: 30}
)

// AtEntry is the rule of a function that has pushed this many bytes, and saved nothing.
func (m Machine) AtEntry(kind Kind, pushed int32) Rule {
	if m.Link != 0 {
		return Rule{Kind: kind, Base: m.SP, Offset: pushed, PC: Place{InRegister, int32(m.Link)}}
	}
	return Rule{Kind: kind, Base: m.SP, Offset: pushed + 8, PC: Place{AtCFA, -8}}
}

// ByFramePointer is the rule of a frame record: the caller's frame pointer and then
// the return address, each of this size. On arm64 it gives only a least CFA.
func (m Machine) ByFramePointer(kind Kind, wordSize int32) Rule {
	return Rule{
		Kind: kind, Base: m.FP, Offset: 2 * wordSize,
		PC: Place{AtCFA, -wordSize}, FP: Place{AtCFA, -2 * wordSize}, Spare: Place{Where: Lost},
	}
}
