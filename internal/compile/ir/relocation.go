package ir

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// Relocated is a fact about the types of the kernel that loads the program.
func (b *Builder) Relocated(fact *assemble.Relocation) Operand {
	// Like a pointer, it stays where the verifier can follow it.
	return b.define(instruction{op: opRelocated, fact: fact, pointer: true})
}

// LoadField loads a member of the context, wherever that kernel has it.
func (b *Builder) LoadField(offset *assemble.Relocation, size int) Operand {
	return b.define(instruction{op: opLoad, size: size, fact: offset, args: []Operand{b.Context().Plus(offset.Value())}})
}

// An Assumption is something that a program needs of the types of the kernel that loads it.
type Assumption struct {
	Fact *assemble.Relocation
	// Is is the value that the fact must have: times Unit and plus Beyond, if those are set.
	Is           int64
	Unit, Beyond *assemble.Relocation
	// Otherwise is what the verifier's log shows for a source line if it does not hold.
	Otherwise string
}

// Assume has the verifier refuse the program where an assumption does not hold. Elsewhere it removes the test.
func (b *Builder) Assume(assumption Assumption) {
	b.add(instruction{op: opAssume, assumption: &assumption})
}

func (e *emitter) relocated(dst asm.Register, fact *assemble.Relocation) {
	e.op(asm.Mov.Imm(dst, int32(fact.Value())))
	e.relocateLast(fact)
}

func (e *emitter) relocateLast(fact *assemble.Relocation) {
	e.out.Body[len(e.out.Body)-1].Relocation = fact
}

func (e *emitter) assume(a *Assumption) {
	holds := new(Label)
	e.relocated(asm.R4, a.Fact)
	if a.Beyond != nil {
		e.relocated(asm.R5, a.Beyond)
		e.op(asm.Sub.Reg(asm.R4, asm.R5))
	}
	if a.Unit != nil {
		e.relocated(asm.R5, a.Unit)
		e.op(asm.Mul.Imm(asm.R5, int32(a.Is)), asm.JEq.Reg(asm.R4, asm.R5, e.name(holds)))
	} else {
		e.op(asm.JEq.Imm(asm.R4, int32(a.Is), e.name(holds)))
	}
	at := e.at
	at.Text, at.Column = a.Otherwise, 0
	e.add(assemble.Op(asm.BuiltinFunc(assemble.BrokenAssumption).Call(), at))
	e.place(holds)
}
