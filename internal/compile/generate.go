package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/source"
)

// generator turns typed code into IR.
type generator struct {
	*ir.Builder
	environment
	exit     *ir.Label
	faults   []Fault
	numbers  map[Fault]int
	counters *faultCounters

	frameRoles, nameFormat assemble.Map // made for the first kernel stack that needs them
}

// faultCounters gets its map once the faults are known.
type faultCounters struct{ assemble.Map }

func (c *faultCounters) String() string { return assemble.MapName(c.Map) }

func newGenerator(env environment, start source.Location) *generator {
	return &generator{
		Builder: ir.NewBuilder(start), environment: env, exit: new(ir.Label),
		numbers: map[Fault]int{}, counters: new(faultCounters),
	}
}

// program writes the IR of a whole probe.
func (g *generator) program(code []step) {
	start := g.At
	g.run(code)
	g.At = start
	g.Place(g.exit)
	g.Return(ir.Imm(int64(g.target.Kind().NeutralResult())))
}

// finish has package ir turn the program into instructions.
func (g *generator) finish(name string) *Probe {
	main := g.lower(name)
	g.counters.Map = g.kernel.Counters(len(g.faults))
	return &Probe{Main: main, Faults: g.faults}
}

func (g *generator) lower(name string) *assemble.Func {
	start := g.At
	main, err := g.Finish(assemble.Identifier(name), ir.Scratch{
		Result: g.target.Kind().NeutralResult(),
		Map:    func(size int) assemble.Map { return g.kernel.Scratch(size, ir.ScratchSlots) },
		Busy:   g.counter("the probe did not run: too many of its runs were interrupted on one CPU"),
	})
	g.At = start
	g.check(err)
	return main
}

// check refuses the probe at the present step if err is not nil.
func (g *generator) check(err error) {
	if err != nil {
		panic(refusal{&source.Error{At: *g.At, Err: err}})
	}
}

func (g *generator) run(steps []step) {
	for _, s := range steps {
		g.At = s.at
		s.op.generate(g)
	}
}

// counter is the address of the count of a fault at the present position.
func (g *generator) counter(reason string) ir.Operand {
	fault := Fault{*g.At, reason}
	n, ok := g.numbers[fault]
	if !ok {
		n = len(g.faults)
		g.numbers[fault], g.faults = n, append(g.faults, fault)
	}
	return ir.MapValue(g.counters).Plus(8 * int64(n))
}

func (g *generator) increment(address ir.Operand) { g.Atomic(asm.Add, address, 8, ir.Imm(1)) }

// expect counts a fault unless the condition holds.
func (g *generator) expect(x ir.Operand, cond asm.JumpOp, y ir.Operand, reason string) {
	g.Unless(x, cond, y, func() { g.increment(g.counter(reason)) })
}

// require counts a fault and ends this run of the probe unless the condition holds.
func (g *generator) require(x ir.Operand, cond asm.JumpOp, y ir.Operand, reason string) {
	g.Unless(x, cond, y, func() {
		g.increment(g.counter(reason + ", which ended that run of the probe"))
		g.Jump(g.exit)
	})
}

// either runs one of two pieces of code.
func (g *generator) either(x ir.Operand, cond asm.JumpOp, y ir.Operand, yes, no func()) {
	done := new(ir.Label)
	g.Unless(x, cond, y, func() {
		no()
		g.Jump(done)
	})
	yes()
	g.Place(done)
}

// pick gives yes if the condition holds, and otherwise no.
func (g *generator) pick(x ir.Operand, cond asm.JumpOp, y, yes, no ir.Operand) ir.Operand {
	result := g.NewReg()
	g.either(x, cond, y, func() { g.Set(result, yes) }, func() { g.Set(result, no) })
	return result
}

// number is a scalar as an operand of arithmetic.
func (g *generator) number(s *scalar) ir.Operand {
	if s.trusted {
		return g.Opaque(s.operand)
	}
	return s.operand
}

// op is ALU with a constant on the right.
func (g *generator) op(op asm.ALUOp, x ir.Operand, n int64) ir.Operand {
	return g.ALU(op, x, ir.Imm(n))
}

// extract gives a field of a word, extended by its sign or with zeros.
func (g *generator) extract(word ir.Operand, shift, bits int, signed bool) ir.Operand {
	if !signed && bits < 32 {
		return g.op(asm.And, g.op(asm.RSh, word, int64(shift)), 1<<bits-1)
	}
	down := asm.RSh
	if signed {
		down = asm.ArSh
	}
	return g.op(down, g.op(asm.LSh, word, int64(64-shift-bits)), int64(64-bits))
}

// pieces visits size bytes in the widest pieces that the addresses' alignment allows.
func pieces(size int, alignment int64, visit func(offset int64, size int)) {
	for offset := 0; offset < size; {
		width := 8
		for width > size-offset || alignment%int64(width) != 0 {
			width /= 2
		}
		visit(int64(offset), width)
		offset += width
	}
}

func (g *generator) zero(dst ir.Operand, size int) {
	pieces(size, dst.Imm, func(offset int64, size int) { g.Store(dst.Plus(offset), size, ir.Imm(0)) })
}

// copy moves bytes within memory that the program may touch itself.
func (g *generator) copy(dst, src ir.Operand, size int) {
	const mostInline = 256
	if size > mostInline {
		g.Call(asm.FnProbeReadKernel, dst, ir.Imm(int64(size)), src)
		return
	}
	pieces(size, dst.Imm|src.Imm, func(offset int64, size int) {
		g.Store(dst.Plus(offset), size, g.Load(src.Plus(offset), size))
	})
}

func newBuffer(size int) ir.Operand { return ir.Address(ir.NewBuffer(size)) }

func wholeWords(size int) int { return (size + 7) &^ 7 }
