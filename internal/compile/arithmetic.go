package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// ints types integer arithmetic. A result's type is wide enough for every value
// that it can have, up to 64 bits; beyond those, an overflow is counted.
type ints struct{ *builder }

// asScalar returns v if it is an int, a bool or a pointer, constant or not.
func (in *ints) asScalar(v value) (*scalar, bool) {
	if b, ok := constantOf[starlark.Bool](v); ok {
		s := literal(0)
		if b {
			s = literal(1)
		}
		s.scalarType = boolType
		return s, true
	}
	if n, ok := constantOf[starlark.Int](v); ok {
		if small, ok := n.Int64(); ok {
			return literal(small), true
		}
		big, ok := n.Uint64()
		if !ok {
			in.refuse("%s does not fit in 64 bits, which is all that a probe has; mask it with (1 << 64) - 1", n)
		}
		return &scalar{scalarType: unsigned64, operand: ir.Imm(int64(big)), literal: true}, true
	}
	s, ok := v.(*scalar)
	return s, ok
}

// integer returns v as an int or a pointer; what says what it is needed for.
func (in *ints) integer(v value, what string) *scalar {
	s, ok := in.asScalar(v)
	_, isFloat := constantOf[starlark.Float](v)
	switch {
	case isFloat:
		in.refuse("%s must be an int: a probe has no floats; write 1000000 for 1e6, or use int()", what)
	case !ok:
		in.refuse("%s must be an int, not %s", what, v.describe())
	case s.boolean:
		in.refuse("%s must be an int, not a bool; convert it with int()", what)
	}
	return s
}

// size returns a constant from 1 to limit.
func (in *ints) size(v value, what string, limit int) int {
	s := in.integer(v, what)
	if !s.literal || s.operand.Imm < 1 || s.operand.Imm > int64(limit) {
		in.refuse("%s must be a constant from 1 to %d", what, limit)
	}
	return int(s.operand.Imm)
}

func (in *ints) alu(typ scalarType, op asm.ALUOp, x, y *scalar) *scalar {
	return in.compute(typ, &aluOp{ALU: op, X: x, Y: y})
}

// aluOp is one BPF operation, with no test for overflow.
type aluOp struct {
	ALU  asm.ALUOp
	X, Y *scalar
}

func (op *aluOp) evaluate(g *generator) ir.Operand {
	return g.ALU(op.ALU, g.number(op.X), g.number(op.Y))
}

// arithmetic types a result as signed whenever it may be negative, so that a
// difference of two unsigned values means what it does in Starlark.
func (in *ints) arithmetic(op syntax.Token, x, y *scalar) *scalar {
	both := x.union(y.scalarType)
	switch op {
	case syntax.PLUS:
		both.bits = min(both.bits+1, 64)
		return in.sum(both, asm.Add, x, y)
	case syntax.MINUS:
		return in.sum(signed(max(x.signedBits(), y.signedBits())+1), asm.Sub, x, y)
	case syntax.STAR:
		typ := unsigned(x.bits + y.bits)
		if both.signed {
			typ = signed(x.signedBits() + y.signedBits())
		}
		if x.literal {
			x, y = y, x
		}
		return in.wrapping(typ, asm.Mul, x, y, mayOverflow(typ, asm.Mul, x, y))
	case syntax.AMP:
		return in.mask(x, y)
	case syntax.PIPE:
		return in.wrapping(both, asm.Or, x, y, both.signed && (x.huge() || y.huge()))
	case syntax.CIRCUMFLEX:
		return in.wrapping(both, asm.Xor, x, y, both.signed && (x.huge() || y.huge()))
	case syntax.LTLT, syntax.GTGT:
		return in.shift(op, x, y)
	}
	return in.divide(op, x, y)
}

// wrapping is an operation whose low bits are right even if it or its operands overflow.
func (in *ints) wrapping(typ scalarType, op asm.ALUOp, x, y *scalar, mayWrap bool) *scalar {
	return in.compute(typ, &arithmeticOp{ALU: op, X: x, Y: y, MayWrap: mayWrap, typ: typ})
}

// arithmeticOp is +, -, *, | or ^. If it may wrap, it counts an overflow of its type.
type arithmeticOp struct {
	ALU     asm.ALUOp
	X, Y    *scalar
	MayWrap bool
	typ     scalarType
}

func (op *arithmeticOp) evaluate(g *generator) ir.Operand {
	a, b := g.wordOf(op.X), g.wordOf(op.Y)
	result := g.Derive(func() ir.Operand { return g.ALU(op.ALU, a.Operand, b.Operand) },
		ir.Source{Operand: a.Operand, Most: ir.AllBits}, ir.Source{Operand: b.Operand, Most: ir.AllBits})
	switch {
	case !op.MayWrap:
	case op.ALU == asm.Mul && op.Y.literal:
		g.IfExact(result, func() { g.expectWithin(a, factorsOf(op.typ, op.Y)) })
	default:
		g.countOverflow(result, func() ir.Operand { return g.excess(op.ALU, a, b, word{result, op.typ}) })
	}
	return result
}

// sum keeps a pointer plus or minus some bytes unsigned.
func (in *ints) sum(typ scalarType, op asm.ALUOp, x, y *scalar) *scalar {
	offsets := func(base, bytes *scalar) bool {
		return base.pointee != nil && bytes.pointee == nil || base.address && !bytes.huge()
	}
	address := offsets(x, y) || op == asm.Add && offsets(y, x)
	if address {
		typ = unsigned64
	}
	result := in.wrapping(typ, op, x, y, mayOverflow(typ, op, x, y))
	result.address = address
	return result
}

func (in *ints) mask(x, y *scalar) *scalar {
	typ := x.union(y.scalarType)
	for _, mask := range []*scalar{x, y} {
		if !mask.signed && (typ.signed || mask.bits < typ.bits) {
			typ = unsigned(mask.bits)
		}
	}
	return in.compute(typ, &maskOp{X: x, Y: y})
}

// maskOp is &, which excuses an overflow in the bits that it clears.
type maskOp struct{ X, Y *scalar }

func (op *maskOp) evaluate(g *generator) ir.Operand {
	a, b := g.number(op.X), g.number(op.Y)
	return g.Derive(func() ir.Operand { return g.ALU(asm.And, a, b) },
		ir.Source{Operand: a, Most: bitsKept(op.X, op.Y)}, ir.Source{Operand: b, Most: bitsKept(op.Y, op.X)})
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

func (in *ints) shift(op syntax.Token, x, count *scalar) *scalar {
	if count.literal && count.signed {
		in.refuse("negative shift count")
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
	return in.compute(typ, &shiftOp{ALU: alu, X: x, Count: count, down: down, extraBits: extra, farthest: farthest})
}

// shiftOp shifts by any count, as Starlark does.
type shiftOp struct {
	ALU                 asm.ALUOp
	X, Count            *scalar
	down                asm.ALUOp
	extraBits, farthest int
}

func (op *shiftOp) evaluate(g *generator) ir.Operand {
	a, n := g.number(op.X), g.wordOf(op.Count)
	if op.Count.signed {
		g.require(n.Operand, asm.JSGE, ir.Imm(0), "a shift count was negative")
	}
	result := g.Derive(func() ir.Operand { return g.shift(op.ALU, a, n) },
		ir.Source{Operand: a, Extra: op.extraBits, Most: ir.AllBits}, whole(n.Operand))
	if op.ALU == asm.LSh && op.X.bits+op.farthest > 64 {
		g.countOverflow(result, func() ir.Operand { return g.ALU(asm.Xor, g.ALU(op.down, result, n.Operand), a) })
	}
	return result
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

// narrow makes a value of a type from the bits of a word, starting at shift.
func (in *ints) narrow(typ scalarType, shift int, word computation) *scalar {
	op := &extractOp{From: word, Shift: shift, field: typ}
	if typ.boolean {
		typ = boolType
	}
	return in.compute(typ, op)
}

// extractOp takes a field out of a word. A bool is 1 if any of its bits is set.
type extractOp struct {
	From  computation
	Shift int
	field scalarType
}

func (op *extractOp) evaluate(g *generator) ir.Operand {
	n := g.extract(op.From.evaluate(g), op.Shift, op.field.bits, op.field.signed)
	if op.field.boolean {
		return g.op(asm.RSh, g.ALU(asm.Sub, ir.Imm(0), n), 63)
	}
	return n
}

// position checks an index, which counts from the end if it is negative.
func (in *ints) position(key value, length int) *scalar {
	i, n := in.integer(key, "an index"), int64(length)
	if i.literal || length == 0 {
		at := i.operand.Imm
		if i.signed {
			at += n
		}
		if at < 0 || at >= n {
			in.refuse("the index is out of range: there are %d items", n)
		}
		return literal(at)
	}
	return in.positionBelow(i, literal(n))
}

// positionBelow is position at run time.
func (in *ints) positionBelow(i, length *scalar) *scalar {
	return in.compute(length.scalarType, &boundsCheckOp{Index: i, Length: length})
}

// boundsCheckOp gives an index as counted from the start, or ends the run if it is out of range.
type boundsCheckOp struct{ Index, Length *scalar }

func (op *boundsCheckOp) evaluate(g *generator) ir.Operand {
	at := g.number(op.Index)
	if op.Index.signed {
		at = g.ALU(asm.Add, at, g.ALU(asm.And, g.op(asm.ArSh, at, 63), op.Length.operand))
	}
	g.require(at, asm.JLT, op.Length.operand, "an index was out of range")
	return at
}
