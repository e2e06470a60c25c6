// Package ir is the linear form of a compiled probe, and the passes that turn
// it into BPF: folding, dead code, register and memory allocation, emission.
//
// Every jump goes forward. A loop is a function of its own that the kernel's
// bpf_loop calls, so the verifier never walks a body more than a few times,
// and each pass here is one sweep over a function.
package ir

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Reg is a virtual register. Zero is none. It may be assigned more than once,
// but at most once on any path that does not loop.
type Reg int32

// Label is a place to jump to.
type Label struct{ in *function }

// Buffer is temporary memory, aligned to 8 bytes. It starts with any contents.
type Buffer struct {
	size int
	// offStack keeps it in a map, where the verifier neither follows values nor
	// refuses misaligned access.
	offStack bool
}

// NewBuffer returns a buffer of at least size bytes.
func NewBuffer(size int) *Buffer { return &Buffer{size: roundUp(max(size, 1), 8)} }

// Operand is Imm plus at most one of a register, a buffer's address, a map or
// the address of a one-slot array's value.
type Operand struct {
	Imm     int64
	Reg     Reg
	Buffer  *Buffer
	Map     assemble.Map
	IsValue bool
}

// Imm is a constant.
func Imm(value int64) Operand { return Operand{Imm: value} }

// Address is where a buffer starts.
func Address(buffer *Buffer) Operand { return Operand{Buffer: buffer} }

// MapRef is a map, as a helper takes it.
func MapRef(m assemble.Map) Operand { return Operand{Map: m} }

// MapValue is the address of the value of a one-slot array.
func MapValue(m assemble.Map) Operand { return Operand{Map: m, IsValue: true} }

// Plus is the operand with n added.
func (o Operand) Plus(n int64) Operand {
	o.Imm += n
	return o
}

// IsConstant reports whether the operand is only its Imm.
func (o Operand) IsConstant() bool { return o.Reg == 0 && o.Buffer == nil && o.Map == nil }

type opcode uint8

const (
	opLabel     opcode = iota
	opJump             // goto label
	opBranch           // if args[0] cond args[1] goto label
	opReturn           // return args[0]
	opContext          // dst = the program's context
	opIndex            // dst = the number of this iteration of the loop, or the address of its key
	opEntry            // dst = the address of the value that goes with that key
	opMove             // dst = args[0]
	opALU              // dst = args[0] alu args[1]
	opOpaque           // dst = args[0], which the verifier now sees as a number
	opClamp            // dst = unsigned min(args[0], args[1]), a bound that the verifier sees
	opExact            // dst = 1 if all the bits of args[0] are needed, else 0
	opRelocated        // dst = fact
	opLoad             // dst = *args[0]
	opStore            // *args[0] = args[1]
	opAtomic           // *args[0] atomic= args[1]; dst, if any, gets the old value
	opAtomicMax        // *args[0] = unsigned max(*args[0], args[1])
	opAssume           // the verifier refuses the program unless the assumption holds
	opCall             // dst = helper(args...), or kfunc(args...)
	opLoop             // call body args[0] times, or for each entry of that map; args[1] is the context
)

type instruction struct {
	op         opcode
	dst        Reg
	args       []Operand
	alu        asm.ALUOp
	cond       asm.JumpOp
	size       int
	label      *Label
	helper     asm.BuiltinFunc
	kfunc      string // in place of a helper
	body       *function
	fact       *assemble.Relocation // in a load, of its offset
	assumption *Assumption
	// pointer says that dst has a type in the verifier, which only a register
	// or the stack preserves.
	pointer bool
	aside   bool    // what it reads is not needed on its account; see exact.go
	fills   *Buffer // it is needed only if other code uses this buffer
	at      *source.Location
}

// pure reports whether the instruction does nothing but set dst.
func (in *instruction) pure() bool { return in.op >= opContext && in.op <= opLoad }

func (in *instruction) isCall() bool { return in.op == opCall || in.op == opLoop }

// ends reports whether control never reaches the next instruction.
func (in *instruction) ends() bool { return in.op == opJump || in.op == opReturn }

type function struct {
	code    []instruction
	context Reg
	overMap bool // it is the body of a loop over a map
}

// walk visits f and then the bodies of its loops.
func (f *function) walk(visit func(*function)) {
	visit(f)
	for i := range f.code {
		if body := f.code[i].body; body != nil {
			body.walk(visit)
		}
	}
}

// mentions visits each register that the instruction reads or writes.
func (in *instruction) mentions(visit func(Reg)) {
	in.reads(visit)
	if in.dst != 0 {
		visit(in.dst)
	}
}

func (in *instruction) reads(visit func(Reg)) {
	for _, arg := range in.args {
		if arg.Reg != 0 {
			visit(arg.Reg)
		}
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
