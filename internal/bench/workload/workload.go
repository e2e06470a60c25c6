// Package workload runs the loops and commands that benchmarks time, each in a
// pinned process of its own.
package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
)

// Workload is an operation that can be repeated. Close may be called from
// another goroutine than Run, and waits for it.
type Workload interface {
	// Run does the operation exactly n times and returns what they took together.
	Run(ctx context.Context, n int) (time.Duration, error)
	// Scopes together cover the processes that do the work.
	Scopes() ([]perfevent.Scope, error)
	Close() error
}

var errClosed = errors.New("the workload is closed; make it outside the test or set-up that has ended")

// Place is where a process runs.
type Place struct {
	CPUs   []int
	Cgroup *cgroup.Cgroup // nil for bpfsh's own
}

// DefaultCPU is the last that bpfsh may use, as the first tends to take the
// most interrupts.
func DefaultCPU() (int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, fmt.Errorf("find a CPU for the workload: %w", err)
	}
	cpu := -1
	for left := allowed.Count(); left > 0; {
		if cpu++; allowed.IsSet(cpu) {
			left--
		}
	}
	return cpu, nil
}

// put joins the cgroup first, because joining a cpuset resets the affinity.
func (p Place) put(child *process.Child) error {
	if p.Cgroup != nil {
		if err := p.Cgroup.Add(child.Pid); err != nil {
			return err
		}
	}
	return child.Pin(p.CPUs)
}

// Calibrate warms a workload up, and finds how many operations take about as
// long as target.
func Calibrate(run func(n int) (time.Duration, error), target time.Duration) (int, error) {
	if _, err := run(1); err != nil { // the first pays for page faults
		return 0, err
	}
	for n := 1; ; n *= 4 {
		took, err := run(n)
		if err != nil {
			return 0, err
		}
		if took >= target/2 {
			return max(1, int(float64(n)*float64(target)/float64(took))), nil
		}
	}
}
