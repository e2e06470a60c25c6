package asmlib

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

var instructionClass = api.NewClass[*instructionValue](api.Doc{
	Signature: "asm.instruction",
	Text:      "One BPF instruction, or a label. It never changes, and prints in the kernel's syntax.",
	Example:   `print(asm.ldx(R0, R1, 8))`,
})

var lineClass = api.NewClass[*lineValue](api.Doc{
	Signature: "asm.line",
	Text:      "The place in a source file that instructions came from.",
	Example:   `print(asm.exit().source)`,
})

type instructionValue struct {
	api.Object
	ins assemble.Instruction
}

func newInstructionValue(ins assemble.Instruction) *instructionValue {
	v := &instructionValue{ins: ins}
	v.Object = instructionClass.Of(v)
	return v
}

func (v *instructionValue) String() string { return render.EscapeName(v.ins.String()) }

func (v *instructionValue) Plain() (starlark.Value, error) {
	return starlark.String(v.ins.String()), nil
}

func declareInstructionClass() {
	instructionClass.Method(api.Doc{
		Signature: "with_source(text, file=None, line=None, column=None)",
		Text:      "A copy with other line info. What is left out stays as it was.",
		Example:   `print(asm.exit().with_source("return x", file = "maths.c", line = 7).source)`,
	}, instructionWithSource)
	instructionClass.Method(api.Doc{
		Signature: "with_func(btf_func)",
		Text:      "A copy that starts a function with this signature, or with None, that starts none. In the same list, `asm.call` takes that function's name.",
		Example:   `print(asm.mov(R0, 0).with_func(btf.func("main", returns = btf.s32)).func)`,
	}, instructionWithFunc)

	attr := func(name, text, of string, get func(*assemble.Instruction) starlark.Value) {
		instructionClass.Attr(api.Doc{Signature: name, Text: text, Example: "print(" + of + "." + name + ")"},
			func(v *instructionValue) (starlark.Value, error) {
				if value := get(&v.ins); value != nil {
					return value, nil
				}
				return starlark.None, nil
			})
	}
	attr("source", "Its line info.", "asm.exit()", func(ins *assemble.Instruction) starlark.Value { return NewLine(ins.At) })
	attr("func", "The signature of the function that starts here, or None.", "asm.exit()", func(ins *assemble.Instruction) starlark.Value {
		if ins.Begins == nil {
			return nil
		}
		return btflib.NewType(ins.Begins)
	})
	attr("op", "The name in `asm` of what makes it, such as \"add32\", \"call\" or \"label\".", "asm.add32(R1, 2)",
		func(ins *assemble.Instruction) starlark.Value { return starlark.String(mnemonic(ins)) })
	attr("target", "The name of the label that it is or jumps to, or of the function that it calls or loads; else None.", `asm.call("ktime_get_ns")`, instructionTarget)
	attr("dst", "Its destination register, or a store's base; else None.", "asm.mov(R1, 2)", func(ins *assemble.Instruction) starlark.Value {
		if !hasOperands(ins) {
			return nil
		}
		return registerValue(ins.Raw.Dst)
	})
	attr("src", "Its source register or constant, or a load's base; else None.", "asm.mov(R1, 2)", instructionSource)
	attr("offset", "The offset of a load or a store; else None.", "asm.ldx(R0, R1, 8)", func(ins *assemble.Instruction) starlark.Value {
		if mode := ins.Raw.OpCode.Mode(); mode == asm.InvalidMode || mode == asm.ImmMode {
			return nil
		}
		return starlark.MakeInt(int(ins.Raw.Offset))
	})
	attr("imm", "Its immediate field as it is encoded, with its sign; None for a label. In the call of a helper that is its number.", `asm.call("ktime_get_ns")`,
		func(ins *assemble.Instruction) starlark.Value {
			if ins.IsLabel() {
				return nil
			}
			return starlark.MakeInt64(ins.Immediate())
		})
	instructionClass.Attr(api.Doc{
		Signature: "bytes",
		Text: "Its encoding: 8 bytes, 16 for a 64-bit load, and none for a label. A jump or a call has the distance that it had in " +
			"`.instructions` or `asm.parse`, and otherwise 0. A map or a kfunc is 0.",
		Example: "print(list(asm.mov(R1, 2).bytes.elems()))",
	}, func(v *instructionValue) (starlark.Value, error) {
		encoded, err := v.ins.Bytes()
		return starlark.Bytes(encoded), err
	})

	line := func(name, text string, get func(source.Location) starlark.Value) {
		lineClass.Attr(api.Doc{Signature: name, Text: text, Example: "print(asm.exit().source." + name + ")"},
			func(v *lineValue) (starlark.Value, error) { return get(v.at), nil })
	}
	line("file", "The file's name.", func(at source.Location) starlark.Value { return starlark.String(at.File) })
	line("line", "The line's number, from 1.", func(at source.Location) starlark.Value { return starlark.MakeInt(at.Line) })
	line("column", "The column, from 1. The kernel holds none past 1023.", func(at source.Location) starlark.Value { return starlark.MakeInt(at.Column) })
	line("text", "The whole line.", func(at source.Location) starlark.Value { return starlark.String(at.Text) })
}

func instructionWithSource(v *instructionValue, call *api.Call) (starlark.Value, error) {
	ins := v.ins
	if err := call.Unpack(&ins.At.Text, &ins.At.File, &ins.At.Line, &ins.At.Column); err != nil {
		return nil, err
	}
	if ins.At.Line < 0 || ins.At.Line > assemble.MaxLine {
		return nil, fmt.Errorf("line %d is out of range: the kernel holds 0 to %d", ins.At.Line, assemble.MaxLine)
	}
	if ins.At.Column != v.ins.At.Column && (ins.At.Column < 0 || ins.At.Column > assemble.MaxColumn) {
		return nil, fmt.Errorf("column %d is out of range: the kernel holds 0 to %d", ins.At.Column, assemble.MaxColumn)
	}
	return newInstructionValue(ins), nil
}

func instructionWithFunc(v *instructionValue, call *api.Call) (starlark.Value, error) {
	var value starlark.Value
	if err := call.Unpack(&value); err != nil {
		return nil, err
	}
	ins := v.ins
	ins.Begins = nil
	if typ, ok := value.(*btflib.Type); ok {
		ins.Begins, _ = typ.BTF().(*btf.Func)
	}
	if ins.Begins == nil && value != starlark.None {
		return nil, fmt.Errorf("got %s, want a btf.func or None", value)
	}
	return newInstructionValue(ins), nil
}

func instructionTarget(ins *assemble.Instruction) starlark.Value {
	switch {
	case ins.IsLabel():
		return starlark.String(ins.Label)
	case ins.IsJump():
		return starlark.String(ins.Target)
	case ins.Callee != nil:
		return starlark.String(ins.Callee.Name)
	case ins.CallName() != "":
		return starlark.String(ins.CallName())
	}
	return nil
}

func hasOperands(ins *assemble.Instruction) bool {
	op := ins.Raw.OpCode.JumpOp()
	return !ins.IsLabel() && op != asm.Call && op != asm.Exit && op != asm.Ja && op != asm.JCOND
}

func instructionSource(ins *assemble.Instruction) starlark.Value {
	raw := &ins.Raw
	switch op := raw.OpCode; {
	case !hasOperands(ins), op.ALUOp() == asm.Neg, op.ALUOp() == asm.Swap, op.IsDWordLoad() && raw.Src != 0:
		return nil
	case op.Source() == asm.RegSource, op.Class() == asm.LdXClass, op.Class() == asm.StXClass:
		return registerValue(raw.Src)
	}
	return starlark.MakeInt64(raw.Constant)
}

// mnemonic names the builtin that makes an instruction.
func mnemonic(ins *assemble.Instruction) string {
	switch op := ins.Raw.OpCode; {
	case ins.IsLabel():
		return "label"
	case op.Class().IsALU():
		return aluMnemonic(op)
	case op.Class().IsJump():
		return jumpMnemonic(op)
	case op.IsDWordLoad():
		return map[asm.Register]string{0: "mov", asm.PseudoMapFD: "map", asm.PseudoMapValue: "map_value", asm.PseudoFunc: "func_ref"}[ins.Raw.Src]
	case op == asm.LoadAcquire(0, 0, op.Size(), 0).OpCode:
		return "load_acquire"
	case op == asm.StoreRelease(0, 0, op.Size(), 0).OpCode:
		return "store_release"
	case op.Mode() == asm.AtomicMode:
		return "atomic"
	case op.Class().IsStore():
		return "stx"
	}
	return "ldx"
}

func aluMnemonic(op asm.OpCode) string {
	name, name32 := "movsx", "movsx32"
	switch {
	case op.ALUOp() == asm.Neg:
		name, name32 = "neg", "neg32"
	case op.ALUOp() == asm.Swap && op.Endianness() == asm.BE:
		name, name32 = "bswap", "be"
	case op.ALUOp() == asm.Swap:
		name, name32 = "bswap", "le"
	}
	for _, row := range aluOps {
		if row.op == op.ALUOp() {
			name, name32 = row.name, row.name32
		}
	}
	if op.Class() == asm.ALUClass {
		return name32
	}
	return name
}

func jumpMnemonic(op asm.OpCode) string {
	name := map[asm.JumpOp]string{asm.Ja: "ja", asm.JCOND: "may_goto", asm.Call: "call", asm.Exit: "exit"}[op.JumpOp()]
	for _, row := range jumpOps {
		if row.op == op.JumpOp() {
			name = row.name
		}
	}
	if op.Class() == asm.Jump32Class {
		return name + "32"
	}
	return name
}

type lineValue struct {
	api.Object
	at source.Location
}

func NewLine(at source.Location) *lineValue {
	v := &lineValue{at: at}
	v.Object = lineClass.Of(v)
	return v
}

func (v *lineValue) String() string {
	return fmt.Sprintf("<line %s %q>", render.EscapeName(v.at.String()), v.at.Text)
}
