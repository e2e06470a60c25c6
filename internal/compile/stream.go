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
	switch name {
	case "emit":
		return method(s.emit)
	case "write":
		return method(s.write)
	}
	return t.noAttribute("a stream", name, "emit", "write")
}

// write sends the start of a buffer, so that records may differ in size.
func (s *streamValue) write(t *typer, args arguments) value {
	got := unpack(t, "write", args, "buffer", "size?")
	buffer, ok := got[0].(*object)
	if !ok || !buffer.writable {
		t.refuse("write takes a bpf.buffer, not %s; send values with emit", got[0].describe())
	}
	if s.Record() != nil || !s.IsRing() {
		t.refuse("write needs a ring buffer whose records have no type; give it a maps.stream() of its own")
	}
	most := t.sizeof(buffer.typ)
	size := literal(int64(most))
	if got[1] != nil {
		size = t.ints.integer(got[1], "the size")
	}
	return t.compute(boolType, &writeOp{Stream: s, From: buffer.place, Size: &bufferSizeOp{Size: size, Most: most}})
}

// writeOp sends bytes to a ring buffer, and gives whether they fitted.
type writeOp struct {
	Stream *streamValue
	From   place
	Size   *bufferSizeOp
}

func (op *writeOp) evaluate(g *generator) ir.Operand {
	lost, err := op.Stream.Lost()
	g.check(err)
	wake := g.wakeFlag(op.Stream, op.Size.Most)
	status := g.Call(asm.FnRingbufOutput, ir.MapRef(op.Stream), g.address(op.From), op.Size.evaluate(g), wake)
	g.Unless(status, asm.JEq, ir.Imm(0), func() { g.increment(ir.MapValue(lost)) })
	return g.pick(status, asm.JEq, ir.Imm(0), ir.Imm(1), ir.Imm(0))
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

// send gives zero if the record fitted.
func (g *generator) send(s Stream, record ir.Operand, size int) ir.Operand {
	if !s.IsRing() && g.elsewhere != nil { // another reader expects no stamp
		return g.Call(asm.FnPerfEventOutput, g.Context(), ir.MapRef(s), ir.Imm(currentCPU), record, ir.Imm(int64(size)))
	} else if !s.IsRing() {
		return g.sendStamped(s, record, size)
	}
	return g.Call(asm.FnRingbufOutput, ir.MapRef(s), record, ir.Imm(int64(size)), g.wakeFlag(s, size))
}

// wakeFlag asks for a wake-up only for the record that takes the ring past its threshold,
// as one costs the traced process microseconds and the reader also polls.
func (g *generator) wakeFlag(s Stream, size int) ir.Operand {
	if g.elsewhere != nil { // another reader does not poll
		return ir.Imm(0)
	}
	// Several records wide, as other CPUs may write between the query and this one.
	const header, window = 8, 4
	past := g.op(asm.Sub, g.Call(asm.FnRingbufQuery, ir.MapRef(s), ir.Imm(ringAvailableQuery)), int64(s.WakeThreshold()))
	return g.pick(past, asm.JLT, ir.Imm(window*int64(wholeWords(size)+header)), ir.Imm(ringForceWakeUp), ir.Imm(ringNoWakeUp))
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
