package compile

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// The kernel's flags for helpers that send records or read counters.
const (
	currentCPU         = 0xffffffff
	ringNoWakeUp       = 1
	ringForceWakeUp    = 2
	ringAvailableQuery = 0
)

type streamValue struct{ Stream }

// lentStream is a stream that a probe passes to a helper by itself.
type lentStream struct{ Stream }

func (s lentStream) Handle() (*ebpf.Map, error) { return s.Lend() }

func (s *streamValue) describe() string { return "a stream" }

func (s *streamValue) attribute(t *typer, name string) value {
	if name != "emit" {
		return t.noAttribute("a stream", name, "emit")
	}
	return method(s.emit)
}

func (s *streamValue) emit(t *typer, args arguments) value {
	var record value = &tuple{names: args.names, items: args.keywords}
	if len(args.positional) == 1 && args.names == nil {
		record = args.positional[0]
	} else if len(args.positional) > 0 || args.names == nil {
		t.refuse("emit takes the record's members by name, as in emit(pid = current.pid), or one value")
	}
	typ := s.Record()
	if typ == nil {
		typ = t.types.valueType(s.Stream, storedType(t, record))
	}
	encoded, size := encoder{typer: t, what: "this stream's record"}.encode(typ, record), t.sizeof(typ)
	t.emit(&sendOp{Stream: s, Record: encoded, Size: size})
	return none
}

// sendOp sends a record to a stream, and counts it as lost if it does not fit.
type sendOp struct {
	Stream *streamValue
	Record ir.Operand
	Size   int
}

func (op *sendOp) generate(g *generator) {
	lost, err := op.Stream.Lost()
	g.check(err)
	g.Unless(g.send(op.Stream, op.Record, op.Size), asm.JEq, ir.Imm(0), func() { g.increment(ir.MapValue(lost)) })
}

// send gives zero if the record fitted. A wake-up costs the traced process
// microseconds and the reader also polls, so only the record that takes the
// ring past its threshold asks for one.
func (g *generator) send(s Stream, record ir.Operand, size int) ir.Operand {
	if !s.IsRing() {
		return g.sendStamped(s, record, size)
	}
	m, n := ir.MapRef(s), ir.Imm(int64(size))
	// Several records wide, as other CPUs may write between the query and this one.
	const header, window = 8, 4
	past := g.op(asm.Sub, g.Call(asm.FnRingbufQuery, m, ir.Imm(ringAvailableQuery)), int64(s.WakeThreshold()))
	wake := g.pick(past, asm.JLT, ir.Imm(window*int64(wholeWords(size)+header)), ir.Imm(ringForceWakeUp), ir.Imm(ringNoWakeUp))
	return g.Call(asm.FnRingbufOutput, m, record, n, wake)
}

// sendStamped puts the time before the record, for the reader to merge the CPUs' buffers by.
func (g *generator) sendStamped(s Stream, record ir.Operand, size int) ir.Operand {
	const stampSize = 8
	stamped := newBuffer(stampSize + size)
	g.copy(stamped.Plus(stampSize), record, size)
	g.Store(stamped, stampSize, g.Call(asm.FnKtimeGetNs))
	output := func(array assemble.Map) ir.Operand {
		return g.Call(asm.FnPerfEventOutput, g.Context(), ir.MapRef(array), ir.Imm(currentCPU), stamped, ir.Imm(int64(stampSize+size)))
	}
	recorder := s.Recorder()
	if recorder == nil {
		return output(s)
	}
	status := g.NewReg()
	outputTo := func(half int) func() {
		return func() {
			g.Set(status, output(recorder.Arrays[half]))
			g.Unless(status, asm.JNE, ir.Imm(0), func() {
				cpu := g.Clamp(g.Call(asm.FnGetSmpProcessorId), recorder.CPUs-1)
				g.increment(g.Element(ir.MapValue(recorder.Sent), cpu, recorder.Stride).Plus(int64(8 * half)))
			})
		}
	}
	g.either(g.Load(ir.MapValue(recorder.Half), 8), asm.JEq, ir.Imm(0), outputTo(0), outputTo(1))
	return status
}
