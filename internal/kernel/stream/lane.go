package stream

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

var (
	errCPUsChanging = errors.New("CPUs keep going offline or online")
	errLockedMemory = errors.New("that is more memory than this user may lock; lower size= or raise ulimit -l")
)

// buffers are a perf buffer for each CPU that was online when they were made.
type buffers interface {
	// descriptors gives each CPU's perf event.
	descriptors() map[int]int
	// drain empties the buffers. A record is valid only during its visit.
	drain(visit func(cpu int, time uint64, record []byte)) error
	// dropped is the number of losses that the kernel reports.
	dropped() uint64
	close() error
}

// A lane is a perf event array, and the buffers that are in it now.
type lane struct {
	array   *bpfmap.Map
	options Options
	open    func(Options) (buffers, error)
	buffers buffers
	retired uint64 // the drops of earlier buffers
}

// newLane takes over array, or makes one if that is nil.
func newLane(array *bpfmap.Map, o Options, open func(Options) (buffers, error)) (_ *lane, err error) {
	if array == nil {
		if array, err = bpfmap.New(bpfmap.Spec{Type: ebpf.PerfEventArray, Name: o.Name}); err != nil {
			return nil, err
		}
	}
	l := &lane{array: array, options: o, open: open}
	if err := l.renew(nil); err != nil {
		_ = l.close()
		return nil, err
	}
	return l, nil
}

// renew puts fresh buffers in the array, for the CPUs that are online now, and
// visits what the old ones hold. The kernel ends an offline CPU's for good.
func (l *lane) renew(visit func(cpu int, time uint64, record []byte)) (err error) {
	const attempts, pause = 50, 20 * time.Millisecond
	fresh, err := l.open(l.options)
	for attempt := 1; errors.Is(err, errCPUsChanging) && attempt < attempts; attempt++ {
		time.Sleep(pause)
		fresh, err = l.open(l.options)
	}
	if err != nil {
		return errno.Explain(err, fmt.Sprintf("make a perf buffer of %d bytes for each CPU", l.options.Size))
	}
	old := l.buffers
	if old == nil {
		return l.install(fresh)
	}
	err = bpfmap.Redirect(func() error { return l.install(fresh) })
	if l.buffers == old {
		return errors.Join(err, fresh.close())
	}
	l.retired += old.dropped()
	return errors.Join(err, old.drain(visit), old.close())
}

func (l *lane) install(fresh buffers) error {
	l.buffers = fresh
	for cpu, fd := range fresh.descriptors() {
		if err := l.array.Update(bpfmap.Slot(uint32(cpu)), bpfmap.Slot(uint32(fd))); err != nil {
			return errno.Explain(err, fmt.Sprintf("give CPU %d its perf buffer", cpu))
		}
	}
	return nil
}

func (l *lane) dropped() uint64 { return l.retired + l.buffers.dropped() }

func (l *lane) close() (err error) {
	if l == nil {
		return nil
	}
	if l.buffers != nil {
		err = l.buffers.close()
	}
	return errors.Join(err, l.array.Close())
}

// A follower renews lanes when a CPU comes online. Its mutex guards them, as
// that happens in the background.
type follower struct {
	sync.Mutex
	renew    func() error
	census   cpus.Census
	listener io.Closer
	failure  error // not yet reported
}

// follow opens the first lanes, and from then on calls renew with the mutex held.
func (f *follower) follow(open, renew func() error) (err error) {
	// Where a sandbox hides the news, each read still catches up.
	f.listener, err = cpus.OnHotplug(func() {
		f.Lock()
		defer f.Unlock()
		f.failure = f.catchUp()
	})
	if errno.IsExhaustion(err) {
		return errno.Explain(err, "listen for CPUs that come online")
	}
	f.Lock()
	defer f.Unlock()
	census := cpus.TakeCensus(nil)
	if err = open(); err == nil {
		f.census, f.renew = census, renew
	}
	return err
}

// catchUp needs the mutex. It reports each failure once, so that the other CPUs' records can still be read.
func (f *follower) catchUp() error {
	err := f.failure
	f.failure = nil
	if arrived := f.census.Arrived(); len(arrived) > 0 {
		f.census = cpus.TakeCensus(nil)
		if failure := f.renew(); failure != nil {
			return fmt.Errorf("CPU %s came online: %w", cpus.Format(arrived), failure)
		}
	}
	return err
}

func (f *follower) stop() error {
	if f.listener == nil {
		return nil
	}
	return f.listener.Close()
}
