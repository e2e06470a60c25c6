package perfevent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// A Group counts events that the kernel schedules together, from the moment
// that it is opened. It is safe for concurrent use.
type Group struct {
	Counters []*Counter
	// MayMissThreads is set if its process kept starting threads while it opened.
	MayMissThreads bool
	// MissesLaterCPUs is set if a sandbox hides the news of CPUs that come online.
	MissesLaterCPUs bool

	scope    Scope
	anchor   Event
	listener io.Closer

	mutex     sync.Mutex
	instances []instance
	census    cpus.Census // nil unless it follows CPUs
	// failure says why a CPU that came online is not counted.
	failure error
	closed  bool
}

// An instance is the group in one place, with a file for each counter.
type instance struct {
	place
	thread int
	files  []*os.File
}

func (in instance) close() (err error) {
	for _, file := range slices.Backward(in.files) {
		err = errors.Join(err, file.Close())
	}
	return err
}

// OpenGroup starts counting one or more events.
func OpenGroup(events []Event, scope Scope) (*Group, error) {
	if scope.CPUs != nil {
		scope.CPUs = slices.Compact(slices.Sorted(slices.Values(scope.CPUs)))
		if err := cpus.CheckOnline(scope.CPUs...); err != nil {
			return nil, err
		}
	}
	if err := scope.check(events); err != nil {
		return nil, err
	}
	g := &Group{scope: scope, anchor: anchorOf(events)}
	for i, event := range events {
		g.Counters = append(g.Counters, &Counter{group: g, index: i, event: event})
	}
	open := g.openCPUs
	if scope.PID != 0 {
		open = g.openThreads
	}
	if err := open(); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Group) openCPUs() (err error) {
	follows := !g.anchor.isShared() // the kernel moves those to another CPU of their package
	if follows {
		if g.listener, err = cpus.OnHotplug(g.afterHotplug); errno.IsExhaustion(err) {
			return fmt.Errorf("listen for CPUs that come online: %w", err)
		}
		g.MissesLaterCPUs = err != nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.listener != nil {
		g.census = cpus.TakeCensus(g.scope.CPUs)
	}
	ids := g.scope.CPUs
	if ids == nil {
		if ids, err = cpus.Online(); err != nil {
			return err
		}
	}
	if err = g.openOn(ids, 0); err == nil && len(g.instances) == 0 {
		return fault.Unsupportedf("the PMU of %s has no CPU that is online", g.anchor.Name)
	}
	return err
}

func (g *Group) afterHotplug() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.followCPUs()
}

// followCPUs opens the group again on each CPU that has come online, since the
// kernel ends a CPU's events for good when it goes offline.
func (g *Group) followCPUs() {
	for _, cpu := range g.census.Arrived() {
		now := cpus.TakeCensus([]int{cpu})
		switch err := g.reopen(cpu); {
		case errors.Is(err, unix.ENODEV): // it is still on its way in
		case err != nil && !g.cgroupIsGone():
			g.failure = fmt.Errorf("CPU %d came online, and is not counted: %w", cpu, err)
		case g.anchor.Covers(cpu):
			g.census[cpu] = now[cpu]
		}
	}
}

func (g *Group) cgroupIsGone() bool {
	if g.scope.Cgroup == nil {
		return false
	}
	file, err := g.scope.Cgroup.File()
	if err == nil {
		file.Close()
	}
	return err != nil
}

func (g *Group) reopen(cpu int) error {
	old := slices.IndexFunc(g.instances, func(in instance) bool { return in.cpu == cpu })
	before := len(g.instances)
	if err := g.openOn([]int{cpu}, 0); err != nil || len(g.instances) == before {
		return err
	}
	var err error
	if old >= 0 {
		for _, counter := range g.Counters {
			err = errors.Join(err, counter.retire(g.instances[old]))
		}
		err = errors.Join(err, g.instances[old].close())
		g.instances = slices.Delete(g.instances, old, old+1)
	}
	for _, counter := range g.Counters {
		err = errors.Join(err, counter.publish(cpu))
	}
	return err
}

// openThreads starts again if a thread appears meanwhile, for nothing tells
// whether that one inherited its maker's event or came too early to.
func (g *Group) openThreads() error {
	const attempts = 5
	process, err := pidns.Find(g.scope.PID)
	if err != nil {
		return err
	}
	ids := g.scope.CPUs
	if ids == nil {
		ids = []int{AnyCPU}
	}
	threads := process.Threads()
	for range attempts {
		_ = g.closeInstances()
		opened := map[int]bool{}
		for _, thread := range threads {
			if err := g.openOn(ids, thread); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			opened[thread] = true
		}
		threads = process.Threads()
		if g.MayMissThreads = slices.ContainsFunc(threads, func(thread int) bool { return !opened[thread] }); !g.MayMissThreads {
			break
		}
	}
	if len(g.instances) == 0 {
		return fmt.Errorf("no running process has the pid %d", g.scope.PID)
	}
	return nil
}

// openOn adds instances on these CPUs, for one thread or with 0 for all.
func (g *Group) openOn(ids []int, thread int) (err error) {
	options := Options{Thread: thread, Inherit: thread != 0}
	if g.scope.Cgroup != nil {
		if options.Cgroup, err = g.scope.Cgroup.File(); err != nil {
			return err
		}
		defer options.Cgroup.Close()
	}
	for _, at := range g.anchor.placesOn(ids) {
		in := instance{place: at, thread: thread}
		if err := g.open(&in, options); err != nil {
			_ = in.close()
			return err
		}
		g.instances = append(g.instances, in)
	}
	return nil
}

func (g *Group) open(in *instance, options Options) error {
	several := len(g.Counters) > 1
	options.CPU, options.disabled = in.cpu, several
	for _, counter := range g.Counters {
		encodings := counter.event.Encodings // as many as the anchor has, or one for everywhere
		file, err := counter.event.openAs(encodings[min(in.encoding, len(encodings)-1)], options)
		if err != nil {
			return err
		}
		in.files = append(in.files, file)
		options.leader, options.disabled = in.files[0], false
	}
	if several {
		return Enable(in.files[0])
	}
	return nil
}

func (g *Group) closeInstances() (err error) {
	for _, in := range g.instances {
		err = errors.Join(err, in.close())
	}
	g.instances = nil
	return err
}

// Close stops counting.
func (g *Group) Close() (err error) {
	if g.listener != nil {
		err = g.listener.Close()
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	for _, counter := range g.Counters {
		err = errors.Join(err, counter.array.Close())
	}
	return errors.Join(err, g.closeInstances())
}
