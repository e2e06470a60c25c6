package tailcall

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// A finisher is the kind of program that a shared return needs.
type finisher struct {
	popped      int64
	onGoroutine bool
}

// mostRuns is how many tail calls the kernel lets one BPF program make.
const mostRuns = 32

// finishCode runs the script's program once for each call that the mark stands for. A BPF tail
// call from a subprogram comes back to that subprogram's caller, so it can be repeated.
func (f *Follower) finishCode(kind finisher) asm.Instructions {
	const calls = asm.R8
	key := keyOnThread(kind.popped)
	if kind.onGoroutine {
		key = append(key, keyOnGoroutine()...)
	}
	runOnce := code(asm.Mov.Reg(asm.R1, context), asm.Call.Label("run_probe"), asm.Sub.Imm(calls, 1), asm.JEq.Imm(calls, 0, "done"))
	return slices.Concat(
		code(function("tail_finish", asm.Mov.Reg(context, asm.R1))),
		code(asm.FnGetAttachCookie.Call(), asm.StoreMem(asm.RFP, keyHook, asm.R0, asm.Word)), key,
		f.findMark(), code(asm.JEq.Imm(found, 0, "done"), load(asm.R0, found, markLeft), asm.JNE.Imm(asm.R0, 0, "done")),
		code(load(calls, found, markCalls)), f.dropMark(),

		slices.Repeat(runOnce, mostRuns), // Linux 6.1 cannot see that a loop would end
		code(asm.Mov.Reg(asm.R2, calls)), f.countLost(), done(),

		code(function("run_probe", asm.LoadMapPtr(asm.R2, f.probe.FD())), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call()),
		code(asm.Mov.Imm(asm.R2, 1)), f.countLost(), code(asm.Mov.Imm(asm.R0, 0), asm.Return()),
	)
}

// function starts one. The kernel allows a tail call only in a subprogram that has a type.
func function(name string, first asm.Instruction) asm.Instruction {
	proto := &btf.FuncProto{
		Return: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed},
		Params: []btf.FuncParam{{Name: "ctx", Type: &btf.Pointer{Target: &btf.Struct{Name: "pt_regs"}}}},
	}
	return btf.WithFuncMetadata(first.WithSymbol(name), &btf.Func{Name: name, Type: proto, Linkage: btf.StaticFunc})
}
