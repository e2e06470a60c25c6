package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// fromRegisters puts together a struct that was passed in registers.
func fromRegisters(t *typer, arg hook.Argument) *object {
	o := t.memory.zeroObject(arg.Type)
	t.emit(&gatherOp{To: o.base.operand, Parts: arg.Place.Parts})
	return o
}

// gatherOp copies the parts of a value from the registers in the context.
type gatherOp struct {
	To    ir.Operand
	Parts []hook.Part
}

func (op *gatherOp) generate(g *generator) {
	for _, part := range op.Parts {
		word := g.Load(g.Context().Plus(part.Register), 8)
		pieces(part.Size, part.At, func(offset int64, width int) {
			g.Store(op.To.Plus(part.At+offset), width, g.op(asm.RSh, word, 8*offset))
		})
	}
}

// atSum is the memory whose address is a sum of registers.
func atSum(t *typer, arg hook.Argument) *object {
	base := t.compute(unsigned64, &registerSumOp{Offset: arg.Place.Offset, Terms: arg.Place.Terms})
	return &object{typ: arg.Type, place: place{base: base}}
}

// registerSumOp is an offset plus multiples of the registers in the context.
type registerSumOp struct {
	Offset int64
	Terms  []hook.Term
}

func (op *registerSumOp) evaluate(g *generator) ir.Operand {
	sum := ir.Imm(op.Offset)
	for _, term := range op.Terms {
		sum = g.ALU(asm.Add, g.op(asm.Mul, g.Load(g.Context().Plus(term.Register), 8), term.Scale), sum)
	}
	return sum
}
