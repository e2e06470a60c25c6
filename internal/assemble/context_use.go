package assemble

import (
	"math"
	"slices"

	"github.com/cilium/ebpf/asm"
)

// Words is a set of the first 64 words of a program's context. On a uprobe those are the registers.
type Words uint64

// AllWords is the whole context.
const AllWords Words = math.MaxUint64

// WordAt is the set of the word that holds a byte of the context.
func WordAt(offset int64) Words { return 1 << (uint64(offset) / 8) }

// ContextUse says what a program may read of the thread that runs it.
type ContextUse struct {
	Words Words
	// Memory says that it may read memory by address.
	Memory bool
}

// AnyUse is that of a program about which nothing is known.
var AnyUse = ContextUse{AllWords, true}

// These helpers reach the thread's registers, with or without the context.
var readsRegisters = []asm.BuiltinFunc{
	asm.FnGetStackid, asm.FnGetStack, asm.FnGetTaskStack, asm.FnTaskPtRegs, asm.FnGetFuncIp, asm.FnTailCall,
}

var readsMemory = []asm.BuiltinFunc{
	asm.FnProbeRead, asm.FnProbeReadStr, asm.FnProbeReadUser, asm.FnProbeReadUserStr, asm.FnCopyFromUser,
	asm.FnCopyFromUserTask, asm.FnTracePrintk, asm.FnSnprintf,
}

// These helpers take the context only to know which probe is running.
var ignoresContext = []asm.BuiltinFunc{asm.FnPerfEventOutput, asm.FnGetAttachCookie}

// ContextUse follows the context's pointer through a program's registers. If the pointer goes
// anywhere else, the program may read anything.
func (f *Func) ContextUse() (use ContextUse) {
	for _, part := range f.Reachable() {
		for _, ins := range part.Body {
			if ins.Kfunc != "" || ins.callsOneOf(readsRegisters) {
				return AnyUse
			}
			use.Memory = use.Memory || ins.callsOneOf(readsMemory)
		}
	}
	labels := map[string]int{}
	for i, ins := range f.Body {
		labels[ins.Label] = i
	}
	type visit struct {
		at      int
		holders registerSet
	}
	seen := make([]registerSet, len(f.Body))
	for pending := []visit{{0, 1 << asm.R1}}; len(pending) > 0; {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if v.at >= len(f.Body) || v.holders&^seen[v.at] == 0 {
			continue
		}
		seen[v.at] |= v.holders
		ins := f.Body[v.at]
		after, escapes := ins.followContext(v.holders, &use)
		if escapes || ins.IsJump() && ins.Target == "" {
			return AnyUse
		}
		if ins.Target != "" {
			pending = append(pending, visit{labels[ins.Target], after})
		}
		if op := ins.Raw.OpCode.JumpOp(); op != asm.Ja && op != asm.Exit {
			pending = append(pending, visit{v.at + 1, after})
		}
	}
	return use
}

type registerSet uint16

func (s registerSet) has(r asm.Register) bool { return s&(1<<r) != 0 }

func (ins Instruction) callsOneOf(helpers []asm.BuiltinFunc) bool {
	return ins.Raw.IsBuiltinCall() && slices.Contains(helpers, asm.BuiltinFunc(ins.Raw.Constant))
}

// followContext gives the registers that may hold the context after ins, and adds what ins reads to use.
func (ins Instruction) followContext(holders registerSet, use *ContextUse) (after registerSet, escapes bool) {
	raw, class := ins.Raw, ins.Raw.OpCode.Class()
	overwritten := holders &^ (1 << raw.Dst)
	switch {
	case ins.IsLabel():
		return holders, false
	case raw.OpCode.JumpOp() == asm.Call:
		const callerSaved = 1<<asm.R6 - 1
		return holders &^ callerSaved, holders&ins.argumentRegisters() != 0 && !ins.callsOneOf(ignoresContext)
	case class.IsJump():
		return holders, false
	case class == asm.LdXClass && holders.has(raw.Src):
		use.Words |= WordAt(int64(raw.Offset))
		return overwritten, false
	case class.IsLoad():
		return overwritten, false
	case class.IsStore():
		return holders, holders.has(raw.Dst) || class == asm.StXClass && holders.has(raw.Src)
	}
	fromContext := raw.OpCode.Source() == asm.RegSource && holders.has(raw.Src)
	switch {
	case raw.OpCode.ALUOp() != asm.Mov:
		return holders, fromContext || holders.has(raw.Dst)
	case fromContext:
		return holders | 1<<raw.Dst, false
	}
	return overwritten, false
}

// argumentRegisters are those that a call may read.
func (ins Instruction) argumentRegisters() registerSet {
	count := 5
	for _, helper := range helpers {
		if ins.Raw.IsBuiltinCall() && helper.Number == asm.BuiltinFunc(ins.Raw.Constant) && !helper.Variadic {
			count = helper.Args
		}
	}
	return (1<<count - 1) << asm.R1
}
