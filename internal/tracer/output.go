package tracer

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// probeOutput carries what probes print. They all share one stream, so that
// their lines come out in the order in which they happened.
type probeOutput struct {
	state    *script.State
	stream   *stream.Stream
	printers map[uint64]probePrinter // of the programs that are open, by id
	lastID   uint64
	retired  []uint64 // printers to drop once their last records are read
	orphans  uint64   // records that came after that
}

type probePrinter struct {
	record *codec.Codec
	print  compile.Print
}

var (
	_ script.Consumer     = (*probeOutput)(nil)
	_ script.LossReporter = (*probeOutput)(nil)
)

func outputOf(state *script.State) *probeOutput {
	return script.Shared(state, func() *probeOutput { return &probeOutput{state: state, printers: map[uint64]probePrinter{}} })
}

func (s probeScript) Printer(record btf.Type, print compile.Print) (id int64, out compile.Stream, err error) {
	state := s.call.State
	output := outputOf(state)
	if output.stream == nil {
		if output.stream, err = stream.New(stream.Options{Name: "probe_output", Wake: state.Wake}); err != nil {
			return 0, nil, err
		}
		state.Own(output)
	}
	decoder, err := Codec(state, record)
	output.lastID++
	s.runtime.printers[output.lastID] = probePrinter{decoder, print}
	return int64(output.lastID), probeStream{output.stream}, err
}

func (o *probeOutput) admit(printers map[uint64]probePrinter) {
	maps.Copy(o.printers, printers)
	o.retired = slices.DeleteFunc(o.retired, func(id uint64) bool { return printers[id].print != nil })
}

func (o *probeOutput) retire(printers map[uint64]probePrinter) {
	o.retired = slices.AppendSeq(o.retired, maps.Keys(printers))
}

func (o *probeOutput) Deliver(thread *starlark.Thread) error {
	if err := o.printQueued(thread); err != nil {
		return err
	}
	for _, id := range o.retired {
		delete(o.printers, id)
	}
	o.retired = nil
	return nil
}

func (o *probeOutput) printQueued(thread *starlark.Thread) error {
	return o.stream.Read(func(data []byte) error {
		printer, ok := o.printers[binary.NativeEndian.Uint64(data)]
		if !ok {
			o.orphans++
			return nil
		}
		record, err := printer.record.Decode(data)
		if err != nil {
			return err
		}
		return printer.print(thread, record.(starlark.Tuple)[1:])
	})
}

func (o *probeOutput) UnseenLosses() []string {
	losses := UnreadLosses(o.stream, "the output of probes")
	if o.orphans == 0 {
		return losses
	}
	return append(losses, fmt.Sprintf("%d lines were not printed, because their program had been closed; keep it open while it runs", o.orphans))
}

// Close comes at the end of the scope that first printed. The next print starts afresh.
func (o *probeOutput) Close() error {
	defer func() { *o = probeOutput{state: o.state, printers: map[uint64]probePrinter{}, lastID: o.lastID} }()
	return o.stream.Close()
}
