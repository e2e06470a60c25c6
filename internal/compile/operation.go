package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/source"
)

// A step is one operation of the typed code, with its place in the source.
type step struct {
	at *source.Location
	op operation
}

// An operation is a struct whose name ends in Op. Its exported fields are its
// operands, and are what a listing shows; a field named Into is its result.
// This file has the general ones. The rest lie beside the code that emits them.
type operation interface{ generate(*generator) }

// A computation is an operation that gives a word. A scalar, a place and the
// context are computations too, which give themselves.
type computation interface{ evaluate(*generator) ir.Operand }

// defineOp gives a scalar its one value.
type defineOp struct {
	Into *scalar
	From computation
}

func (op *defineOp) generate(g *generator) { op.Into.operand = op.From.evaluate(g) }

// numberOp is a scalar as a plain number, whatever type the verifier knows it by.
type numberOp struct{ X *scalar }

func (op *numberOp) evaluate(g *generator) ir.Operand { return g.number(op.X) }

// labelOp starts a join block.
type labelOp struct{ Label *ir.Label }

func (op *labelOp) generate(g *generator) { g.Place(op.Label) }

// jumpOp follows an edge: it runs the moves of the target's phis, and jumps.
type jumpOp struct{ To *edge }

func (op *jumpOp) generate(g *generator) { g.follow(op.To) }

func (g *generator) follow(e *edge) {
	g.run(e.moves)
	g.Jump(&e.to.label)
}

// branchOp follows an edge if a test holds.
type branchOp struct {
	If test
	To *edge
}

func (op *branchOp) generate(g *generator) {
	var taken, passed ir.Label
	at := g.At
	op.If.branch(g, &taken)
	g.Jump(&passed)
	g.Place(&taken)
	g.follow(op.To)
	g.At = at
	g.Place(&passed)
}

// A test is a condition that can be branched on.
type test interface {
	// branch jumps to the label if the condition holds.
	branch(*generator, *ir.Label)
}

// registerTest compares the bits of a scalar with a constant, whatever its type.
type registerTest struct {
	x    *scalar
	cond asm.JumpOp
	n    int64
}

func is(x *scalar, cond asm.JumpOp, n int64) registerTest { return registerTest{x, cond, n} }

func (r registerTest) branch(g *generator, label *ir.Label) {
	g.Branch(r.x.operand, r.cond, ir.Imm(r.n), label)
}

// faultOp counts a fault.
type faultOp struct{ Reason string }

func (op *faultOp) generate(g *generator) { g.increment(g.counter(op.Reason)) }

// expectOp counts a fault unless a test holds.
type expectOp struct {
	That   registerTest
	Reason string
}

func (op *expectOp) generate(g *generator) {
	g.expect(op.That.x.operand, op.That.cond, ir.Imm(op.That.n), op.Reason)
}

// abortOp counts a fault and ends the run.
type abortOp struct{ Reason string }

func (op *abortOp) generate(g *generator) {
	g.require(ir.Imm(0), asm.JNE, ir.Imm(0), op.Reason)
}

// returnOp ends the run with a result.
type returnOp struct{ X *scalar }

func (op *returnOp) generate(g *generator) {
	g.Return(g.number(op.X))
}
