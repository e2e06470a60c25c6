package script

import (
	"io"
	"runtime"
	"slices"
	"time"
	"weak"
)

// A Handle is a script's value whose resource is another object, so that the
// session can own the resource and still tell when the value has gone.
type Handle interface {
	Resource() io.Closer
}

// A Backlog is a Consumer that may have events left for its callback.
type Backlog interface {
	// Pending reports whether Deliver has any to hand over.
	Pending() bool
}

// OwnWhileHeld is Own for a resource that is released sooner if nothing refers
// to holder any more. The resource must not refer to holder.
//
// Go's collector is the judge of that, as only it sees Starlark's operand stacks
// and the variables of a program that embeds bpfsh.
func OwnWhileHeld[T any](s *State, resource io.Closer, holder *T) {
	c := s.collector()
	if c.made++; c.made >= max(fewestBetweenCollections, c.survivors/2) {
		s.ReleaseUnheld()
	}
	pointer := weak.Make(holder)
	s.own(&owned{resource: resource, holder: func() any {
		if value := pointer.Value(); value != nil {
			return value
		}
		return nil
	}})
}

// Keep holds a value until the end of its scope, for one that can be reached in
// a way that the session does not see, as through a pin.
func (s *State) Keep(holder any) {
	for _, entry := range s.since(0) {
		if entry.holder != nil && entry.holder() == holder {
			entry.holder = func() any { return holder }
		}
	}
}

const (
	// fewestBetweenCollections is how many values a loop makes for each collection.
	fewestBetweenCollections = 8
	// A collection that is slow, as over a heap of gigabytes, is followed by a
	// rest of so many times its length.
	slowCollection = 200 * time.Millisecond
	restFactor     = 4
)

type collector struct {
	made, survivors int // since the last collection, and of it
	restsUntil      time.Time
}

func (s *State) collector() *collector { return Shared(s, func() *collector { return new(collector) }) }

// ReleaseUnheld finds and releases what nothing refers to any more. It runs
// none of the script's code.
func (s *State) ReleaseUnheld() {
	c, start := s.collector(), time.Now()
	mayGo := func(entry *owned) bool { return entry.holder != nil }
	if start.Before(c.restsUntil) || !slices.ContainsFunc(s.since(0), mayGo) {
		return
	}
	runtime.GC()
	if took := time.Since(start); took > slowCollection {
		c.restsUntil = time.Now().Add(restFactor * took)
	}
	c.made, c.survivors = 0, s.releaseCollected()
	_ = s.Flush() // a failure is kept for the next write
}

// releaseCollected releases the resources whose holders the collector has freed.
func (s *State) releaseCollected() (survivors int) {
	for _, entry := range slices.Backward(s.since(0)) {
		if entry.holder == nil {
			continue
		}
		if backlog, ok := entry.resource.(Backlog); entry.holder() != nil || ok && backlog.Pending() {
			survivors++
		} else if err := s.Release(entry.resource); err != nil {
			s.Warnf("%v", err)
		}
	}
	return survivors
}
