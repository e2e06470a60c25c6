package builtins

import (
	"errors"
	"fmt"
	"io"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

const streamExample = `events = maps.stream()
program(lambda ctx: events.emit(n = ctx.arg0), "rawtracepoint").run(args = [7])
`

var streamClass = api.NewClass[*streamValue](api.Doc{
	Signature: "stream",
	Text:      "A queue of records from probes to the script. Those delivered plus those lost are those produced.",
	Example:   streamExample + "print(events.read(), events.lost)",
})

func init() {
	mapsModule.Func(api.Doc{
		Signature: "stream(type=None, size=None, kind=None, name=None)",
		Text: "A queue of events. Without `type`, the first `emit` gives the records theirs, and otherwise they are bytes. " +
			"`kind` is \"ringbuf\" (the default where the kernel has it; 4 MiB) or \"perf\" (512 KiB for each CPU). " +
			"`size` is in bytes, and is rounded up to a power of two of at least a page.",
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
		s.callback = callback
		_, err := s.stream.Handle()
		return nil, err
	})
	streamClass.Method(api.Doc{
		Signature: "emit(**fields)",
		Text:      "In a probe, queues one record with these fields.",
		Example:   streamExample + "print(events.read()[0].n)",
	}, func(*streamValue, *api.Call) (starlark.Value, error) { return nil, errOnlyInProbes })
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
		lost, err := s.lost()
		if lost == 0 && !s.stream.CountsAll() {
			return starlark.None, err
		}
		return s.losses.look(lost, err)
	})
	streamClass.Attr(api.Doc{Signature: "kind", Text: `"ringbuf" or "perf".`, Example: "print(maps.stream().kind)"},
		func(s *streamValue) (starlark.Value, error) { return starlark.String(s.stream.Kind()), nil })
	streamClass.Attr(api.Doc{Signature: "name", Text: "The name that the stream was given.", Example: `print(maps.stream(name = "opens").name)`},
		func(s *streamValue) (starlark.Value, error) { return starlark.String(s.name), nil })
	streamClass.Attr(api.Doc{Signature: "size", Text: "The bytes in the buffer; for \"perf\", in each CPU's.", Example: "print(maps.stream().size)"},
		func(s *streamValue) (starlark.Value, error) { return starlark.MakeInt(s.stream.Size()), nil })
	streamClass.Attr(api.Doc{Signature: "type", Text: "The type of the records, or None until it is known.", Example: streamExample + "print(events.type.c())"},
		func(s *streamValue) (starlark.Value, error) { return typeOrNone(s.stream.Record()), nil })
}

var errOnlyInProbes = errors.New("works only inside a probe: a function given to attach or program")

type streamValue struct {
	api.Object
	*openStream
	over      *mapValue // the map that it reads, if it has none of its own
	entrusted starlark.Callable
}

// openStream is the part of a stream that the session owns.
type openStream struct {
	state    *script.State
	name     string
	stream   *stream.Stream
	madeAt   images.Time
	codec    *codec.Codec
	block    []byte // unused room for the bytes of records
	callback starlark.Callable
	losses   mapLosses
	refused  uint64 // records that left the kernel and never reached the script
	closed   bool
	busy     bool // its callback is running
	hotplug  *lossWatch
}

var (
	_ script.Consumer     = (*openStream)(nil)
	_ script.Backlog      = (*openStream)(nil)
	_ script.LossReporter = (*openStream)(nil)
)

func newStream(call *api.Call) (_ starlark.Value, err error) {
	var record *typeValue
	var size mapEntriesArg
	var kind, name string
	if err := call.Unpack(&record, &size, &kind, &name); err != nil {
		return nil, err
	}
	s := &streamValue{openStream: &openStream{state: call.State, name: name, madeAt: images.Now(), losses: newMapLosses(call, "stream", name)}}
	s.Object = streamClass.Of(s)
	if record != nil {
		if s.codec, err = codecFor(call.State, record.BTF()); err != nil {
			return nil, err
		}
	}
	options := stream.Options{Kind: stream.Kind(kind), Size: int(size), Name: name, Record: record.BTF(), Wake: call.Wake}
	if s.stream, err = stream.New(options); err != nil {
		return nil, err
	}
	s.begin(call)
	return s, nil
}

func (s *streamValue) begin(call *api.Call) {
	script.OwnWhileHeld(call.State, s.openStream, s)
	if s.stream.Kind() == stream.Perf {
		s.hotplug = watchHotplug(call, nil, "this perf stream loses every record")
	}
}

// Resource implements script.Handle.
func (s *streamValue) Resource() io.Closer { return s.openStream }

// Kernel returns the *stream.Stream, for the compiler.
func (s *streamValue) Kernel() any { return s.stream }

// Handle makes the stream an operand of assembly.
func (s *streamValue) Handle() (*ebpf.Map, error) { return s.stream.Lend() }

func (s *streamValue) String() string {
	if s.closed {
		return "<closed stream>"
	}
	if s.stream.Record() == nil {
		return fmt.Sprintf("<%s stream>", s.stream.Kind())
	}
	return fmt.Sprintf("<%s stream of %s>", s.stream.Kind(), printable(btfbuilder.Name(s.stream.Record())))
}

func (s *openStream) decode(data []byte) (_ starlark.Value, err error) {
	if s.stream.Record() == nil {
		return starlark.Bytes(data), nil
	}
	if s.codec == nil {
		if s.codec, err = codecSince(s.state, s.stream.Record(), s.madeAt); err != nil {
			return nil, err
		}
	}
	if size := s.codec.Size(); len(data) != s.stream.Padded(size) {
		return nil, fmt.Errorf("%s got a record of %d bytes, and its type has %d", s.losses.what, len(data), size)
	}
	// Small records share a block, which saves an allocation for each.
	const blockSize = 512
	if len(s.block) < len(data) {
		s.block = make([]byte, max(blockSize, len(data)))
	}
	kept := s.block[:copy(s.block, data)]
	s.block = s.block[len(kept):]
	return s.codec.View(kept)
}

func (s *streamValue) read() (starlark.Value, error) {
	var records []starlark.Value
	err := s.stream.Read(func(data []byte) error {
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

// Deliver implements script.Consumer.
func (s *openStream) Deliver(thread *starlark.Thread) error {
	if s.callback == nil || s.closed || s.busy {
		return nil
	}
	s.busy = true
	defer func() { s.busy = false }()
	args := make(starlark.Tuple, 1) // no callable keeps its argument tuple
	delivered := 0
	err := s.stream.Read(func(data []byte) (err error) {
		if delivered++; delivered == busyDelivery {
			script.Shared(s.state, func() *heapBallast { return new(heapBallast) })
		}
		if args[0], err = s.decode(data); err != nil {
			s.refused++
			return err
		}
		if _, err = starlark.Call(thread, s.callback, args, nil); err == nil && s.callback == nil {
			return errStopScan
		}
		return err
	})
	if errors.Is(err, errStopScan) {
		return nil
	}
	return err
}

// Pending implements script.Backlog.
func (s *openStream) Pending() bool { return s.busy || s.callback != nil && !s.stream.Empty() }

// Entrust implements script.Backlog.
func (s *openStream) Entrust(holder any) {
	if value, ok := holder.(*streamValue); ok {
		value.entrusted, s.callback = s.callback, nil
	}
}

// Reclaim implements script.Backlog.
func (s *openStream) Reclaim(holder any) {
	if value, ok := holder.(*streamValue); ok {
		s.callback, value.entrusted = value.entrusted, nil
	}
}

func (s *openStream) lost() (uint64, error) {
	lost, err := s.stream.Lost()
	return lost + s.refused, err
}

// UnseenLosses implements script.LossReporter.
func (s *openStream) UnseenLosses() []string {
	losses := unreadLosses(s.state, s.stream, s.losses.what)
	if lost, _ := s.lost(); lost > s.losses.seen {
		losses = append(losses, fmt.Sprintf("%s lost %d records; raise size=, read it more often, or look at .lost", s.losses.what, lost))
	}
	if s.stream.MayHaveLostUncounted() {
		losses = append(losses, s.losses.what+` was full, and the kernel does not count what assembly or an object then drops; raise its size, or use the "perf" kind`)
	}
	return losses
}

func (s *openStream) Close() error {
	s.closed = true
	s.hotplug.end()
	return s.stream.Close()
}
