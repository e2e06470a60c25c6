package compile

import (
	"math/bits"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

func (t *typer) unary(op syntax.Token, v value) value {
	if c, ok := v.(*constant); ok {
		return t.constantResult(starlark.Unary(op, c.Value))
	}
	x := t.integer(v, "the operand of "+op.String())
	switch op {
	case syntax.MINUS:
		x = t.arithmetic(syntax.MINUS, literal(0), x)
		x.inverted = true
	case syntax.TILDE:
		x = t.arithmetic(syntax.CIRCUMFLEX, x, literal(-1))
		x.inverted = true
	}
	return x
}

func (t *typer) binary(op syntax.Token, x, y value) value {
	if allConstant(x, y) {
		return t.constantResult(starlark.Binary(op, x.(*constant).Value, y.(*constant).Value))
	}
	if isText(x) && (op == syntax.PERCENT || op == syntax.PLUS && isText(y)) {
		return t.later(arguments{positional: []value{x, y}}, func(_ *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return starlark.Binary(op, args[0], args[1])
		})
	}
	if left, ok := t.asTuple(x); ok && left.names == nil && op == syntax.PLUS {
		if right, ok := t.asTuple(y); ok && right.names == nil {
			return &tuple{items: slices.Concat(left.items, right.items)}
		}
	}
	if op == syntax.SLASH {
		t.refuse("/ gives a float, and a probe has no floats; use //")
	}
	what := "an operand of " + op.String()
	return t.arithmetic(op, t.integer(x, what), t.integer(y, what))
}

func (t *typer) alu(typ scalarType, op asm.ALUOp, x, y *scalar) *scalar {
	return t.compute(typ, func(g *generator) ir.Operand { return g.ALU(op, g.number(x), g.number(y)) })
}

// arithmetic types a result as signed whenever it may be negative, so that a
// difference of two unsigned values means what it does in Starlark.
func (t *typer) arithmetic(op syntax.Token, x, y *scalar) *scalar {
	both := x.union(y.scalarType)
	switch op {
	case syntax.PLUS:
		both.bits = min(both.bits+1, 64)
		return t.sum(both, asm.Add, x, y)
	case syntax.MINUS:
		return t.sum(signed(max(x.signedBits(), y.signedBits())+1), asm.Sub, x, y)
	case syntax.STAR:
		typ := unsigned(x.bits + y.bits)
		if both.signed {
			typ = signed(x.signedBits() + y.signedBits())
		}
		if x.literal {
			x, y = y, x
		}
		return t.wrapping(typ, asm.Mul, x, y, mayOverflow(typ, asm.Mul, x, y))
	case syntax.AMP:
		return t.mask(x, y)
	case syntax.PIPE:
		return t.wrapping(both, asm.Or, x, y, both.signed && (x.huge() || y.huge()))
	case syntax.CIRCUMFLEX:
		return t.wrapping(both, asm.Xor, x, y, both.signed && (x.huge() || y.huge()))
	case syntax.LTLT, syntax.GTGT:
		return t.shift(op, x, y)
	}
	return t.divide(op, x, y)
}

// wrapping is an operation whose low bits are right even if it or its operands overflow.
func (t *typer) wrapping(typ scalarType, op asm.ALUOp, x, y *scalar, mayWrap bool) *scalar {
	return t.compute(typ, func(g *generator) ir.Operand {
		a, b := g.wordOf(x), g.wordOf(y)
		result := g.Derive(func() ir.Operand { return g.ALU(op, a.Operand, b.Operand) },
			ir.Source{Operand: a.Operand, Most: ir.AllBits}, ir.Source{Operand: b.Operand, Most: ir.AllBits})
		switch {
		case !mayWrap:
		case op == asm.Mul && y.literal:
			g.IfExact(result, func() { g.expectWithin(a, factorsOf(typ, y)) })
		default:
			g.countOverflow(result, func() ir.Operand { return g.excess(op, a, b, word{result, typ}) })
		}
		return result
	})
}

// sum keeps a pointer plus or minus some bytes unsigned.
func (t *typer) sum(typ scalarType, op asm.ALUOp, x, y *scalar) *scalar {
	offsets := func(base, bytes *scalar) bool {
		return base.pointee != nil && bytes.pointee == nil || base.address && !bytes.huge()
	}
	address := offsets(x, y) || op == asm.Add && offsets(y, x)
	if address {
		typ = unsigned64
	}
	result := t.wrapping(typ, op, x, y, mayOverflow(typ, op, x, y))
	result.address = address
	return result
}

func (t *typer) mask(x, y *scalar) *scalar {
	typ := x.union(y.scalarType)
	for _, mask := range []*scalar{x, y} {
		if !mask.signed && (typ.signed || mask.bits < typ.bits) {
			typ = unsigned(mask.bits)
		}
	}
	return t.compute(typ, func(g *generator) ir.Operand {
		a, b := g.number(x), g.number(y)
		return g.Derive(func() ir.Operand { return g.ALU(asm.And, a, b) },
			ir.Source{Operand: a, Most: bitsKept(x, y)}, ir.Source{Operand: b, Most: bitsKept(y, x)})
	})
}

// bitsKept is how many low bits of x a mask is meant to let through.
func bitsKept(x, mask *scalar) int {
	switch {
	case mask.inverted || mask.literal && mask.signed:
		return ir.AllBits
	case mask.literal || !mask.signed && mask.bits < x.bits:
		return mask.bits
	}
	return 64
}

func (t *typer) shift(op syntax.Token, x, count *scalar) *scalar {
	if count.literal && count.signed {
		t.refuse("negative shift count")
	}
	nearest, farthest := 0, 1<<min(count.signedBits()-1, 7)-1
	if count.literal {
		nearest = int(min(uint64(count.operand.Imm), ir.AllBits))
		farthest = nearest
	}
	typ, down := scalarType{signed: x.signed, bits: x.bits}, asm.RSh
	if x.signed {
		down = asm.ArSh
	}
	alu, extra := down, farthest
	switch {
	case op == syntax.LTLT && count.literal:
		typ.bits, alu, extra = min(x.bits+nearest, 64), asm.LSh, 0
	case op == syntax.LTLT:
		typ.bits, alu, extra = 64, asm.LSh, 0
	case x.signed:
		typ.bits = max(x.bits-nearest, 1)
	default:
		typ.bits = max(x.bits-nearest, 0)
	}
	return t.compute(typ, func(g *generator) ir.Operand {
		a, n := g.number(x), g.wordOf(count)
		if count.signed {
			g.require(n.Operand, asm.JSGE, ir.Imm(0), "a shift count was negative")
		}
		result := g.Derive(func() ir.Operand { return g.shift(alu, a, n) },
			ir.Source{Operand: a, Extra: extra, Most: ir.AllBits}, whole(n.Operand))
		if alu == asm.LSh && x.bits+farthest > 64 {
			g.countOverflow(result, func() ir.Operand { return g.ALU(asm.Xor, g.ALU(down, result, n.Operand), a) })
		}
		return result
	})
}

// whole is a source of which every bit matters to every bit of the result.
func whole(x ir.Operand) ir.Source { return ir.Source{Operand: x, Extra: ir.AllBits, Most: ir.AllBits} }

func (g *generator) shift(op asm.ALUOp, x ir.Operand, count word) ir.Operand {
	n := count.Operand
	if count.bits <= 6 {
		return g.ALU(op, x, n)
	}
	// BPF shifts modulo 64. tooFar is all ones for a count above 63.
	tooFar := g.op(asm.ArSh, g.ALU(asm.Sub, ir.Imm(0), g.op(asm.RSh, n, 6)), 63)
	if op == asm.ArSh {
		return g.ALU(op, x, g.op(asm.And, g.ALU(asm.Or, n, tooFar), 63))
	}
	return g.ALU(asm.And, g.ALU(op, x, g.op(asm.And, n, 63)), g.op(asm.Xor, tooFar, -1))
}

func (t *typer) divide(op syntax.Token, x, y *scalar) *scalar {
	if y.literal && y.operand.Imm == 0 {
		t.refuse("division by zero")
	}
	typ := scalarType{signed: y.signed, bits: y.bits}
	if op == syntax.SLASHSLASH {
		if typ = unsigned(x.bits); x.signed || y.signed {
			typ = signed(x.signedBits() + 1)
		}
	}
	if y.literal && !y.signed && bits.OnesCount64(uint64(y.operand.Imm)) == 1 {
		return t.compute(typ, func(g *generator) ir.Operand { return g.divideByPowerOfTwo(op, g.wordOf(x), y.bits-1) })
	}
	// Only a divisor of 1 or -1 leaves a quotient as large as the dividend.
	mayWrap := y.signed && x.signedBits() >= 64 && (!y.literal || y.operand.Imm == -1)
	return t.compute(typ, func(g *generator) ir.Operand {
		a, b := g.wordOf(x), g.wordOf(y)
		g.require(b.Operand, asm.JNE, ir.Imm(0), "a division by zero")
		if op == syntax.PERCENT && !x.signed && !y.signed {
			return g.ALU(asm.Mod, a.Operand, b.Operand)
		}
		quotient, negative := g.floorDivide(a, b)
		if op == syntax.PERCENT {
			return g.ALU(asm.Sub, a.Operand, g.ALU(asm.Mul, quotient, b.Operand))
		}
		if mayWrap { // it has if it is not zero and its sign is wrong
			g.countOverflow(quotient, func() ir.Operand {
				return g.ALU(asm.And, g.sign(g.ALU(asm.Xor, quotient, negative), true), quotient)
			})
		}
		return quotient
	})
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

// log2 is the position of the highest set bit, or 0 for zero, without branches.
func (g *generator) log2(n ir.Operand) ir.Operand {
	result := ir.Imm(0)
	for level := int64(5); level >= 0; level-- {
		high := g.op(asm.RSh, n, 1<<level)
		shift := g.op(asm.LSh, g.op(asm.RSh, g.ALU(asm.Sub, ir.Imm(0), high), 63), level)
		n, result = g.ALU(asm.RSh, n, shift), g.ALU(asm.Or, result, shift)
	}
	return result
}

func builtinAbs(t *typer, args arguments) value {
	x := t.integer(t.unpack("abs", args, "x")[0], "the argument of abs")
	return t.compute(unsigned(x.bits), func(g *generator) ir.Operand {
		n := g.number(x)
		return g.negateBy(n, g.sign(n, x.signed))
	})
}

func builtinMin(t *typer, args arguments) value { return t.extreme("min", syntax.LT, args) }
func builtinMax(t *typer, args arguments) value { return t.extreme("max", syntax.GT, args) }

func (t *typer) extreme(name string, op syntax.Token, args arguments) value {
	items := args.positional
	if len(items) == 1 {
		items = t.elements(items[0])
	}
	if len(items) == 0 || args.names != nil {
		t.refuse("in a probe, %s takes some ints and no keywords", name)
	}
	best := t.integer(items[0], "an argument of "+name)
	for _, item := range items[1:] {
		x, y := best, t.integer(item, "an argument of "+name)
		typ := x.union(y.scalarType)
		if op == syntax.LT && !typ.signed {
			typ = unsigned(min(x.bits, y.bits))
		} else if op == syntax.GT && x.signed != y.signed {
			typ = unsigned(max(x.signedBits(), y.signedBits()) - 1)
		}
		best = t.compute(typ, func(g *generator) ir.Operand {
			return g.pickBy(compareInts(op, x, y), g.number(x), g.number(y))
		})
	}
	return best
}
