// Package stream carries records from BPF programs to user space, through a
// ring buffer or through perf buffers. Records wait in the kernel until they
// are read, so a slow reader causes counted loss and uses no memory.
package stream

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
)

// Kind is the kernel mechanism behind a stream.
type Kind string

// The kinds of stream.
const (
	RingBuf Kind = "ringbuf"
	Perf    Kind = "perf"
)

const (
	defaultRingSize     = 4 << 20
	defaultPerfSize     = 512 << 10           // what the kernel lets any user lock for each CPU
	defaultRecorderSize = defaultPerfSize / 2 // as it has two halves
	largestSize         = 1 << 30
)

// ErrClosed is the error of any use of a closed stream.
var ErrClosed = errors.New("the stream is closed")

// Options describe a stream. Each may be left out.
type Options struct {
	Kind   Kind // RingBuf by default, unless it overwrites
	Size   int  // in bytes, for each CPU if Perf; rounded up to a power of two pages
	Name   string
	Record btf.Type
	// Overwrite makes a full buffer give up its oldest record, and not the newest.
	Overwrite bool
	// Wake is called, from any goroutine, when enough is queued to be worth a Read.
	Wake func()
}

func (o Options) wakeThreshold() int { return o.Size / 4 }

// transport is one kernel mechanism.
type transport interface {
	// forProbes and forHandWritten give the map that such programs write to.
	forProbes() (*bpfmap.Map, error)
	forHandWritten() (*bpfmap.Map, error)
	// begin starts a pass over the records that are queued now.
	begin()
	// next returns the pass's next record, or nil. It is valid until the next call.
	next() ([]byte, error)
	empty() bool
	// queued counts the records that wait, and leaves them there.
	queued() uint64
	// dropped is the number of losses that the kernel reports, and no program counts.
	dropped() uint64
	// uncounted says how hand-written code may have had others, or is empty.
	uncounted() string
	close() error
}

// Stream is a queue of records. One goroutine uses it.
type Stream struct {
	reads     uint64
	options   Options
	failures  *bpfmap.Global
	transport transport
	foreign   bool // a program that does not count in failures may write to it
	closed    bool
}

// New makes a stream.
func New(o Options) (*Stream, error) {
	if o.Size < 0 || o.Size > largestSize {
		return nil, fmt.Errorf("size is %d, and must be from 1 to %d bytes", o.Size, largestSize)
	}
	o.Name = cmp.Or(o.Name, "stream")
	s := new(Stream)
	var err error
	switch {
	case o.Kind != "" && o.Kind != RingBuf && o.Kind != Perf:
		err = fmt.Errorf("kind is %q, and must be %q or %q", o.Kind, RingBuf, Perf)
	case o.Overwrite && o.Kind == RingBuf:
		err = fmt.Errorf("only the %q kind can overwrite; leave out kind=", Perf)
	case o.Overwrite:
		o.Kind, o.Size = Perf, roundSize(cmp.Or(o.Size, defaultRecorderSize))
		s.transport, err = openRecorder(o)
	case o.Kind == Perf:
		o.Size = roundSize(cmp.Or(o.Size, defaultPerfSize))
		s.transport, err = openPerf(nil, o)
	default:
		o.Kind, o.Size = RingBuf, roundSize(cmp.Or(o.Size, defaultRingSize))
		s.transport, err = openRing(nil, o)
	}
	if err != nil {
		return nil, err
	}
	s.options = o
	return s, nil
}

func roundSize(size int) int { return max(os.Getpagesize(), 1<<bits.Len(uint(size-1))) }

// Kind is the mechanism in use.
func (s *Stream) Kind() Kind { return s.options.Kind }

// Size is the size of the buffer in bytes; for Perf, of each CPU's.
func (s *Stream) Size() int { return s.options.Size }

// WakeThreshold is how many queued bytes are worth waking the reader for. Perf
// buffers apply it by themselves.
func (s *Stream) WakeThreshold() int { return s.options.wakeThreshold() }

// Record is the type of the records, or nil if it is not known.
func (s *Stream) Record() btf.Type { return s.options.Record }

// Define gives the records a type, unless they have one.
func (s *Stream) Define(record btf.Type) { s.options.Record = cmp.Or(s.options.Record, record) }

// Padded is the length that Read gives a record of this size. Perf rounds the
// record and its 4-byte length up to whole words.
func (s *Stream) Padded(size int) int {
	if s.Kind() == Perf {
		return (size+4+7)&^7 - 4
	}
	return size
}

// Handle returns the map that compiled probes write to. They count their failed
// outputs in Failures, and for Perf put 8 bytes of CLOCK_MONOTONIC before each record.
func (s *Stream) Handle() (*ebpf.Map, error) { return s.handle(s.transport.forProbes) }

// Lend returns the map for programs that do neither.
func (s *Stream) Lend() (*ebpf.Map, error) {
	handle, err := s.handle(s.transport.forHandWritten)
	s.foreign = s.foreign || err == nil
	return handle, err
}

func (s *Stream) handle(find func() (*bpfmap.Map, error)) (*ebpf.Map, error) {
	if s.closed {
		return nil, ErrClosed
	}
	m, err := find()
	if err != nil {
		return nil, err
	}
	return m.Handle()
}

// Recording is nil unless the stream overwrites.
func (s *Stream) Recording() *Recording {
	if r, ok := s.transport.(*recorder); ok {
		return &r.Recording
	}
	return nil
}

// Overwritten counts the records that gave way to newer ones.
func (s *Stream) Overwritten() (uint64, error) {
	if s.closed {
		return 0, ErrClosed
	}
	if r, ok := s.transport.(*recorder); ok {
		return r.countOverwritten()
	}
	return 0, nil
}

// CountsAll reports whether Lost knows of every drop.
func (s *Stream) CountsAll() bool { return !s.foreign || s.Kind() == Perf }

// UncountedLoss ends a sentence about how the stream may have lost more than
// Lost says. It is empty if that cannot be.
func (s *Stream) UncountedLoss() string {
	if s.closed || !s.foreign {
		return ""
	}
	return s.transport.uncounted()
}

// Failures returns a one-slot array in whose first word programs count their
// failed outputs.
func (s *Stream) Failures() (*bpfmap.Map, error) {
	if s.closed {
		return nil, ErrClosed
	}
	if s.failures == nil {
		failures, err := bpfmap.NewGlobal(s.options.Name+"_lost", bpfmap.Words(1), 0)
		if err != nil {
			return nil, err
		}
		s.failures = failures
	}
	return s.failures.Map, nil
}

// Lost counts the records dropped since the start.
func (s *Stream) Lost() (uint64, error) {
	if s.closed {
		return 0, ErrClosed
	}
	if s.failures == nil {
		return s.transport.dropped(), nil
	}
	failures, err := s.failures.Word(0)
	return failures + s.transport.dropped(), err
}

// Read visits the records that were queued before the call, oldest first. A
// record is valid only during its visit, and is Padded. The
// visitor may read or close the stream. If it fails, later records stay queued.
func (s *Stream) Read(visit func(record []byte) error) error {
	if s.closed {
		return ErrClosed
	}
	for s.transport.begin(); !s.closed; {
		record, err := s.transport.next()
		if record == nil {
			s.reads++
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

// Reads counts the calls of Read that reached their end.
func (s *Stream) Reads() uint64 { return s.reads }

// Empty reports whether a Read now would find nothing.
func (s *Stream) Empty() bool { return s.closed || s.transport.empty() }

// Queued counts the records that wait to be read.
func (s *Stream) Queued() uint64 {
	if s.closed {
		return 0
	}
	return s.transport.queued()
}

// Close releases the buffers and whatever is queued in them.
func (s *Stream) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.transport.close()
	if s.failures != nil {
		err = errors.Join(err, s.failures.Close())
	}
	return err
}
