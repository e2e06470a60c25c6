package script

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// A Producer is a resource that causes events, such as a link or a child.
type Producer interface {
	// Stop ends the events. Close is still called, after the last delivery.
	Stop() error
}

// A SlowProducer waits in the kernel when it stops. Several stop at once, so
// Stop must touch nothing that it shares.
type SlowProducer interface {
	Producer
	StopsSlowly()
}

// A LossReporter is a resource that can drop or miss things.
type LossReporter interface {
	// UnseenLosses describes each loss that the script has not looked at.
	UnseenLosses() []string
}

type owned struct {
	resource io.Closer
	sequence int
	released atomic.Bool
	// holder returns nil once nothing refers to the resource's value. It is nil
	// itself for a resource that stays until its scope ends.
	holder func() any
}

// Own has the session close resource at the end of the current scope, which
// also keeps the garbage collector from closing its descriptors. The resource
// may be a Producer, a Consumer or a LossReporter too.
func (s *State) Own(resource io.Closer) { s.own(&owned{resource: resource}) }

func (s *State) own(entry *owned) {
	entry.sequence = int(s.marks().next())
	s.owning.Lock()
	defer s.owning.Unlock()
	s.resources = append(s.resources, entry)
}

// OwnAnew is Own for a resource that may be owned already, and makes it the newest.
func (s *State) OwnAnew(resource io.Closer) {
	s.disown(resource)
	s.Own(resource)
}

// OwnForSession is Own for what is closed last, whichever scope first needs it.
func (s *State) OwnForSession(resource io.Closer) {
	s.owning.Lock()
	defer s.owning.Unlock()
	s.resources = slices.Insert(s.resources, 0, &owned{resource: resource})
}

// Release closes an owned resource early. A second call does nothing.
func (s *State) Release(resource io.Closer) error {
	if handle, ok := resource.(Handle); ok {
		resource = handle.Resource()
	}
	if !s.disown(resource) {
		return nil
	}
	return s.close(resource)
}

func (s *State) disown(resource io.Closer) bool {
	s.owning.Lock()
	defer s.owning.Unlock()
	for i, entry := range slices.Backward(s.resources) {
		if entry.resource == resource {
			entry.released.Store(true)
			s.resources = slices.Delete(s.resources, i, i+1)
			return true
		}
	}
	return false
}

// Resources lists what the session owns, oldest first.
func (s *State) Resources() []io.Closer {
	var resources []io.Closer
	for _, entry := range s.since(0) {
		resources = append(resources, entry.resource)
	}
	return resources
}

// BeforeRelease shows watch each resource just before it is closed, until stop is called.
func (s *State) BeforeRelease(watch func(io.Closer)) (stop func()) {
	s.releaseWatchers = append(s.releaseWatchers, &watch)
	return func() {
		s.releaseWatchers = slices.DeleteFunc(s.releaseWatchers, func(w *func(io.Closer)) bool { return w == &watch })
	}
}

// Mark is the start of a scope, such as a test or a benchmark round. The zero
// Mark is the start of the session.
type Mark int

// marks puts scopes and resources in one order.
type marks struct{ last, lastScope Mark }

func (s *State) marks() *marks { return Shared(s, func() *marks { return new(marks) }) }

func (m *marks) next() Mark {
	m.last++
	return m.last
}

// Mark starts a scope.
func (s *State) Mark() Mark {
	m := s.marks()
	m.lastScope = m.next()
	return m.lastScope
}

// LastMark is the start of the newest scope, which may have ended. All that is
// made while it stays the same is released together.
func (s *State) LastMark() Mark { return s.marks().lastScope }

// ReleaseSince ends a scope: it stops the producers made since mark, delivers
// the events still queued, warns of unseen losses and closes everything made
// since, newest first. With a nil thread no callback runs.
func (s *State) ReleaseSince(thread *starlark.Thread, mark Mark) error {
	errs := stopAll(s.since(mark))
	if thread != nil {
		errs = append(errs, s.deliverExcept(thread, s.fatal))
	}
	for _, entry := range slices.Backward(s.since(mark)) {
		errs = append(errs, s.Release(entry.resource))
	}
	return errors.Join(errs...)
}

// mostStopping bounds the threads that wait in the kernel at once.
const mostStopping = 64

// stopAll stops producers newest first, but slow neighbours together.
func stopAll(entries []*owned) []error {
	errs := make([]error, len(entries))
	room := make(chan struct{}, mostStopping)
	var slow sync.WaitGroup
	for i, entry := range slices.Backward(entries) {
		switch producer := entry.resource.(type) {
		case SlowProducer:
			room <- struct{}{}
			slow.Go(func() {
				errs[i] = stop(producer)
				<-room
			})
		case Producer:
			slow.Wait()
			errs[i] = stop(producer)
		}
	}
	slow.Wait()
	return errs
}

func stop(producer Producer) (err error) {
	defer fault.Recover(&err)
	return producer.Stop()
}

func (s *State) since(mark Mark) []*owned {
	s.owning.Lock()
	defer s.owning.Unlock()
	first, _ := slices.BinarySearchFunc(s.resources, int(mark), func(o *owned, m int) int { return o.sequence - m })
	return slices.Clone(s.resources[first:])
}

func (s *State) close(resource io.Closer) (err error) {
	defer fault.Recover(&err)
	for _, watcher := range s.releaseWatchers {
		(*watcher)(resource)
	}
	if reporter, ok := resource.(LossReporter); ok {
		for _, loss := range reporter.UnseenLosses() {
			// A reader of stdout that has left, as head does, has asked for no more.
			if !errors.Is(s.Flush(), syscall.EPIPE) {
				s.Warnf("%s", loss)
			}
		}
	}
	return resource.Close()
}
