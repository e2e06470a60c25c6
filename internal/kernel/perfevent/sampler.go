package perfevent

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/perfring"
)

// A Sampler is an event that samples on one CPU, and counts the samples that
// the kernel withholds. It is safe for concurrent use.
type Sampler struct {
	File *os.File

	event  Event
	period uint64

	mutex sync.Mutex
	// ring holds the kernel's records. It is nil if there can be none, and after Close.
	ring   *perfring.Ring
	pauses pauses
}

// recordPages has room for a second of throttling at every tick of the fastest clock.
const recordPages = 16

// OpenSampler opens an event that samples, disabled. Options need a Period,
// also beside a Frequency.
func (e Event) OpenSampler(o Options) (*Sampler, error) {
	s := &Sampler{event: e, period: o.Period}
	// The kernel throttles only samples that come by an interrupt.
	throttled := e.IsClock() || !e.IsSoftware() && !e.is(unix.PERF_TYPE_BREAKPOINT)
	if throttled {
		o.wakeAt = uint32(recordPages * os.Getpagesize() / 8)
	}
	var err error
	if s.File, err = e.Open(o); err != nil || !throttled {
		return s, err
	}
	s.ring, err = perfring.Map(int(s.File.Fd()), recordPages*os.Getpagesize())
	if err != nil {
		s.File.Close()
		return nil, fmt.Errorf("lock %d KiB for each CPU (see ulimit -l): %w", recordPages*os.Getpagesize()>>10, err)
	}
	raw, _ := s.File.SyscallConn() // the file is not nil
	go func() {
		_ = raw.Read(func(uintptr) bool { // closing the file ends it
			s.readRecords()
			return false
		})
	}()
	return s, nil
}

// readRecords brings the pauses up to date, and returns them.
func (s *Sampler) readRecords() pauses {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.ring != nil {
		s.ring.Drain(s.noteRecord)
	}
	return s.pauses
}

func (s *Sampler) noteRecord(record perfring.Record) {
	const timeAt = 8
	if record.Type() != unix.PERF_RECORD_SAMPLE { // a sample may be only a header
		s.pauses.note(record.Type(), record.Uint64(timeAt))
	}
}

// Withheld counts the samples that fell due while the event was throttled, or
// had no hardware counter. Now is the kernel's monotonic time.
func (s *Sampler) Withheld(now uint64) (uint64, error) {
	paused := s.readRecords().until(now)
	if s.event.IsSoftware() {
		return paused / s.period, nil // only clocks pause, and they count nanoseconds
	}
	reading, err := s.event.read(s.File)
	return reading.uncounted(paused) / s.period, err
}

// uncounted estimates the events that a hardware counter did not see, from
// their rate while it ran. A throttled counter stops, but is said to be running.
func (r Reading) uncounted(paused uint64) uint64 {
	if r.Running <= paused {
		return 0
	}
	counting := r.Running - paused
	return uint64(float64(r.Value) * float64(r.Enabled-counting) / float64(counting))
}

// Close ends the event.
func (s *Sampler) Close() (err error) {
	s.mutex.Lock()
	if s.ring != nil {
		err, s.ring = s.ring.Close(), nil
	}
	s.mutex.Unlock()
	return errors.Join(err, s.File.Close())
}

// pauses adds up the nanoseconds for which an event was throttled.
type pauses struct {
	ended uint64
	// since is when the present pause began, or 0.
	since uint64
}

func (p *pauses) note(record uint32, time uint64) {
	switch record {
	case unix.PERF_RECORD_THROTTLE:
		p.since = time
	case unix.PERF_RECORD_UNTHROTTLE:
		p.ended, p.since = p.until(time), 0
	case unix.PERF_RECORD_LOST: // perhaps the end of this pause
		p.since = 0
	}
}

func (p pauses) until(now uint64) uint64 {
	if p.since == 0 || now < p.since {
		return p.ended
	}
	return p.ended + now - p.since
}
