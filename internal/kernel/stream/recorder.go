package stream

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
)

// Recording is what probes need to write to a stream that overwrites. Such
// buffers cannot be read while they are written, so there are two halves.
type Recording struct {
	// Half's word is the index of the half to write to.
	Half   *bpfmap.Global
	Arrays [2]*bpfmap.Map
	// Sent counts the records written. Each of CPUs ids has a word for each half,
	// and they are Stride bytes apart so that no two share a cache line.
	Sent         *bpfmap.Global
	CPUs, Stride int
}

// recorder keeps the newest records. What it gives has no gaps: it drops whatever
// is older than a record that was overwritten, even on another CPU.
type recorder struct {
	follower
	Recording
	size        int
	lanes       [2]*lane
	active      int
	counted     [2][]uint64 // for each half and CPU, Sent as it was last collected
	kept        batch
	overwritten uint64

	// Only the reading goroutine uses these.
	ready  batch
	failed error
}

func openRecorder(o Options) (transport, error) {
	r := &recorder{size: o.Size}
	if err := r.follow(func() error { return r.open(o) }, r.renewLanes); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *recorder) open(o Options) error {
	possible, err := cpus.Possible()
	if err != nil {
		return err
	}
	r.CPUs, r.Stride = slices.Max(possible)+1, 64
	if r.Half, err = bpfmap.NewGlobal(o.Name+"_half", bpfmap.Words(1), 0); err != nil {
		return err
	}
	if r.Sent, err = bpfmap.NewGlobal(o.Name+"_sent", bpfmap.Words(r.CPUs*r.Stride/8), 0); err != nil {
		return err
	}
	for half := range r.lanes {
		if r.lanes[half], err = newLane(nil, o, openStamped); err != nil {
			return err
		}
		r.Arrays[half], r.counted[half] = r.lanes[half].array, make([]uint64, r.CPUs)
	}
	return nil
}

// renewLanes renews each half while it is idle, and so empty.
func (r *recorder) renewLanes() error {
	renewIdle := func() error { return r.lanes[1-r.active].renew(func(int, uint64, []byte) {}) }
	return errors.Join(renewIdle(), r.turn(), renewIdle())
}

// uncollected gives how many records each CPU has written to a half since it was last collected.
func (r *recorder) uncollected(half int) ([]uint64, error) {
	words, err := r.Sent.Get()
	if err != nil {
		return nil, err
	}
	sent := make([]uint64, r.CPUs)
	for cpu := range sent {
		sent[cpu] = binary.NativeEndian.Uint64(words[cpu*r.Stride+half*8:]) - r.counted[half][cpu]
	}
	return sent, nil
}

// turn sends probes to the other half, and collects the one that they have left.
func (r *recorder) turn() error {
	half := r.active
	err := bpfmap.Redirect(func() error { return r.Half.Set(binary.NativeEndian.AppendUint64(nil, uint64(1-half))) })
	if err != nil {
		return err
	}
	r.active = 1 - half
	r.kept.compact()
	before, found, oldest := r.kept.len(), make([]uint64, r.CPUs), make([]uint64, r.CPUs)
	err = r.lanes[half].buffers.drain(func(cpu int, time uint64, record []byte) {
		found[cpu], oldest[cpu] = found[cpu]+1, time
		r.kept.add(time, record)
	})
	slices.Reverse(r.kept.entries[before:]) // each buffer gives its newest first
	r.kept.sort()
	sent, sentErr := r.uncollected(half)
	var whole uint64 // the time from which no record is missing
	for cpu, n := range sent {
		if r.counted[half][cpu] += n; n > found[cpu] {
			r.overwritten += n - found[cpu]
			whole = max(whole, oldest[cpu])
		}
	}
	r.trim(whole, r.size*len(r.lanes[half].buffers.descriptors()))
	return errors.Join(err, sentErr)
}

// trim drops the records before a time, and then the oldest until the rest fit in room bytes.
func (r *recorder) trim(from uint64, room int) {
	for held := len(r.kept.data); r.kept.len() > 0 && (held > room || r.kept.entries[r.kept.first].time < from); {
		held -= len(r.kept.take())
		r.overwritten++
	}
}

// collect needs the mutex.
func (r *recorder) collect() error {
	if err := r.catchUp(); err != nil {
		return err
	}
	sent, err := r.uncollected(r.active)
	if err != nil || slices.Max(sent) == 0 {
		return err
	}
	return r.turn()
}

func (r *recorder) countOverwritten() (uint64, error) {
	r.Lock()
	defer r.Unlock()
	err := r.collect()
	return r.overwritten, err
}

func (r *recorder) begin() {
	r.Lock()
	defer r.Unlock()
	r.failed = r.collect()
	r.ready.compact()
	r.ready.takeAll(&r.kept)
}

func (r *recorder) next() (_ []byte, err error) {
	if r.failed == nil && r.ready.len() > 0 {
		return r.ready.take(), nil
	}
	return nil, r.failed
}

// Nothing waits for delivery: a recorder's records are there in case they are wanted.
func (r *recorder) empty() bool    { return true }
func (r *recorder) queued() uint64 { return 0 }

func (r *recorder) forProbes() (*bpfmap.Map, error) { return r.Arrays[0], nil }

func (r *recorder) forHandWritten() (*bpfmap.Map, error) {
	return nil, errors.New("only emit in a compiled probe can write to a stream that overwrites")
}

func (r *recorder) dropped() uint64   { return 0 }
func (r *recorder) uncounted() string { return "" }

func (r *recorder) close() error {
	err := errors.Join(r.stop(), r.lanes[0].close(), r.lanes[1].close())
	for _, global := range []*bpfmap.Global{r.Half, r.Sent} {
		if global != nil {
			err = errors.Join(err, global.Close())
		}
	}
	return err
}
