package asmlib

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var asmModule = api.NewModule(api.Doc{
	Signature: "asm",
	Text: "BPF instructions. A source is a register or an int, and a size is in bytes. Lists nest, so a function " +
		"that returns a list is a macro. Each instruction carries the script line that made it into the kernel.",
	Example: `print(program([asm.mov(R0, 42), asm.exit()], "rawtracepoint").run())`,
})

func declareBasics(globals *api.Module) {
	for r := asm.R0; r <= asm.R10; r++ {
		text := "A BPF register for an argument. Every call clobbers it."
		switch {
		case r == asm.R0:
			text = "The BPF register for results."
		case r == asm.R1:
			text = "The BPF register for the first argument, and at first for the hook's context. Every call clobbers it."
		case r == asm.R10:
			text = "The read-only BPF frame pointer. The stack is the 512 bytes below it."
		case r >= asm.R6:
			text = "A BPF register that keeps its value across calls."
		}
		name := registerValue(r).String()
		globals.Value(api.Doc{Signature: name, Text: text, Example: "print(asm.mov(R0, " + name + "))"}, registerValue(r))
	}
}

// declareInstruction declares a builtin that makes one instruction. Its example
// prints that instruction for the given arguments.
func declareInstruction(doc api.Doc, arguments string, build func(*api.Call) (assemble.Instruction, error)) {
	if doc.Example == "" {
		doc.Example = "print(asm." + doc.Name() + "(" + arguments + "))"
	}
	asmModule.Func(doc, func(call *api.Call) (starlark.Value, error) {
		ins, err := build(call)
		if err == nil {
			err = ins.Check()
		}
		if err != nil {
			return nil, err
		}
		ins.At = call.Caller()
		return newInstructionValue(ins), nil
	})
}

// registerValue is one of R0 to R10.
type registerValue asm.Register

func (r registerValue) String() string { return fmt.Sprintf("R%d", uint8(r)) }

func (r registerValue) Type() string { return "register" }

func (r registerValue) Freeze() {}

func (r registerValue) Truth() starlark.Bool { return true }

func (r registerValue) Hash() (uint32, error) { return uint32(r), nil }

func (r registerValue) Plain() (starlark.Value, error) { return starlark.String(r.String()), nil }

type registerArg struct{ asm.Register }

func (a *registerArg) Unpack(value starlark.Value) error {
	r, ok := value.(registerValue)
	if !ok {
		return fmt.Errorf("got %s, want a register (R0 to R10)", value.Type())
	}
	a.Register = asm.Register(r)
	return nil
}

// operandArg is a register or a constant.
type operandArg struct {
	source   asm.Source
	register asm.Register
	constant int64
	huge     bool // it was written as an unsigned number of 2^63 or more
}

func (a *operandArg) Unpack(value starlark.Value) (err error) {
	switch value := value.(type) {
	case registerValue:
		a.source, a.register = asm.RegSource, asm.Register(value)
	case starlark.Int:
		a.source = asm.ImmSource
		a.constant, err = unpack.MachineWord(value)
		a.huge = a.constant < 0 && value.Sign() > 0
	default:
		err = fmt.Errorf("got %s, want a register or an int", value.Type())
	}
	return err
}

// into completes an instruction with the operand, which it uses at 64 bits or fewer.
func (a *operandArg) into(raw asm.Instruction, wide bool) (assemble.Instruction, error) {
	if a.huge && !wide {
		return assemble.Instruction{}, fmt.Errorf("constant %d does not fit in 32 bits", uint64(a.constant))
	}
	raw.Src, raw.Constant = a.register, a.constant
	return assemble.Instruction{Raw: raw}, nil
}

// displacementArg is the offset of a load or store.
type displacementArg int16

func (a *displacementArg) Unpack(value starlark.Value) error {
	n, ok := value.(starlark.Int)
	if !ok {
		return fmt.Errorf("got %s, want int", value.Type())
	}
	offset, ok := n.Int64()
	if !ok || offset < math.MinInt16 || offset > math.MaxInt16 {
		return fmt.Errorf("offset %s is out of range: it must be from %d to %d; add the rest to the base register", n, math.MinInt16, math.MaxInt16)
	}
	*a = displacementArg(offset)
	return nil
}

// accessSizeArg is a width in bytes.
type accessSizeArg struct{ asm.Size }

func (a *accessSizeArg) Unpack(value starlark.Value) error {
	bytes, err := starlark.AsInt32(value)
	for _, size := range []asm.Size{asm.Byte, asm.Half, asm.Word, asm.DWord} {
		if err == nil && size.Sizeof() == bytes {
			a.Size = size
			return nil
		}
	}
	return fmt.Errorf("got %s, want 1, 2, 4 or 8 bytes", value)
}

type labelArg string

func (a *labelArg) Unpack(value starlark.Value) error {
	name, ok := value.(starlark.String)
	if !ok || name == "" {
		return fmt.Errorf("got %s, want a label's name", value)
	}
	*a = labelArg(name)
	return nil
}
