package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var rangeBuiltins = []builtin{
	{signature: "range(*args)", pure: true, code: builtinRange},
}

// span is a range whose bounds are known only at run time.
type span struct {
	start, count *scalar
	step         int64
	item         scalarType
}

func (s *span) describe() string { return "a range with run-time bounds" }

func builtinRange(t *typer, in invocation) value {
	args := in.written
	if len(args.positional) == 1 {
		args.positional = []value{literal(0), args.positional[0]}
	}
	got := unpack(t, "range", args, "start", "stop", "step?")
	start, stop, step := t.ints.integer(got[0], "the start of a range"), t.ints.integer(got[1], "the end of a range"), literal(1)
	if got[2] != nil {
		step = t.ints.integer(got[2], "the step of a range")
	}
	if !step.literal || step.operand.Imm == 0 || step.huge() {
		t.refuse("the step of a range must be a constant other than 0; multiply the loop's variable instead")
	}
	result := &span{start: start, step: step.operand.Imm, item: start.union(stop.scalarType)}
	low, high, stride := start, stop, result.step
	if stride < 0 {
		low, high, stride = stop, start, -stride
	} else if !start.signed {
		result.item = unsigned(max(start.bits, stop.bits))
	}
	result.count = t.compute(unsigned64, &rangeCountOp{Low: low, High: high, Stride: stride})
	return result
}

// rangeCountOp is how many items a range has.
type rangeCountOp struct {
	Low, High *scalar
	Stride    int64
}

func (op *rangeCountOp) evaluate(g *generator) ir.Operand {
	if op.Low.signed && op.High.huge() {
		g.expect(g.number(op.High), asm.JSGE, ir.Imm(0), "a range overflowed 64 bits, as one bound was signed and the other 2^63 or more; cast() both to one type")
	}
	last := g.op(asm.Sub, g.ALU(asm.Sub, g.number(op.High), g.number(op.Low)), 1)
	return g.pickBy(compareInts(syntax.LT, op.Low, op.High), g.op(asm.Add, g.op(asm.Div, last, op.Stride), 1), ir.Imm(0))
}

// rangeItemOp is the item of a range at an index.
type rangeItemOp struct {
	Start, Index *scalar
	Step         int64
}

func (op *rangeItemOp) evaluate(g *generator) ir.Operand {
	return g.ALU(asm.Add, g.op(asm.Mul, op.Index.operand, op.Step), g.number(op.Start))
}
