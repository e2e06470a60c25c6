package stream

import (
	"errors"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
)

// perfQueue merges perf buffers by time. Compiled probes and hand-written code
// each have a lane, as their records differ. A lane is open only while it has a use.
type perfQueue struct {
	follower
	options           Options
	stamped, timed    *lane
	stampedIsInUse    bool
	arrived           batch // what has left the kernel and is not yet in ready
	missedHandWritten bool  // a CPU was without a timed buffer for a moment

	// Only the reading goroutine uses these.
	ready  batch
	behind bool // this pass has yet to fetch
	failed error
}

// openPerf takes over existing, which may be nil.
func openPerf(existing *bpfmap.Map, o Options) (transport, error) {
	p := &perfQueue{options: o}
	err := p.follow(func() (err error) {
		if existing != nil {
			p.timed, err = newLane(existing, o, openTimed)
		} else {
			p.stamped, err = newLane(nil, o, openStamped)
		}
		return err
	}, p.renewLanes)
	if err != nil {
		return nil, errors.Join(err, existing.Close(), p.close())
	}
	return p, nil
}

func (p *perfQueue) lanes() (open []*lane) {
	for _, l := range []*lane{p.stamped, p.timed} {
		if l != nil {
			open = append(open, l)
		}
	}
	return open
}

func (p *perfQueue) keep(_ int, time uint64, record []byte) { p.arrived.add(time, record) }

func (p *perfQueue) renewLanes() (err error) {
	p.missedHandWritten = p.timed != nil
	for _, l := range p.lanes() {
		err = errors.Join(err, l.renew(p.keep))
	}
	return err
}

func (p *perfQueue) forProbes() (_ *bpfmap.Map, err error) {
	p.Lock()
	defer p.Unlock()
	if p.stamped == nil {
		if p.stamped, err = newLane(nil, p.options, openStamped); err != nil {
			return nil, err
		}
	}
	p.stampedIsInUse = true
	return p.stamped.array, nil
}

func (p *perfQueue) forHandWritten() (_ *bpfmap.Map, err error) {
	p.Lock()
	defer p.Unlock()
	if !p.stampedIsInUse {
		err, p.stamped = p.stamped.close(), nil
	}
	if err == nil && p.timed == nil {
		p.timed, err = newLane(nil, p.options, openTimed)
	}
	if err != nil {
		return nil, err
	}
	return p.timed.array, nil
}

// fetch moves what the kernel holds to ready. The next pass reports a failure.
func (p *perfQueue) fetch() {
	p.Lock()
	defer p.Unlock()
	p.failed = errors.Join(p.failed, p.catchUp())
	for _, l := range p.lanes() {
		p.failed = errors.Join(p.failed, l.buffers.drain(p.keep))
	}
	if p.ready.compact(); p.ready.len() == 0 {
		p.ready, p.arrived = p.arrived, p.ready
	} else {
		p.ready.takeAll(&p.arrived)
		p.arrived.compact()
	}
	p.ready.sort()
}

// begin leaves new records in the kernel while a buffer's worth of old ones is
// unread, so that passes which end early do not pile them up.
func (p *perfQueue) begin() {
	p.ready.compact()
	if p.behind = len(p.ready.data) >= p.options.Size; !p.behind {
		p.fetch()
	}
}

func (p *perfQueue) next() (_ []byte, err error) {
	if p.ready.len() == 0 && p.behind {
		p.begin()
	}
	if p.ready.len() > 0 {
		return p.ready.take(), nil
	}
	err, p.failed = p.failed, nil
	return nil, err
}

func (p *perfQueue) empty() bool {
	if p.ready.len() == 0 {
		p.fetch()
	}
	return p.ready.len() == 0
}

func (p *perfQueue) queued() uint64 {
	p.fetch()
	return uint64(p.ready.len())
}

func (p *perfQueue) dropped() (total uint64) {
	p.Lock()
	defer p.Unlock()
	for _, l := range p.lanes() {
		total += l.dropped()
	}
	return total
}

func (p *perfQueue) uncounted() string {
	p.Lock()
	defer p.Unlock()
	if !p.missedHandWritten {
		return ""
	}
	return "had no buffer on a CPU for a moment after it came online, and the kernel does not count what assembly or an object then drops"
}

func (p *perfQueue) close() error { return errors.Join(p.stop(), p.stamped.close(), p.timed.close()) }
