package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/fault"
)

type perfValue struct{ PerfCounter }

func (p *perfValue) describe() string { return "a perf counter" }

func (p *perfValue) attribute(t *typer, name string) value {
	if name != "read" {
		return t.noAttribute("a perf counter", name, "read")
	}
	return method(p.read)
}

const failedCounterRead = "a perf counter could not be read on this CPU"

// read ends the run if it fails, since a zero would make a huge difference
// from the reading before.
func (p *perfValue) read(t *typer, args arguments) value {
	t.unpack("read", args)
	if !t.kernel.ReadsPerfTimes() {
		return &untimedReading{t.compute(natural, func(g *generator) ir.Operand {
			n := g.Call("perf_event_read", ir.MapRef(p), ir.Imm(currentCPU))
			g.require(n, asm.JSGE, ir.Imm(0), failedCounterRead)
			return n
		})}
	}
	const size = 24
	buffer := newBuffer(size)
	t.then(func(g *generator) {
		g.require(g.Call("perf_event_read_value", ir.MapRef(p), ir.Imm(currentCPU), buffer, ir.Imm(size)), asm.JEq, ir.Imm(0), failedCounterRead)
	})
	word := func(offset int64) *scalar {
		return t.compute(natural, func(g *generator) ir.Operand { return g.Load(buffer.Plus(offset), 8) })
	}
	count, enabled, running := word(0), word(8), word(16)
	scaled := t.compute(natural, func(g *generator) ir.Operand {
		// The times lose their low bits, so that no product overflows.
		shift := g.log2(g.op(asm.RSh, enabled.operand, 31))
		e, r := g.ALU(asm.RSh, enabled.operand, shift), g.ALU(asm.RSh, running.operand, shift)
		whole, rest := g.ALU(asm.Div, count.operand, r), g.ALU(asm.Mod, count.operand, r)
		return g.ALU(asm.Add, g.ALU(asm.Mul, whole, e), g.ALU(asm.Div, g.ALU(asm.Mul, rest, e), r))
	})
	return &tuple{names: []string{"value", "enabled", "running", "scaled"}, items: []value{count, enabled, running, scaled}}
}

// untimedReading comes from a kernel that allows only the older helper.
type untimedReading struct{ count *scalar }

func (r *untimedReading) describe() string { return "a reading without times" }

func (r *untimedReading) attribute(t *typer, name string) value {
	switch name {
	case "value":
		return r.count
	case "enabled", "running", "scaled":
		t.refuseMissing("%w", fault.Unsupportedf(
			"this kernel refuses bpf_perf_event_read_value, so a probe can read only a counter's .value; ask with hasattr(reading, %q)", name))
	}
	return t.noAttribute("a reading", name, "value")
}
