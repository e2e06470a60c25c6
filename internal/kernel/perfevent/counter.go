package perfevent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
)

// ErrClosed is the error of any use of a closed counter.
var ErrClosed = errors.New("the perf counter is closed")

// Counter is one event of a Group.
type Counter struct {
	group *Group
	index int
	event Event

	// The group's mutex guards these.
	array *bpfmap.Map
	// retired holds the last readings of CPUs that went offline and came back.
	retired []Reading
}

// Event is what is counted.
func (c *Counter) Event() Event { return c.event }

// CPUs lists where the counter is open. It is empty for one that follows a process everywhere.
func (c *Counter) CPUs() []int {
	c.group.mutex.Lock()
	defer c.group.mutex.Unlock()
	return c.cpus()
}

func (c *Counter) cpus() (ids []int) {
	for _, in := range c.group.instances {
		if in.cpu != AnyCPU {
			ids = append(ids, in.cpu)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Read sums the readings of all the counter's CPUs, threads and PMUs.
func (c *Counter) Read() (Total, error) {
	g := c.group
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.closed {
		return Total{}, ErrClosed
	}
	if g.followCPUs(); g.failure != nil {
		return Total{}, g.failure
	}
	readings := slices.Clone(c.retired)
	for _, in := range g.instances {
		one, err := c.event.read(in.files[c.index])
		if err != nil {
			return Total{}, err
		}
		if in.thread != 0 && in.cpu != AnyCPU {
			// A thread's time on other CPUs counts as enabled, and must not scale the count.
			one.Enabled = one.Running
		}
		if last := len(readings) - 1; in.thread != 0 && in.encoding > 0 {
			readings[last] = readings[last].onOtherCores(one)
		} else {
			readings = append(readings, one)
		}
	}
	total := Sum(readings)
	if g.scope.PID != 0 && total.Running < total.Enabled && g.anchor.missesCores() {
		total.Known = false // time on the other cores cannot be told from multiplexing
	}
	return total, nil
}

func (c *Counter) retire(in instance) error {
	last, err := c.event.read(in.files[c.index])
	c.retired = append(c.retired, last)
	return err
}

// Descriptor returns the descriptor of the event on one CPU, for a perf event array.
func (c *Counter) Descriptor(cpu int) (uint32, error) {
	c.group.mutex.Lock()
	defer c.group.mutex.Unlock()
	return c.descriptor(cpu)
}

func (c *Counter) descriptor(cpu int) (uint32, error) {
	if err := c.checkProbesCanRead(); err != nil {
		return 0, err
	}
	for _, in := range c.group.instances {
		if in.cpu == cpu {
			return uint32(in.files[c.index].Fd()), nil
		}
	}
	return 0, fmt.Errorf("the counter is not open on CPU %d, only on %s", cpu, cpus.Format(c.cpus()))
}

func (c *Counter) checkProbesCanRead() error {
	switch {
	case c.group.closed:
		return ErrClosed
	case c.group.scope.PID != 0:
		return errors.New("a probe cannot read a counter opened with pid=; open it for all processes or for a cgroup")
	case c.event.isShared() && len(c.event.Encodings) > 1:
		return fmt.Errorf("a probe cannot add up the PMUs of %s; name one, such as %s", c.event.Name, c.event.Encodings[0].PMU)
	}
	return nil
}

// Handle returns a perf event array that holds the counter, indexed by CPU.
func (c *Counter) Handle() (_ *ebpf.Map, err error) {
	c.group.mutex.Lock()
	defer c.group.mutex.Unlock()
	if err := c.checkProbesCanRead(); err != nil {
		return nil, err
	}
	if c.array == nil {
		if c.array, err = bpfmap.New(bpfmap.Spec{Type: ebpf.PerfEventArray, Name: "perf_counter"}); err != nil {
			return nil, err
		}
		for _, cpu := range c.cpus() {
			if err := c.publish(cpu); err != nil {
				c.array.Close()
				c.array = nil
				return nil, err
			}
		}
	}
	return c.array.Handle()
}

// publish shows probes the event that is now open on a CPU.
func (c *Counter) publish(cpu int) error {
	if c.array == nil {
		return nil
	}
	fd, err := c.descriptor(cpu)
	if err != nil {
		return err
	}
	return c.array.Update(bpfmap.Slot(uint32(cpu)), bpfmap.Slot(fd))
}
