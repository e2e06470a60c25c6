// Package streamlib declares the streams of the maps module.
package streamlib

import (
	"errors"
	"fmt"
	"io"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/losses"
	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const streamExample = `events = maps.stream()
program(lambda ctx: events.emit(n = ctx.arg0), "rawtracepoint").run(args = [7])
`

var streamClass = api.NewClass[*streamValue](api.Doc{
	Signature: "stream",
	Text:      "A queue of records from probes to the script. Those delivered, lost and overwritten are those produced.",
	Example:   streamExample + "print(events.read(), events.lost)",
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(streamClass.Kind)
	modules.Maps.Func(api.Doc{
		Signature: "stream(type=None, size=None, kind=None, name=None, overwrite=False)",
		Text: "A queue of events. Without `type`, the first `emit` gives the records theirs, and otherwise they are bytes. " +
			"`kind` is \"ringbuf\" (the default where the kernel has it; 4 MiB) or \"perf\" (512 KiB for each CPU). " +
			"`size` is in bytes, and is rounded up to a power of two of at least a page. " +
			"With `overwrite` it is a flight recorder, which keeps the newest records until `read` asks for them (\"perf\"; 256 KiB for each CPU).",
		Example: streamExample + "print(events.read())",
	}, newStream)
	streamClass.Method(api.Doc{
		Signature: "read()",
		Text:      "Removes and returns the records that are queued now, oldest first. It never waits.",
		Example:   streamExample + "print(events.read())",
	}, func(s *streamValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return s.read()
	})
	streamClass.Method(api.Doc{
		Signature: "on(fn)",
		Text:      "Calls `fn(record)` for each record whenever the script waits, and when it ends. It replaces an earlier `fn`; None stops the calls.",
		Example:   streamExample + "events.on(lambda event: print(event.n))",
	}, func(s *streamValue, call *api.Call) (starlark.Value, error) {
		var fn starlark.Value
		if err := call.Unpack(&fn); err != nil {
			return nil, err
		}
		callback, callable := fn.(starlark.Callable)
		if !callable && fn != starlark.None {
			return nil, fmt.Errorf("got %s, want a function or None", fn.Type())
		}
		if s.closed {
			return nil, stream.ErrClosed
		}
		if callable && s.Stream.Recording() != nil {
			return nil, errors.New("a stream that overwrites has no callback; call its read() when you want its records")
		}
		s.callback = callback
		return nil, nil
	})
	streamClass.Method(api.Doc{
		Signature: "emit(**fields)",
		Text:      "In a probe, queues one record with these fields.",
		Example:   streamExample + "print(events.read()[0].n)",
	}, func(*streamValue, *api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes })
	streamClass.Method(api.Doc{
		Signature: "write(buffer, size=None)",
		Text: "In a probe, queues the first `size` bytes of a `bpf.buffer` as one record, and returns whether that fitted. " +
			"The stream must be a ring buffer without a type, whose records are bytes of any length.",
		Example: "events = maps.stream()\nprogram(lambda: events.write(bpf.buffer(btf.u64), 3), \"rawtracepoint\").run()\nprint(events.read())",
	}, func(*streamValue, *api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes })
	streamClass.Method(api.Doc{
		Signature: "close()",
		Text:      "Delivers what is queued to the function given to `on`, and releases the stream. A warning counts the records that are left, as when that function calls it.",
		Example:   streamExample + "events.close()",
	}, func(s *streamValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		deliver := call.Deliver
		if call.InCallback() { // where that does nothing
			deliver = s.Deliver
		}
		if err := deliver(call.Thread); err != nil {
			return nil, err
		}
		return nil, call.Release(s)
	})
	streamClass.Attr(api.Doc{
		Signature: "lost",
		Text: "How many records have been dropped. None where none was counted but not all are: the kernel does not report " +
			"what assembly or a clang-built object fails to put in a ring buffer. It does for the \"perf\" kind.",
		Example: streamExample + "print(events.lost)",
	}, func(s *streamValue) (starlark.Value, error) {
		lost, err := s.Lost()
		if lost == 0 && !s.Stream.CountsAll() {
			return starlark.None, err
		}
		return s.Losses.Look(lost, err)
	})
	streamClass.Attr(api.Doc{
		Signature: "overwritten",
		Text:      "How many records have given way to newer ones, in a stream made with `overwrite`.",
		Example:   "print(maps.stream(overwrite = True).overwritten)",
	}, func(s *streamValue) (starlark.Value, error) {
		overwritten, err := s.Stream.Overwritten()
		return starlark.MakeUint64(overwritten), err
	})
	streamClass.Attr(api.Doc{Signature: "kind", Text: `"ringbuf" or "perf".`, Example: "print(maps.stream().kind)"},
		func(s *streamValue) (starlark.Value, error) { return starlark.String(s.Stream.Kind()), nil })
	streamClass.Attr(api.Doc{Signature: "name", Text: "The name that the stream was given.", Example: `print(maps.stream(name = "opens").name)`},
		func(s *streamValue) (starlark.Value, error) { return starlark.String(s.name), nil })
	streamClass.Attr(api.Doc{Signature: "size", Text: "The bytes in the buffer; for \"perf\", in each CPU's.", Example: "print(maps.stream().size)"},
		func(s *streamValue) (starlark.Value, error) { return starlark.MakeInt(s.Stream.Size()), nil })
	streamClass.Attr(api.Doc{Signature: "type", Text: "The type of the records, or None until it is known.", Example: streamExample + "print(events.type.c())"},
		func(s *streamValue) (starlark.Value, error) { return btflib.TypeOrNone(s.Stream.Record()), nil })
}

type streamValue struct {
	api.Object
	*Queue
	over      starlark.Value // the map that it reads, if it has none of its own
	entrusted starlark.Callable
}

// Queue is the part of a stream that the session owns.
type Queue struct {
	state    *script.State
	name     string
	Stream   *stream.Stream
	madeAt   images.Time
	codec    *codec.Codec
	slab     codec.Slab
	callback starlark.Callable
	Losses   losses.Seen
	refused  uint64 // records that left the kernel and never reached the script
	closed   bool
	busy     bool // its callback is running
}

var (
	_ script.Consumer     = (*Queue)(nil)
	_ script.Backlog      = (*Queue)(nil)
	_ script.LossReporter = (*Queue)(nil)
)

func newStream(call *api.Call) (_ starlark.Value, err error) {
	var record *btflib.Type
	var size unpack.Capacity
	var kind, name string
	var overwrite bool
	if err := call.Unpack(&record, &size, &kind, &name, &overwrite); err != nil {
		return nil, err
	}
	s := &streamValue{Queue: &Queue{state: call.State, name: name, madeAt: images.Now(), Losses: losses.Of(call, "stream", name)}}
	s.Object = streamClass.Of(s)
	if record != nil {
		if s.codec, err = tracer.Codec(call.State, record.BTF()); err != nil {
			return nil, err
		}
	}
	options := stream.Options{Kind: stream.Kind(kind), Size: int(size), Name: name, Record: record.BTF(), Overwrite: overwrite, Wake: call.Wake}
	if s.Stream, err = stream.New(options); err != nil {
		return nil, err
	}
	script.OwnWhileHeld(call.State, s.Queue, s)
	return s, nil
}

// StreamOver reads a ringbuf or a perf_event_array, and holds the value that owns it.
func StreamOver(call *api.Call, m *bpfmap.Map, owner starlark.Value, record btf.Type, size int) (_ starlark.Value, err error) {
	s := &streamValue{over: owner, Queue: &Queue{state: call.State, Losses: losses.Of(call, "stream", m.Name())}}
	s.Object = streamClass.Of(s)
	options := stream.Options{Size: size, Name: m.Name(), Record: record, Wake: call.Wake}
	if s.Stream, err = stream.Over(m, options); err != nil {
		return nil, err
	}
	script.OwnWhileHeld(call.State, s.Queue, s)
	return s, nil
}

// Resource implements script.Handle.
func (s *streamValue) Resource() io.Closer { return s.Queue }

// Kernel returns the *stream.Stream, for the compiler.
func (s *streamValue) Kernel() any { return s.Stream }

// Handle makes the stream an operand of assembly.
func (s *streamValue) Handle() (*ebpf.Map, error) { return s.Stream.Lend() }

func (s *streamValue) String() string {
	if s.closed {
		return "<closed stream>"
	}
	if s.Stream.Record() == nil {
		return fmt.Sprintf("<%s stream>", s.Stream.Kind())
	}
	return fmt.Sprintf("<%s stream of %s>", s.Stream.Kind(), render.EscapeName(btfbuilder.Name(s.Stream.Record())))
}

func (s *Queue) decode(data []byte) (_ starlark.Value, err error) {
	if s.Stream.Record() == nil {
		return starlark.Bytes(data), nil
	}
	if s.codec == nil {
		if s.codec, err = tracer.CodecSince(s.state, s.Stream.Record(), s.madeAt); err != nil {
			return nil, err
		}
	}
	if size := s.codec.Size(); len(data) != s.Stream.Padded(size) {
		return nil, fmt.Errorf("%s got a record of %d bytes, and its type has %d", s.Losses.What, len(data), size)
	}
	return s.slab.Decode(s.codec, data)
}

func (s *streamValue) read() (starlark.Value, error) {
	var records []starlark.Value
	err := s.Stream.Read(func(data []byte) error {
		record, err := s.decode(data)
		records = append(records, record)
		return err
	})
	if err != nil {
		s.refused += uint64(len(records))
		return nil, err
	}
	return starlark.NewList(records), nil
}

// A heapBallast is never touched, but makes the garbage collector run less
// often. Over a script's small heap it takes a quarter of a busy stream's time.
type heapBallast [16 << 20]byte

// busyDelivery is how many events at once make a stream worth a heapBallast.
const busyDelivery = 4096

// errNoCallback ends a delivery whose callback has removed itself.
var errNoCallback = errors.New("no callback")

// A recordSink is a callback in Go, which needs no script value for a record and does not keep its bytes.
type recordSink interface{ TakeRecord([]byte) error }

// A recordPrinter is a callback that can print some types of record from their bytes.
type recordPrinter interface {
	PrintRecord(*codec.Codec, []byte) (printed bool, err error)
}

// Deliver implements script.Consumer.
func (s *Queue) Deliver(thread *starlark.Thread) error {
	if s.callback == nil || s.closed || s.busy {
		return nil
	}
	s.busy = true
	defer func() { s.busy = false }()
	if sink, ok := s.callback.(recordSink); ok && s.Stream.Record() == nil {
		return s.Stream.Read(sink.TakeRecord)
	}
	args := make(starlark.Tuple, 1) // no callable keeps its argument tuple
	delivered := 0
	err := s.Stream.Read(func(data []byte) (err error) {
		if delivered++; delivered == busyDelivery {
			script.Shared(s.state, func() *heapBallast { return new(heapBallast) })
		}
		if printer, ok := s.callback.(recordPrinter); ok && s.codec != nil && len(data) == s.Stream.Padded(s.codec.Size()) {
			if printed, err := printer.PrintRecord(s.codec, data); printed {
				return err
			}
		}
		if args[0], err = s.decode(data); err != nil {
			s.refused++
			return err
		}
		if _, err = starlark.Call(thread, s.callback, args, nil); err == nil && s.callback == nil {
			return errNoCallback
		}
		return err
	})
	if errors.Is(err, errNoCallback) {
		return nil
	}
	return err
}

// Unhurried implements script.Unhurried.
func (s *Queue) Unhurried() bool { return s.callback == nil }

// Pending implements script.Backlog.
func (s *Queue) Pending() bool { return s.busy || s.callback != nil && !s.Stream.Empty() }

// Entrust implements script.Backlog.
func (s *Queue) Entrust(holder any) {
	if value, ok := holder.(*streamValue); ok {
		value.entrusted, s.callback = s.callback, nil
	}
}

// Reclaim implements script.Backlog.
func (s *Queue) Reclaim(holder any) {
	if value, ok := holder.(*streamValue); ok {
		s.callback, value.entrusted = value.entrusted, nil
	}
}

func (s *Queue) Lost() (uint64, error) {
	lost, err := s.Stream.Lost()
	return lost + s.refused, err
}

// UnseenLosses implements script.LossReporter.
func (s *Queue) UnseenLosses() []string {
	losses := tracer.UnreadLosses(s.Stream, s.Losses.What)
	if lost, _ := s.Lost(); lost > s.Losses.Count {
		losses = append(losses, fmt.Sprintf("%s lost %d records; raise size=, read it more often, or look at .lost", s.Losses.What, lost))
	}
	if how := s.Stream.UncountedLoss(); how != "" {
		losses = append(losses, s.Losses.What+" "+how)
	}
	return losses
}

func (s *Queue) Close() error {
	s.closed = true
	return s.Stream.Close()
}

func (s *streamValue) Checkpoint() func() error {
	codec, restore := s.codec, s.Stream.Checkpoint()
	return func() error {
		s.codec = codec
		return restore()
	}
}

// Held implements stacks.Holder.
func (q *Queue) Held() any { return q.Stream }
