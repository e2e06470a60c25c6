package compile

import (
	"math"
	"math/big"
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// Each test for overflow branches once, and on a word of its own where it can,
// since a branch on an operand splits the verifier's paths by its range.

const overflowed = "a result overflowed 64 bits and wrapped; if that is meant, mask it with & or cast() it"

// interval is the least and the greatest value of an int.
type interval struct{ low, high *big.Int }

func (s scalarType) interval() interval {
	low, end := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(s.signedBits()-1))
	if s.signed {
		low.Neg(end)
	}
	return interval{low, end.Sub(end, big.NewInt(1))}
}

func (s *scalar) interval() interval {
	if !s.literal {
		return s.scalarType.interval()
	}
	n := big.NewInt(s.operand.Imm)
	if !s.signed {
		n.SetUint64(uint64(s.operand.Imm))
	}
	return interval{n, n}
}

// mayOverflow reports whether a sum, difference or product may lie outside typ.
func mayOverflow(typ scalarType, op asm.ALUOp, x, y *scalar) bool {
	apply := (*big.Int).Mul
	switch op {
	case asm.Add:
		apply = (*big.Int).Add
	case asm.Sub:
		apply = (*big.Int).Sub
	}
	room, left, right := typ.interval(), x.interval(), y.interval()
	for _, a := range []*big.Int{left.low, left.high} {
		for _, b := range []*big.Int{right.low, right.high} {
			if n := apply(new(big.Int), a, b); n.Cmp(room.low) < 0 || n.Cmp(room.high) > 0 {
				return true
			}
		}
	}
	return false
}

// word is a register and the type that says how to read it.
type word struct {
	ir.Operand
	scalarType
}

func (g *generator) wordOf(s *scalar) word { return word{g.number(s), s.scalarType} }

// countOverflow counts a fault where excess is not zero, unless all that uses
// the result masks or casts it.
func (g *generator) countOverflow(result ir.Operand, excess func() ir.Operand) {
	g.IfExact(result, func() { g.expect(excess(), asm.JEq, ir.Imm(0), overflowed) })
}

// factorsOf is the ints that a constant can multiply within typ.
func factorsOf(typ scalarType, constant *scalar) interval {
	room, n := typ.interval(), constant.interval().low
	low, high := room.low.Quo(room.low, n), room.high.Quo(room.high, n)
	if n.Sign() < 0 {
		return interval{high, low}
	}
	return interval{low, high}
}

// expectWithin counts an overflow unless x lies in an interval that holds zero.
func (g *generator) expectWithin(x word, allowed interval) {
	own := x.interval()
	low := slices.MaxFunc([]*big.Int{own.low, allowed.low}, (*big.Int).Cmp).Int64()
	high := slices.MinFunc([]*big.Int{own.high, allowed.high}, (*big.Int).Cmp).Uint64()
	g.expect(g.op(asm.Sub, x.Operand, low), asm.JLE, ir.Imm(int64(high)-low), overflowed)
}

// excess is zero if result is the whole of x op y.
func (g *generator) excess(op asm.ALUOp, x, y, result word) ir.Operand {
	switch op {
	case asm.Add, asm.Sub:
		return g.op(asm.RSh, g.sumExcess(op, x, y, result), 63)
	case asm.Mul:
		return g.ALU(asm.Xor, g.highProduct(x, y), g.highWord(result))
	}
	return g.ALU(asm.Xor, g.ALU(op, g.highWord(x), g.highWord(y)), g.highWord(result))
}

// highWord is bits 64 to 127 of a value.
func (g *generator) highWord(w word) ir.Operand { return g.sign(w.Operand, w.signed) }

// sumExcess is negative if a sum or a difference overflowed. It is the test for
// signed ints, turned over by each value whose top bit is not a sign.
func (g *generator) sumExcess(op asm.ALUOp, x, y, result word) ir.Operand {
	other := result
	if op == asm.Sub {
		other = x
	}
	excess := g.ALU(asm.And, g.ALU(asm.Xor, x.Operand, result.Operand), g.ALU(asm.Xor, y.Operand, other.Operand))
	for _, w := range []word{x, y, result} {
		if w.huge() {
			excess = g.ALU(asm.Xor, excess, w.Operand)
		}
	}
	return excess
}

// highProduct is bits 64 to 127 of x * y, by long multiplication of their halves.
func (g *generator) highProduct(x, y word) ir.Operand {
	halves := func(w word) (high, low ir.Operand) {
		if !w.signed && w.bits <= 32 {
			return ir.Imm(0), w.Operand
		}
		return g.op(asm.RSh, w.Operand, 32), g.op(asm.And, w.Operand, math.MaxUint32)
	}
	plusProduct := func(sum, a, b ir.Operand) ir.Operand { return g.ALU(asm.Add, g.ALU(asm.Mul, a, b), sum) }
	xHigh, xLow := halves(x)
	yHigh, yLow := halves(y)
	first := plusProduct(g.op(asm.RSh, g.ALU(asm.Mul, xLow, yLow), 32), xHigh, yLow)
	second := plusProduct(g.op(asm.And, first, math.MaxUint32), xLow, yHigh)
	high := plusProduct(g.ALU(asm.Add, g.op(asm.RSh, first, 32), g.op(asm.RSh, second, 32)), xHigh, yHigh)
	// That took a negative factor for 2^64 more than it is.
	high = g.ALU(asm.Sub, high, g.ALU(asm.And, g.highWord(x), y.Operand))
	return g.ALU(asm.Sub, high, g.ALU(asm.And, g.highWord(y), x.Operand))
}

const wrapped = "a total went beyond its 64 bits and wrapped; maps.stats() keeps a sum of any size"

// addWord adds to a total, and counts a fault if that wraps.
func (g *generator) addWord(address ir.Operand, amount *scalar, signedTotal bool) {
	n := g.number(amount)
	before := g.Atomic(asm.Add, address, 8, n)
	carries := func() { g.expect(g.ALU(asm.Add, before, n), asm.JGE, before, wrapped) }
	switch {
	case !signedTotal && amount.signed:
		g.either(n, asm.JSGE, ir.Imm(0), carries, func() {
			g.expect(before, asm.JGE, g.ALU(asm.Sub, ir.Imm(0), n), "an unsigned value went below zero and wrapped; declare it as btf.s64")
		})
	case !signedTotal:
		carries()
	case amount.signed:
		g.expect(g.signedOverflow(before, n), asm.JSGE, ir.Imm(0), wrapped)
	default:
		g.expect(g.ALU(asm.Add, before, n), asm.JSGE, before, wrapped)
	}
}

// signedOverflow is negative if x+y is beyond 64 signed bits.
func (g *generator) signedOverflow(x, y ir.Operand) ir.Operand {
	sum := g.ALU(asm.Add, x, y)
	return g.ALU(asm.And, g.ALU(asm.Xor, x, sum), g.ALU(asm.Xor, y, sum))
}
