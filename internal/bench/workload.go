package bench

import (
	"context"
	"time"

	"github.com/bpfsh/bpfsh/internal/bench/workload"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// The clocks that a workload is timed by.
const CPUClock, WallClock = "CPU", "wall"

// Workload is an operation to time while the session delivers events.
type Workload struct {
	Work     workload.Workload
	Syscalls *workload.Loop // nil unless it repeats a system call
	// Operation and Clock say what a time is of, and by.
	Operation, Clock string
}

// Close ends the workload's processes.
func (w *Workload) Close() error { return w.Work.Close() }

// Run does the operation n times, and returns how long they took.
func (w *Workload) Run(call *api.Call, n int) (time.Duration, error) {
	return whileDelivering(call, func(ctx context.Context) (time.Duration, error) { return w.Work.Run(ctx, n) })
}

// Timestamps makes n system calls, and returns the time on either side of each.
func (w *Workload) Timestamps(call *api.Call, n int) ([]workload.Stamp, error) {
	return whileDelivering(call, func(context.Context) ([]workload.Stamp, error) { return w.Syscalls.Timestamps(n) })
}

// whileDelivering runs job in the background, and cancels it if the wait fails.
func whileDelivering[T any](call *api.Call, job func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithCancel(call.Context())
	defer cancel()
	var result T
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, failure = job(ctx)
	}()
	if err := call.Wait(call.Thread, done); err != nil {
		return none, err
	}
	return result, failure
}
