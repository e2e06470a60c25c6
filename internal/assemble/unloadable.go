package assemble

import (
	"errors"
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"
)

// The instructions here are in listings, so they are printed, parsed and encoded. None can be loaded.

// A move with one of these offsets converts an address.
const (
	spaceCastOffset = 1
	perCPUOffset    = -1
)

// barrierOp is what the kernel puts in against speculation.
const barrierOp = asm.OpCode(0xc2)

func (ins *Instruction) isMoveWith(offset int16) bool {
	return ins.Raw.OpCode == asm.Mov.Op(asm.RegSource) && ins.Raw.Offset == offset
}

func (ins *Instruction) isIndirectCall() bool { return ins.Raw.OpCode == asm.Call.Op(asm.RegSource) }

// unloadable gives such an instruction's text and why it cannot be loaded, and nothing for any other.
func (ins *Instruction) unloadable() (text string, why error) {
	switch raw := &ins.Raw; {
	case ins.isMoveWith(spaceCastOffset):
		return fmt.Sprintf("r%d = addr_space_cast(r%d, %d, %d)", raw.Dst, raw.Src, uint32(raw.Constant)>>16, uint16(raw.Constant)), errArena
	case ins.isMoveWith(perCPUOffset):
		return fmt.Sprintf("r%d = &(void __percpu *)(r%d)", raw.Dst, raw.Src), errKernelsOwn
	case raw.OpCode == barrierOp:
		return "nospec", errKernelsOwn
	case ins.isIndirectCall():
		// LLVM before 19 has the register in the constant.
		return fmt.Sprintf("callx r%d", max(int64(raw.Dst), raw.Constant)), errIndirectCall
	}
	return "", nil
}

var (
	errArena        = errors.New("bpfsh cannot load addr_space_cast, and so no program that uses an arena")
	errKernelsOwn   = errors.New("the kernel writes this instruction as it loads a program, and takes it from nobody")
	errIndirectCall = errors.New("bpfsh cannot load a call through a register; call the helper or the function by name, and build C with -O2")
)

func (o *operands) spaceCast() statement {
	to, from := o.number(3), o.number(4)
	if uint64(to|from) > math.MaxUint16 {
		o.fail("an address space is a number from 0 to %d", math.MaxUint16)
	}
	s := o.conversion(spaceCastOffset)
	s.Raw.Constant = int64(int32(to<<16 | from))
	return s
}

func (o *operands) conversion(offset int16) statement {
	if o.isNarrow(1) || o.isNarrow(2) {
		o.fail("an address has 64 bits; write both registers with r")
	}
	return plain(asm.Instruction{OpCode: asm.Mov.Op(asm.RegSource), Dst: o.register(1), Src: o.register(2), Offset: offset})
}

func (o *operands) indirectCall() statement {
	return plain(asm.Instruction{OpCode: asm.Call.Op(asm.RegSource), Dst: o.register(1)})
}
