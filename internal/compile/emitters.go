package compile

import (
	"math"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// An emitter is the probe's side of one kind of aggregation. Package aggregate
// has the other side: the layout of its cell, and how the script reads that.
type emitter struct {
	// parameter names the argument of .add().
	parameter string
	// counts allows += and -=, and .add() with no argument for 1.
	counts bool
	// update adds an amount to a cell. The cell is this CPU's, but an interrupt or
	// another task can come between a load and a store, so it must use atomics.
	update func(g *generator, cell foundCell, amount *scalar)
}

var emitters = map[aggregate.Kind]emitter{
	aggregate.Counter: {parameter: "n", counts: true, update: updateCounter},
	aggregate.Stats:   {parameter: "v", update: updateStats},
	aggregate.Hist:    {parameter: "v", update: updateHist},
}

// foundCell is the cell that an update goes to.
type foundCell struct {
	layout  aggregate.Layout
	address ir.Operand
	control assemble.Map
}

// updateCounter is addWord for a total that is unsigned only until some probe,
// perhaps one that is compiled later, may subtract from it.
func updateCounter(g *generator, cell foundCell, amount *scalar) {
	address := cell.address.Plus(aggregate.ValueOffset)
	if amount.signed {
		g.addWord(address, amount, true)
		return
	}
	n := g.number(amount)
	before := g.Atomic(asm.Add, address, 8, n)
	after := g.ALU(asm.Add, before, n)
	topBitMoved := g.ALU(asm.Xor, before, after)
	if amount.huge() { // adding 2^63 or more can wrap and leave the top bit as it was
		topBitMoved = g.ALU(asm.Or, topBitMoved, n)
	}
	g.Unless(topBitMoved, asm.JSGE, ir.Imm(0), func() {
		g.either(g.Load(ir.MapValue(cell.control).Plus(aggregate.SignedOffset), 8), asm.JEq, ir.Imm(0),
			func() { g.expect(after, asm.JGE, before, wrapped) },
			func() { g.expect(after, asm.JSGE, before, wrapped) })
	})
}

func updateStats(g *generator, cell foundCell, amount *scalar) {
	n := g.number(amount)
	g.increment(cell.address.Plus(aggregate.CountOffset))
	g.addToSummary(cell.address, n, amount)
}

func updateHist(g *generator, cell foundCell, amount *scalar) {
	n := g.number(amount)
	bucket := g.Clamp(g.bucket(cell.layout, amount), cell.layout.Buckets()-1)
	g.increment(g.ALU(asm.Add, cell.address, g.op(asm.LSh, bucket, 3)).Plus(aggregate.BucketsOffset))
	g.addToSummary(cell.address, n, amount)
}

// addToSummary updates the sum, minimum and maximum that statistics and histograms share.
func (g *generator) addToSummary(cell, n ir.Operand, v *scalar) {
	before := g.Atomic(asm.Add, cell.Plus(aggregate.SumOffset), 8, n)
	g.Unless(g.signedOverflow(before, n), asm.JSGE, ir.Imm(0), func() {
		g.Atomic(asm.Add, cell.Plus(aggregate.WrapsOffset), 8, g.op(asm.Or, g.sign(n, true), 1))
	})

	ordinary := func() {
		g.AtomicMax(cell.Plus(aggregate.MinOffset), g.op(asm.Xor, n, math.MaxInt64))
		g.AtomicMax(cell.Plus(aggregate.MaxOffset), g.op(asm.Xor, n, math.MinInt64))
	}
	if !v.huge() {
		ordinary()
		return
	}
	g.either(n, asm.JSGE, ir.Imm(0), ordinary, func() {
		g.increment(cell.Plus(aggregate.WrapsOffset)) // the signed sum took it as n - 2^64
		g.AtomicMax(cell.Plus(aggregate.HugeMinOffset), g.op(asm.Xor, n, -1))
		g.AtomicMax(cell.Plus(aggregate.HugeMaxOffset), n)
	})
}

// bucket is aggregate.Layout.Index in BPF.
func (g *generator) bucket(layout aggregate.Layout, v *scalar) ir.Operand {
	n := g.number(v)
	if layout.Linear() {
		step := g.op(asm.Add, g.op(asm.Div, g.op(asm.Sub, n, layout.Low), layout.Step), 1)
		index := g.pickBy(compareInts(syntax.LT, v, literal(layout.High)), step, ir.Imm(int64(layout.Buckets()-1)))
		return g.pickBy(compareInts(syntax.LT, v, literal(layout.Low)), ir.Imm(0), index)
	}
	sign, precision := g.sign(n, v.signed), int64(layout.Precision)
	magnitude := g.ALU(asm.Xor, n, sign)
	dropped := g.log2(g.op(asm.RSh, magnitude, precision))
	index := g.ALU(asm.Add, g.op(asm.LSh, dropped, precision), g.ALU(asm.RSh, magnitude, dropped))
	return g.ALU(asm.Add, index, g.op(asm.And, sign, int64(layout.NegativeBase())))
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
