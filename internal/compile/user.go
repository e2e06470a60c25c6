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

// functionAddressOp is the address of the function that a kprobe is on.
type functionAddressOp struct{}

func (*functionAddressOp) evaluate(g *generator) ir.Operand {
	return g.Call(asm.FnGetFuncIp, g.Context())
}

// returnAddressOp is where the function of a uretprobe is returning to.
type returnAddressOp struct{ Size int }

func (op *returnAddressOp) evaluate(g *generator) ir.Operand {
	arch, address := g.target.Arch(), g.NewReg()
	register := func(offset int64) ir.Operand { return g.Load(g.Context().Plus(offset), 8) }
	g.Set(address, register(arch.InstructionPointer()))
	g.Unless(g.isAtReturn(arch), asm.JEq, ir.Imm(0), func() {
		if link, ok := arch.LinkRegister(); ok {
			g.Set(address, register(link))
		} else {
			g.Set(address, g.readUser(register(arch.StackPointer()), op.Size))
		}
	})
	return address
}
