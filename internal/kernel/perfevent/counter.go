package perfevent

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// ErrClosed is the error of any use of a closed counter.
var ErrClosed = errors.New("the perf counter is closed")

// Reading is a count, with the nanoseconds for which it was wanted and for
// which it had a counter.
type Reading struct{ Value, Enabled, Running uint64 }

// Scaled estimates the count had it run whenever it was enabled. There is no
// estimate for an event that was wanted and never ran.
func (r Reading) Scaled() (uint64, bool) {
	if r.Running >= r.Enabled || r.Running == 0 {
		return r.Value, r.Running >= r.Enabled
	}
	hi, lo := bits.Mul64(r.Value, r.Enabled)
	if hi >= r.Running {
		return math.MaxUint64, true
	}
	scaled, _ := bits.Div64(hi, lo, r.Running)
	return scaled, true
}

// Scope is what a counter covers. The zero Scope is everything on every online CPU.
type Scope struct {
	CPUs   []int
	PID    int // a process, with the threads that it has and will have
	Cgroup *cgroup.Cgroup
}

// Counter counts one event from the moment it is opened.
type Counter struct {
	event  Event
	scope  Scope
	files  []*os.File
	array  *bpfmap.Map
	raced  bool
	closed bool
}

// Count opens a counter.
func (e Event) Count(scope Scope) (*Counter, error) {
	c := &Counter{event: e, scope: scope}
	if err := c.open(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Counter) open() (err error) {
	switch {
	case c.scope.PID != 0 && c.scope.Cgroup != nil:
		return errors.New("a counter takes pid= or cgroup=, not both")
	case c.scope.PID != 0 && c.scope.CPUs != nil && !c.event.IsSoftware() && c.event.Type != unix.PERF_TYPE_TRACEPOINT:
		return errors.New("a hardware counter takes pid= or cpus=, not both: time spent on other CPUs could not be told from multiplexing")
	case c.event.IsClock() && c.event.Bits&(unix.PerfBitExcludeUser|unix.PerfBitExcludeKernel) != 0:
		return fault.Unsupportedf("%s would count user and kernel time alike: the kernel applies a clock's modifiers only to samples", c.event.Name)
	case c.event.Shared && (c.scope.PID != 0 || c.scope.Cgroup != nil):
		return fault.Unsupportedf("%s counts for several CPUs at once, so it cannot tell processes or cgroups apart", c.event.Name)
	case c.scope.CPUs != nil:
		c.scope.CPUs = slices.Compact(slices.Sorted(slices.Values(c.scope.CPUs)))
		err = cmp.Or(cpus.CheckOnline(c.scope.CPUs...), c.event.checkCPUs(c.scope.CPUs))
	case c.scope.PID != 0:
		c.scope.CPUs = []int{AnyCPU}
	case c.event.CPUs != "":
		c.scope.CPUs, err = cpus.Parse(c.event.CPUs)
	default:
		c.scope.CPUs, err = cpus.Online()
	}
	if err != nil {
		return err
	}
	if c.scope.PID != 0 {
		return c.openThreads()
	}
	var options Options
	if c.scope.Cgroup != nil {
		if options.Cgroup, err = c.scope.Cgroup.File(); err != nil {
			return err
		}
		defer options.Cgroup.Close()
	}
	return c.openOnCPUs(options)
}

func (e Event) checkCPUs(ids []int) error {
	if e.CPUs == "" {
		return nil
	}
	own, err := cpus.Parse(e.CPUs)
	if err == nil && slices.ContainsFunc(ids, func(id int) bool { return !slices.Contains(own, id) }) {
		err = fault.Unsupportedf("%s cannot be counted on each of the CPUs %s: its PMU has only %s", e.Name, cpus.Format(ids), e.CPUs)
	}
	return err
}

// openThreads starts again if a thread appears meanwhile, for nothing tells
// whether that one inherited its maker's event or came too early to.
func (c *Counter) openThreads() error {
	const attempts = 5
	process, err := pidns.Find(c.scope.PID)
	if err != nil {
		return err
	}
	threads := process.Threads()
	for range attempts {
		for _, file := range c.files {
			file.Close()
		}
		c.files = nil
		opened := map[int]bool{}
		for _, thread := range threads {
			if err := c.openOnCPUs(Options{Thread: thread, Inherit: true}); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			opened[thread] = true
		}
		threads = process.Threads()
		if c.raced = slices.ContainsFunc(threads, func(thread int) bool { return !opened[thread] }); !c.raced {
			break
		}
	}
	if len(c.files) == 0 {
		return fmt.Errorf("no running process has the pid %d", c.scope.PID)
	}
	return nil
}

// MayMissThreads reports whether its process kept starting threads while it opened.
func (c *Counter) MayMissThreads() bool { return c.raced }

func (c *Counter) openOnCPUs(options Options) error {
	for _, options.CPU = range c.scope.CPUs {
		file, err := c.event.Open(options)
		if err != nil {
			return err
		}
		c.files = append(c.files, file)
	}
	return nil
}

// Event is what is counted.
func (c *Counter) Event() Event { return c.event }

// Read sums the readings of all the counter's CPUs and threads.
func (c *Counter) Read() (Reading, error) {
	if c.closed {
		return Reading{}, ErrClosed
	}
	var sum Reading
	for _, file := range c.files {
		one, err := c.event.read(file)
		if err != nil {
			return Reading{}, err
		}
		sum.Value += one.Value
		sum.Enabled += one.Enabled
		sum.Running += one.Running
	}
	if c.scope.PID != 0 && c.scope.CPUs[0] != AnyCPU {
		// A thread's time on other CPUs counts as enabled, and must not scale the count.
		sum.Enabled = sum.Running
	}
	return sum, nil
}

func (e Event) read(file *os.File) (Reading, error) {
	var raw [24]byte
	if _, err := io.ReadFull(file, raw[:]); errors.Is(err, io.EOF) {
		return Reading{}, fmt.Errorf("the pinned event %s found no free hardware counter; leave out its D modifier", e.Name)
	} else if err != nil {
		return Reading{}, fmt.Errorf("read the %s counter: %w", e.Name, err)
	}
	word := func(at int) uint64 { return binary.NativeEndian.Uint64(raw[at:]) }
	return Reading{Value: word(0), Enabled: word(8), Running: word(16)}, nil
}

// Descriptor returns the descriptor of the event on one CPU, for a perf event array.
func (c *Counter) Descriptor(cpu int) (uint32, error) {
	i := slices.Index(c.scope.CPUs, cpu)
	switch {
	case c.closed:
		return 0, ErrClosed
	case c.scope.PID != 0:
		return 0, errors.New("a probe cannot read a counter opened with pid=; open it for all processes or for a cgroup")
	case i < 0:
		return 0, fmt.Errorf("the counter is not open on CPU %d, only on %s", cpu, cpus.Format(c.scope.CPUs))
	}
	return uint32(c.files[i].Fd()), nil
}

// Handle returns a perf event array that holds the counter, indexed by CPU.
func (c *Counter) Handle() (*ebpf.Map, error) {
	if c.closed {
		return nil, ErrClosed
	}
	if c.array == nil {
		array, err := bpfmap.New(bpfmap.Spec{Type: ebpf.PerfEventArray, Name: "perf_counter"})
		if err != nil {
			return nil, err
		}
		for _, cpu := range c.scope.CPUs {
			fd, err := c.Descriptor(cpu)
			if err == nil {
				err = array.Update(bpfmap.Slot(uint32(cpu)), bpfmap.Slot(fd))
			}
			if err != nil {
				array.Close()
				return nil, err
			}
		}
		c.array = array
	}
	return c.array.Handle()
}

// Close stops counting.
func (c *Counter) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	errs := []error{c.array.Close()}
	for _, file := range c.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}
