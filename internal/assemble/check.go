package assemble

import (
	"errors"
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"
)

// Check reports an operand that the instruction cannot hold. The encoder
// would otherwise cut it short without a word.
func (ins *Instruction) Check() error {
	raw := &ins.Raw
	switch {
	case ins.Flaw != "":
		return errors.New(ins.Flaw)
	case ins.IsLabel():
		return nil
	case raw.OpCode == asm.InvalidOpCode, raw.OpCode == 0:
		return errors.New("invalid instruction")
	case raw.Dst > asm.R10 || raw.Src > asm.R10:
		return fmt.Errorf("there is no register R%d", max(raw.Dst, raw.Src))
	case ins.IsJump() && ins.Target == "":
		return errors.New("a jump needs a label")
	case raw.IsFunctionReference() && ins.Callee == nil:
		return errors.New("a call or callback needs a function")
	case raw.OpCode.IsDWordLoad():
		return nil
	}
	return checkImmediate(raw)
}

func checkImmediate(raw *asm.Instruction) error {
	class, n := raw.OpCode.Class(), raw.Constant
	bits := 64
	switch class {
	case asm.ALUClass, asm.Jump32Class:
		bits = 32
	case asm.StClass:
		bits = 8 * raw.OpCode.Size().Sizeof()
	}
	if bits < 64 && (n < -1<<(bits-1) || n >= 1<<bits) {
		return fmt.Errorf("constant %d does not fit in %d bits", n, bits)
	}
	if bits == 64 && (n < math.MinInt32 || n > math.MaxInt32) {
		return fmt.Errorf("constant %d is out of range: this instruction holds 32 bits and extends their sign; mov it to a register first", n)
	}
	if raw.OpCode.Source() != asm.ImmSource {
		return nil
	}
	switch raw.OpCode.ALUOp() {
	case asm.LSh, asm.RSh, asm.ArSh:
		if n < 0 || n >= int64(bits) {
			return fmt.Errorf("shift by %d is out of range: it must be from 0 to %d", n, bits-1)
		}
	case asm.Div, asm.SDiv, asm.Mod, asm.SMod:
		if n == 0 {
			return errors.New("division by zero")
		}
	}
	return nil
}
