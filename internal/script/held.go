package script

import (
	"io"
	"runtime"
	"runtime/metrics"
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
	// Entrust leaves the callback with the holder alone, since it may refer to
	// that. Reclaim takes it back, if the holder is still there.
	Entrust(holder any)
	Reclaim(holder any)
}

// OwnWhileHeld is Own for a resource that is released sooner if nothing refers
// to holder any more. The resource must not refer to holder.
//
// Go's collector is the judge of that, as only it sees Starlark's operand stacks
// and the variables of a program that embeds bpfsh.
func OwnWhileHeld[T any](s *State, resource io.Closer, holder *T) {
	c := s.collector()
	if c.made >= max(fewestBetweenCollections, c.survivors/2) {
		s.ReleaseUnheld()
	}
	c.made++
	pointer := weak.Make(holder)
	s.own(&owned{resource: resource, holder: func() any {
		if value := pointer.Value(); value != nil {
			return value
		}
		return nil
	}})
}

// Keep holds a resource's holder until the resource is released. It is for one
// that can be reached in a way that the session does not see, as through a pin.
func (s *State) Keep(resource io.Closer) {
	for _, entry := range s.since(0) {
		if entry.resource == resource && entry.holder != nil {
			holder := entry.holder()
			entry.holder = func() any { return holder }
		}
	}
}

const (
	// fewestBetweenCollections is how many values a loop makes for each collection.
	fewestBetweenCollections = 8
	// longWait is after how long a wait makes time for a collection.
	longWait = time.Second
	// A collection that has to scan a large heap is followed by a rest of so
	// many times its length.
	largeHeap  = 64 << 20
	restFactor = 4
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
	if start.Before(c.restsUntil) {
		return
	}
	if c.made, c.survivors = 0, 0; !slices.ContainsFunc(s.since(0), mayGo) {
		return
	}
	s.collect()
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	if metrics.Read(scanned); scanned[0].Value.Uint64() > largeHeap {
		c.restsUntil = time.Now().Add(restFactor * time.Since(start))
	}
	c.survivors = s.releaseCollected()
	_ = s.Flush() // a failure is kept for the next write
}

func (s *State) collect() {
	for _, entry := range s.since(0) {
		if backlog, ok := entry.resource.(Backlog); ok && entry.holder != nil && !backlog.Pending() {
			backlog.Entrust(entry.holder())
			defer func() { backlog.Reclaim(entry.holder()) }()
		}
	}
	runtime.GC()
}

// releaseUnheldIfIdle is for a script that has made its values and now only waits.
func (s *State) releaseUnheldIfIdle(since time.Time) {
	if s.collector().made > 0 && time.Since(since) > longWait {
		s.ReleaseUnheld()
	}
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
