package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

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

// perfReadingSize is the size of struct bpf_perf_event_value.
const perfReadingSize = 24

const failedCounterRead = "a perf counter could not be read on this CPU"

// read ends the run if it fails, since a zero would make a huge difference
// from the reading before.
func (p *perfValue) read(t *typer, args arguments) value {
	if times := unpack(t, "read", args, "times?")[0]; times != nil {
		wanted, ok := constantOf[starlark.Bool](times)
		if !ok {
			t.refuse("times must be a constant True or False, not %s", times.describe())
		}
		if !wanted {
			return &tuple{names: []string{"value"}, items: []value{t.compute(natural, &perfCountOp{Counter: p})}}
		}
	}
	if !t.kernel.ReadsPerfTimes() {
		return &untimedReading{t.compute(natural, &perfCountOp{Counter: p})}
	}
	buffer := newBuffer(perfReadingSize)
	t.emit(&perfReadOp{Counter: p, To: buffer})
	word := func(offset int64) *scalar {
		return t.compute(natural, &loadOp{From: localPlace(buffer.Plus(offset)), Size: 8})
	}
	count, enabled, running := word(0), word(8), word(16)
	scaled := t.compute(natural, &perfScaleOp{Count: count, Enabled: enabled, Running: running})
	return &tuple{names: []string{"value", "enabled", "running", "scaled"}, items: []value{count, enabled, running, scaled}, reading: true}
}

func isReading(v value) bool {
	record, ok := v.(*tuple)
	return ok && record.reading
}

// requireEstimate guards a use of a reading's .scaled. It is not part of the
// read, so that a probe may test .running first.
func requireEstimate(t *typer, reading *tuple) {
	t.emit(&requireEstimateOp{Enabled: reading.attribute(t, "enabled").(*scalar), Running: reading.attribute(t, "running").(*scalar)})
}

// requireEstimateOp ends the run if an event was wanted and has not run.
type requireEstimateOp struct{ Enabled, Running *scalar }

func (op *requireEstimateOp) generate(g *generator) {
	enabled, running := g.shortTimes(op.Enabled, op.Running)
	g.Unless(enabled, asm.JEq, ir.Imm(0), func() {
		g.require(running, asm.JNE, ir.Imm(0), "a perf event has no .scaled, as it has not had its turn on this CPU")
	})
}

// shortTimes drops the low bits of both times, so that no product with them overflows.
func (g *generator) shortTimes(enabled, running *scalar) (_, _ ir.Operand) {
	shift := g.log2(g.op(asm.RSh, enabled.operand, 31))
	return g.ALU(asm.RSh, enabled.operand, shift), g.ALU(asm.RSh, running.operand, shift)
}

// perfReadOp reads a counter's count and times.
type perfReadOp struct {
	Counter *perfValue
	To      ir.Operand
}

func (op *perfReadOp) generate(g *generator) {
	g.require(g.Call(asm.FnPerfEventReadValue, ir.MapRef(op.Counter), ir.Imm(currentCPU), op.To, ir.Imm(perfReadingSize)), asm.JEq, ir.Imm(0), failedCounterRead)
}

// perfScaleOp is Count * Enabled / Running.
type perfScaleOp struct{ Count, Enabled, Running *scalar }

func (op *perfScaleOp) evaluate(g *generator) ir.Operand {
	e, r := g.shortTimes(op.Enabled, op.Running)
	whole, rest := g.ALU(asm.Div, op.Count.operand, r), g.ALU(asm.Mod, op.Count.operand, r)
	return g.ALU(asm.Add, g.ALU(asm.Mul, whole, e), g.ALU(asm.Div, g.ALU(asm.Mul, rest, e), r))
}

// perfCountOp reads a counter's count alone.
type perfCountOp struct{ Counter *perfValue }

func (op *perfCountOp) evaluate(g *generator) ir.Operand {
	n := g.Call(asm.FnPerfEventRead, ir.MapRef(op.Counter), ir.Imm(currentCPU))
	g.require(n, asm.JSGE, ir.Imm(0), failedCounterRead)
	return n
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
