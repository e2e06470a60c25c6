package tailcall

import (
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// Both programs keep these in registers.
const context, found = asm.R6, asm.R7

// The layout of their stack frames.
const (
	keySize, markSize = uint32(unsafe.Sizeof(call{})), uint32(unsafe.Sizeof(mark{}))

	keyAt     = -int16(keySize)
	newMarkAt = keyAt - int16(markSize)
	scratchAt = newMarkAt - 16
)

const (
	keyProcess   = keyAt + int16(unsafe.Offsetof(call{}.Process))
	keyHook      = keyAt + int16(unsafe.Offsetof(call{}.Hook))
	keyGoroutine = keyAt + int16(unsafe.Offsetof(call{}.Goroutine))
	keyDepth     = keyAt + int16(unsafe.Offsetof(call{}.Depth))

	markCalls = int16(unsafe.Offsetof(mark{}.Calls))
	markLeft  = int16(unsafe.Offsetof(mark{}.Left))
	markTo    = int16(unsafe.Offsetof(mark{}.To))
)

func code(instructions ...asm.Instruction) asm.Instructions { return instructions }

// label marks a place, at the cost of a jump to the next instruction, which the verifier removes.
func label(name string) asm.Instructions {
	return code(asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}.WithSymbol(name))
}

func load(dst, base asm.Register, offset int16) asm.Instruction {
	return asm.LoadMem(dst, base, offset, asm.DWord)
}

func store(base asm.Register, offset int16, src asm.Register) asm.Instruction {
	return asm.StoreMem(base, offset, src, asm.DWord)
}

func pointAt(dst asm.Register, offset int16) asm.Instructions {
	return code(asm.Mov.Reg(dst, asm.RFP), asm.Add.Imm(dst, int32(offset)))
}

func callOn(helper asm.BuiltinFunc, m *ebpf.Map, key int16) asm.Instructions {
	return slices.Concat(code(asm.LoadMapPtr(asm.R1, m.FD())), pointAt(asm.R2, key), code(helper.Call()))
}

// read replaces the address in R3 with the word there, in R0. A failed read gives 0.
func read(helper asm.BuiltinFunc) asm.Instructions {
	return slices.Concat(pointAt(asm.R1, scratchAt), code(asm.Mov.Imm(asm.R2, 8), helper.Call(), load(asm.R0, asm.RFP, scratchAt)))
}

// keyOnThread fills in the key but for its hook. popped is how far the stack pointer has moved since the entry.
func keyOnThread(popped int64) asm.Instructions {
	return code(
		asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.StoreMem(asm.RFP, keyProcess, asm.R0, asm.Word),
		asm.Mov.Imm(asm.R0, 0), store(asm.RFP, keyGoroutine, asm.R0),
		load(asm.R0, context, int16(hook.Native().StackPointer())), asm.Sub.Imm(asm.R0, int32(popped)), store(asm.RFP, keyDepth, asm.R0),
	)
}

// keyOnGoroutine makes that key one that holds when Go moves the stack.
func keyOnGoroutine() asm.Instructions {
	return slices.Concat(
		code(load(asm.R3, context, int16(hook.Native().Goroutine())), store(asm.RFP, keyGoroutine, asm.R3), asm.Add.Imm(asm.R3, hook.GoStackTop)),
		read(asm.FnProbeReadUser),
		code(load(asm.R1, asm.RFP, keyDepth), asm.Sub.Reg(asm.R0, asm.R1), store(asm.RFP, keyDepth, asm.R0)),
	)
}

func (f *Follower) findMark() asm.Instructions {
	return append(callOn(asm.FnMapLookupElem, f.marks, keyAt), asm.Mov.Reg(found, asm.R0))
}

func (f *Follower) dropMark() asm.Instructions {
	return append(callOn(asm.FnMapDeleteElem, f.marks, keyAt), asm.Mov.Imm(found, 0))
}

// countLost adds the number in R2.
func (f *Follower) countLost() asm.Instructions {
	return code(asm.LoadMapValue(asm.R1, f.lost.FD(), 0), asm.StoreXAdd(asm.R1, asm.R2, asm.DWord))
}

func (f *Follower) loseMark() asm.Instructions {
	return slices.Concat(code(load(asm.R2, found, markCalls)), f.countLost(), f.dropMark())
}

func done() asm.Instructions { return append(label("done"), asm.Mov.Imm(asm.R0, 0), asm.Return()) }
