package script

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/memory"
)

// A Consumer is a resource with events for the script, such as a stream.
type Consumer interface {
	// Deliver handles the events queued before the call, and must return even
	// if more keep coming.
	Deliver(thread *starlark.Thread) error
}

// An Unhurried consumer may have nothing that is urgent. It runs none of the script's code then.
type Unhurried interface {
	Consumer
	Unhurried() bool
}

// A Server is a resource that answers requests without running the script's
// code, so it may do that between cells too.
type Server interface {
	// Serve answers the requests that are waiting.
	Serve(ctx context.Context)
}

// pollInterval bounds how late an event is delivered. Probes wake the reader
// only when a buffer fills up, because a wake-up costs the traced process
// microseconds.
const pollInterval = 20 * time.Millisecond

// restInterval takes its place while every consumer is unhurried, as in a script that only counts.
const restInterval = 500 * time.Millisecond

func (s *State) canRest() bool {
	return !slices.ContainsFunc(s.Resources(), func(resource io.Closer) bool {
		_, consumes := resource.(Consumer)
		unhurried, ok := resource.(Unhurried)
		return consumes && (!ok || !unhurried.Unhurried())
	})
}

type waiting struct {
	wake       chan struct{}
	delivering bool
	onStop     atomic.Pointer[context.CancelFunc]
	// failed is the consumer whose callback last gave an error, failure. It
	// becomes fatal if that error ends the script or the cell.
	failed, fatal *owned
	failure       error
}

// Wake has a waiting script deliver events now.
func (s *State) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Woken receives after Wake, for a front end that is not in Wait.
func (s *State) Woken() <-chan struct{} { return s.wake }

// Serve has each Server answer its requests.
func (s *State) Serve(ctx context.Context) {
	for _, resource := range s.Resources() {
		if server, ok := resource.(Server); ok {
			server.Serve(ctx)
		}
	}
}

// InCallback reports whether Deliver is running.
func (s *State) InCallback() bool { return s.delivering }

// Deliver hands queued events to their callbacks. Inside a callback it does
// nothing, so that events stay in order.
func (s *State) Deliver(thread *starlark.Thread) error { return s.deliverExcept(thread, nil) }

// NoteOutcome takes the error that a script or a cell ended with, or nil. A
// callback that ended it, by failing or by exit, is not called as the scope ends.
func (s *State) NoteOutcome(err error) {
	s.fatal = nil
	if errors.Is(err, s.failure) {
		s.fatal = s.failed
	}
	s.failed, s.failure = nil, nil
}

func (s *State) deliverExcept(thread *starlark.Thread, except *owned) (err error) {
	if s.delivering {
		return nil
	}
	defer fault.Recover(&err)
	s.delivering = true
	defer func() { s.delivering = false }()
	for _, entry := range s.since(0) {
		// An earlier callback may have closed this one.
		if consumer, ok := entry.resource.(Consumer); ok && entry != except && !entry.released.Load() {
			if err := consumer.Deliver(thread); err != nil {
				s.failed, s.failure = entry, err
				return err
			}
		}
	}
	return nil
}

// Wait delivers events until done is closed, and once more after. It fails if
// a callback fails or the statement is cancelled.
func (s *State) Wait(thread *starlark.Thread, done <-chan struct{}) error {
	ctx, start := Context(thread), time.Now()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	if s.canRest() {
		poll.Reset(restInterval)
		defer memory.Rest()()
	}
	for {
		_ = s.Flush() // a failure ends ctx
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-done:
			return s.Deliver(thread)
		case <-s.wake:
		case <-poll.C:
			s.releaseUnheldIfIdle(start)
		}
		if err := s.Deliver(thread); err != nil {
			return err
		}
	}
}

// CatchStop returns a context that the next Ctrl-C or SIGTERM ends in place of
// the script, until release is called.
func (s *State) CatchStop() (stopped context.Context, release func()) {
	stopped, stop := context.WithCancel(context.Background())
	outer := s.onStop.Swap(&stop)
	return stopped, func() {
		s.onStop.Store(outer)
		stop()
	}
}

// Interrupt reports whether CatchStop took this signal. If not, the caller
// cancels the statement.
func (s *State) Interrupt() bool {
	stop := s.onStop.Swap(nil)
	if stop != nil {
		(*stop)()
	}
	return stop != nil
}
