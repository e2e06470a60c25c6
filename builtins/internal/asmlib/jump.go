package asmlib

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

var jumpOps = []struct {
	name      string
	op        asm.JumpOp
	condition string
}{
	{"jeq", asm.JEq, "`dst == src`"},
	{"jne", asm.JNE, "`dst != src`"},
	{"jgt", asm.JGT, "`dst > src`, unsigned"},
	{"jge", asm.JGE, "`dst >= src`, unsigned"},
	{"jlt", asm.JLT, "`dst < src`, unsigned"},
	{"jle", asm.JLE, "`dst <= src`, unsigned"},
	{"jsgt", asm.JSGT, "`dst > src`, signed"},
	{"jsge", asm.JSGE, "`dst >= src`, signed"},
	{"jslt", asm.JSLT, "`dst < src`, signed"},
	{"jsle", asm.JSLE, "`dst <= src`, signed"},
	{"jset", asm.JSet, "`dst & src` is not 0"},
}

func declareJumps() {
	for _, row := range jumpOps {
		text := "Jumps if " + row.condition + "."
		declareInstruction(api.Doc{Signature: row.name + "(dst, src, label)", Text: text},
			`R1, 0, "out"`, conditionalJump(row.op, asm.JumpClass))
		declareInstruction(api.Doc{Signature: row.name + "32(dst, src, label)", Text: text + " It compares the low 32 bits."},
			`R1, R2, "out"`, conditionalJump(row.op, asm.Jump32Class))
	}
	declareInstruction(api.Doc{Signature: "ja(label)", Text: "Jumps. Like every jump, it reaches any distance."},
		`"out"`, plainJump(asm.Ja.Op(asm.ImmSource)))
	declareInstruction(api.Doc{Signature: "ja32(label)", Text: "Jumps with a 32-bit distance: the kernel's `gotol`." + needsLinux66},
		`"out"`, plainJump(asm.LongJump("").OpCode))
	declareInstruction(api.Doc{Signature: "may_goto(label)", Text: "Jumps once the kernel's budget for a loop is spent, which bounds that loop. Needs Linux 6.9."},
		`"out"`, plainJump(asm.JCOND.Op(asm.ImmSource)))
	declareInstruction(api.Doc{Signature: "label(name)", Text: "Names the next instruction. Labels are local to a function."},
		`"out"`, func(call *api.Call) (assemble.Instruction, error) {
			var name labelArg
			err := call.Unpack(&name)
			return assemble.Instruction{Label: string(name)}, err
		})
	declareInstruction(api.Doc{Signature: "exit()", Text: "Returns R0 from the function."},
		"", func(call *api.Call) (assemble.Instruction, error) {
			return assemble.Instruction{Raw: asm.Return()}, call.Unpack()
		})
	declareInstruction(api.Doc{
		Signature: "call(target)",
		Text: "Calls a helper or a kfunc by name (`bpf_` is optional), a helper by number, or an `asm.func`. " +
			"Arguments go in R1 to R5, which it clobbers, and the result comes in R0.",
	}, `"ktime_get_ns"`, callInstruction)
	declareInstruction(api.Doc{
		Signature: "func_ref(dst, f)",
		Text:      "Loads the address of a static `asm.func`, as a callback for a helper such as `loop`.",
	}, `R2, asm.func("step", [asm.mov(R0, 0), asm.exit()])`, func(call *api.Call) (ins assemble.Instruction, err error) {
		var dst registerArg
		var callback *Func
		if err := call.Unpack(&dst, &callback); err != nil {
			return ins, err
		}
		if callback.Code.Declaration().Linkage != btf.StaticFunc {
			return ins, fmt.Errorf(`a callback must be static; make %s with linkage = "static"`, callback.Code.Name)
		}
		return assemble.FuncRef(dst.Register, callback.Code, source.Location{}), nil
	})
}

func conditionalJump(op asm.JumpOp, class asm.Class) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (ins assemble.Instruction, err error) {
		var dst registerArg
		var src operandArg
		var label labelArg
		if err := call.Unpack(&dst, &src, &label); err != nil {
			return ins, err
		}
		ins, err = src.into(asm.Instruction{OpCode: asm.OpCode(class).SetJumpOp(op).SetSource(src.source), Dst: dst.Register}, class == asm.JumpClass)
		ins.Target = string(label)
		return ins, err
	}
}

func plainJump(op asm.OpCode) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (assemble.Instruction, error) {
		var label labelArg
		err := call.Unpack(&label)
		return assemble.Instruction{Raw: asm.Instruction{OpCode: op}, Target: string(label)}, err
	}
}

func callInstruction(call *api.Call) (ins assemble.Instruction, err error) {
	var target starlark.Value
	if err := call.Unpack(&target); err != nil {
		return ins, err
	}
	if callee, ok := target.(*Func); ok {
		return assemble.CallFunc(callee.Code, source.Location{}), nil
	}
	if name, ok := target.(starlark.String); ok && name != "" {
		return assemble.Call(string(name), source.Location{}), nil
	}
	if number := int64(0); starlark.AsInt(target, &number) == nil {
		return assemble.CallNumber(number, source.Location{})
	}
	return ins, fmt.Errorf("got %s, want the name of a helper or kfunc, a helper's number, or an asm.func", target)
}
