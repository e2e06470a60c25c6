package compile

import (
	"math/bits"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

func (in *ints) divide(op syntax.Token, x, y *scalar) *scalar {
	if y.literal && y.operand.Imm == 0 {
		in.refuse("division by zero")
	}
	typ := scalarType{signed: y.signed, bits: y.bits}
	if op == syntax.SLASHSLASH {
		typ = unsigned(x.bits)
		if x.signed || y.signed {
			typ = signed(x.signedBits() + 1)
		}
	}
	if y.literal && !y.signed && bits.OnesCount64(uint64(y.operand.Imm)) == 1 {
		return in.compute(typ, &divideByPowerOp{Operator: op, X: x, Power: y.bits - 1})
	}
	// Only a divisor of 1 or -1 leaves a quotient as large as the dividend.
	mayWrap := y.signed && x.signedBits() >= 64 && (!y.literal || y.operand.Imm == -1)
	return in.compute(typ, &divideOp{Operator: op, X: x, Y: y, MayWrap: mayWrap})
}

// divideByPowerOp is // or % by 1 << Power.
type divideByPowerOp struct {
	Operator syntax.Token
	X        *scalar
	Power    int
}

func (op *divideByPowerOp) evaluate(g *generator) ir.Operand {
	return g.divideByPowerOfTwo(op.Operator, g.wordOf(op.X), op.Power)
}

// divideOp is // or %, rounded down. A divisor of zero ends the run.
type divideOp struct {
	Operator syntax.Token
	X, Y     *scalar
	MayWrap  bool
}

func (op *divideOp) evaluate(g *generator) ir.Operand {
	a, b := g.wordOf(op.X), g.wordOf(op.Y)
	g.require(b.Operand, asm.JNE, ir.Imm(0), "a division by zero")
	if op.Operator == syntax.PERCENT && !op.X.signed && !op.Y.signed {
		return g.ALU(asm.Mod, a.Operand, b.Operand)
	}
	quotient, negative := g.floorDivide(a, b)
	if op.Operator == syntax.PERCENT {
		return g.ALU(asm.Sub, a.Operand, g.ALU(asm.Mul, quotient, b.Operand))
	}
	if op.MayWrap { // it has if it is not zero and its sign is wrong
		g.countOverflow(quotient, func() ir.Operand {
			return g.ALU(asm.And, g.sign(g.ALU(asm.Xor, quotient, negative), true), quotient)
		})
	}
	return quotient
}

func (g *generator) divideByPowerOfTwo(op syntax.Token, x word, power int) ir.Operand {
	alu, n, source := asm.RSh, int64(power), ir.Source{Operand: x.Operand, Extra: power, Most: ir.AllBits}
	if op == syntax.PERCENT {
		alu, n, source = asm.And, 1<<power-1, ir.Source{Operand: x.Operand, Most: power}
	} else if x.signed {
		alu = asm.ArSh
	}
	return g.Derive(func() ir.Operand { return g.op(alu, x.Operand, n) }, source)
}

// floorDivide floors as Starlark does, with unsigned division alone, which is all
// that older kernels have, and without branches, which the verifier pays for.
// negative is all ones if the signs differ.
func (g *generator) floorDivide(x, y word) (quotient, negative ir.Operand) {
	xSign, ySign := g.highWord(x), g.highWord(y)
	negative = g.ALU(asm.Xor, xSign, ySign)
	dividend, divisor := g.negateBy(x.Operand, xSign), g.negateBy(y.Operand, ySign)
	// With signs that differ, the quotient is ~((dividend - 1) / divisor), unless the dividend is zero.
	below := g.ALU(asm.And, negative, g.sign(g.ALU(asm.Or, dividend, g.ALU(asm.Sub, ir.Imm(0), dividend)), true))
	if !y.signed {
		below = negative
	}
	return g.ALU(asm.Xor, g.ALU(asm.Div, g.ALU(asm.Add, dividend, below), divisor), below), negative
}

// sign is all ones for a negative value, and otherwise zero.
func (g *generator) sign(n ir.Operand, isSigned bool) ir.Operand {
	if !isSigned {
		return ir.Imm(0)
	}
	return g.op(asm.ArSh, n, 63)
}

// negateBy negates n if mask is all ones.
func (g *generator) negateBy(n, mask ir.Operand) ir.Operand {
	return g.ALU(asm.Sub, g.ALU(asm.Xor, n, mask), mask)
}
