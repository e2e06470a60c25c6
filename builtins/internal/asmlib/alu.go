package asmlib

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const needsLinux66 = " Needs Linux 6.6."

// aluOps are the operations with a source. A name that is a keyword ends in "_",
// which its 32-bit twin drops.
var aluOps = []struct {
	name, name32 string
	op           asm.ALUOp
	text         string
}{
	{"mov", "mov32", asm.Mov, "`dst = src`."},
	{"add", "add32", asm.Add, "`dst += src`."},
	{"sub", "sub32", asm.Sub, "`dst -= src`."},
	{"mul", "mul32", asm.Mul, "`dst *= src`."},
	{"div", "div32", asm.Div, "Unsigned `dst /= src`; 0 if `src` is."},
	{"mod", "mod32", asm.Mod, "Unsigned `dst %= src`; unchanged if `src` is 0."},
	{"sdiv", "sdiv32", asm.SDiv, "Signed `dst /= src`, rounded towards zero." + needsLinux66},
	{"smod", "smod32", asm.SMod, "Signed `dst %= src`, with the sign of `dst`." + needsLinux66},
	{"and_", "and32", asm.And, "`dst &= src`."},
	{"or_", "or32", asm.Or, "Sets in `dst` the bits that are set in `src`."},
	{"xor", "xor32", asm.Xor, "`dst ^= src`."},
	{"lsh", "lsh32", asm.LSh, "`dst <<= src`."},
	{"rsh", "rsh32", asm.RSh, "`dst >>= src`, shifting zeros in."},
	{"arsh", "arsh32", asm.ArSh, "`dst >>= src`, keeping the sign."},
}

const lowHalf = " It works on the low 32 bits and clears the rest."

func declareALU() {
	for _, row := range aluOps {
		wide := row.text
		if row.op == asm.Mov {
			wide += " It takes any 64-bit constant."
		}
		declareInstruction(api.Doc{Signature: row.name + "(dst, src)", Text: wide}, "R1, 2", aluInstruction(row.op, asm.ALU64Class))
		declareInstruction(api.Doc{Signature: row.name32 + "(dst, src)", Text: row.text + lowHalf}, "R1, R2", aluInstruction(row.op, asm.ALUClass))
	}
	declareInstruction(api.Doc{Signature: "neg(dst)", Text: "`dst = -dst`."}, "R1", negation(asm.ALU64Class))
	declareInstruction(api.Doc{Signature: "neg32(dst)", Text: "`dst = -dst`." + lowHalf}, "R1", negation(asm.ALUClass))

	const extends = "Copies the low `size` bytes of register `src`, extending their sign."
	declareInstruction(api.Doc{Signature: "movsx(dst, src, size)", Text: extends + needsLinux66}, "R1, R2, 4", signExtension(asm.ALU64Class))
	declareInstruction(api.Doc{Signature: "movsx32(dst, src, size)", Text: extends + lowHalf + needsLinux66}, "R1, R2, 1", signExtension(asm.ALUClass))

	declareInstruction(api.Doc{
		Signature: "be(dst, size=8)",
		Text:      "Converts the low `size` bytes between this machine's order and big-endian, and clears the rest.",
	}, "R1, 2", byteSwap(func(dst asm.Register, size asm.Size) asm.Instruction { return asm.HostTo(asm.BE, dst, size) }))
	declareInstruction(api.Doc{
		Signature: "le(dst, size=8)",
		Text:      "Converts the low `size` bytes between this machine's order and little-endian, and clears the rest.",
	}, "R1, 2", byteSwap(func(dst asm.Register, size asm.Size) asm.Instruction { return asm.HostTo(asm.LE, dst, size) }))
	declareInstruction(api.Doc{
		Signature: "bswap(dst, size=8)",
		Text:      "Reverses the low `size` bytes, and clears the rest." + needsLinux66,
	}, "R1, 4", byteSwap(asm.BSwap))
}

func aluInstruction(op asm.ALUOp, class asm.Class) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (ins assemble.Instruction, err error) {
		var dst registerArg
		var src operandArg
		if err := call.Unpack(&dst, &src); err != nil {
			return ins, err
		}
		wide := class == asm.ALU64Class
		if op == asm.Mov && wide && (src.constant < math.MinInt32 || src.constant > math.MaxInt32) {
			return assemble.Instruction{Raw: asm.LoadImm(dst.Register, src.constant, asm.DWord)}, nil
		}
		return src.into(asm.Instruction{OpCode: asm.OpCode(class).SetALUOp(op).SetSource(src.source), Dst: dst.Register}, wide)
	}
}

func negation(class asm.Class) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (assemble.Instruction, error) {
		var dst registerArg
		err := call.Unpack(&dst)
		return assemble.Instruction{Raw: asm.Instruction{OpCode: asm.OpCode(class).SetALUOp(asm.Neg), Dst: dst.Register}}, err
	}
}

func signExtension(class asm.Class) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (ins assemble.Instruction, err error) {
		var dst, src registerArg
		var size accessSizeArg
		if err := call.Unpack(&dst, &src, &size); err != nil {
			return ins, err
		}
		op, ok := map[asm.Size]asm.ALUOp{asm.Byte: asm.MovSX8, asm.Half: asm.MovSX16, asm.Word: asm.MovSX32}[size.Size]
		if !ok || op == asm.MovSX32 && class == asm.ALUClass {
			return ins, fmt.Errorf("size %d leaves nothing to extend into; use mov", size.Sizeof())
		}
		ins.Raw = asm.Instruction{OpCode: asm.OpCode(class).SetALUOp(op).SetSource(asm.RegSource), Dst: dst.Register, Src: src.Register}
		return ins, nil
	}
}

func byteSwap(build func(asm.Register, asm.Size) asm.Instruction) func(*api.Call) (assemble.Instruction, error) {
	return func(call *api.Call) (ins assemble.Instruction, err error) {
		var dst registerArg
		size := accessSizeArg{asm.DWord}
		if err := call.Unpack(&dst, &size); err != nil {
			return ins, err
		}
		if size.Size == asm.Byte {
			return ins, fmt.Errorf("size must be 2, 4 or 8")
		}
		return assemble.Instruction{Raw: build(dst.Register, size.Size)}, nil
	}
}
