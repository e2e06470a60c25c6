package assemble

import (
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/source"
)

func TestContextUse(t *testing.T) {
	keep, read := asm.Mov.Reg(asm.R6, asm.R1), asm.LoadMem(asm.R0, asm.R6, 112, asm.DWord)
	one := ContextUse{Words: WordAt(112)}
	for name, c := range map[string]struct {
		code asm.Instructions
		want ContextUse
	}{
		"nothing":            {asm.Instructions{asm.FnKtimeGetNs.Call()}, ContextUse{}},
		"after a call":       {asm.Instructions{keep, asm.FnKtimeGetNs.Call(), read}, one},
		"overwritten":        {asm.Instructions{keep, asm.Mov.Imm(asm.R6, 0), read}, ContextUse{}},
		"on one branch":      {asm.Instructions{keep, asm.JEq.Imm(asm.R0, 0, "join"), asm.Mov.Imm(asm.R6, 0), read.WithSymbol("join")}, one},
		"round a loop":       {asm.Instructions{read.WithSymbol("top"), keep, asm.JEq.Imm(asm.R0, 0, "top")}, one},
		"the cookie":         {asm.Instructions{asm.FnGetAttachCookie.Call()}, ContextUse{}},
		"memory":             {asm.Instructions{asm.Mov.Reg(asm.R1, asm.RFP), asm.FnProbeReadUser.Call()}, ContextUse{Memory: true}},
		"read by a helper":   {asm.Instructions{asm.Mov.Reg(asm.R3, asm.R1), asm.Mov.Reg(asm.R1, asm.RFP), asm.FnProbeReadKernel.Call()}, AnyUse},
		"stored":             {asm.Instructions{asm.StoreMem(asm.RFP, -8, asm.R1, asm.DWord)}, AnyUse},
		"added to":           {asm.Instructions{asm.Add.Imm(asm.R1, 8)}, AnyUse},
		"a stack":            {asm.Instructions{asm.FnGetStack.Call()}, AnyUse},
		"the task's own way": {asm.Instructions{asm.Mov.Imm(asm.R1, 0), asm.FnTaskPtRegs.Call()}, AnyUse},
	} {
		var f Func
		for _, raw := range append(c.code, asm.Return()) {
			if raw.Symbol() != "" {
				f.Body = append(f.Body, Label(raw.Symbol(), source.Location{}))
			}
			f.Body = append(f.Body, Op(raw, source.Location{}))
		}
		if got := f.ContextUse(); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
