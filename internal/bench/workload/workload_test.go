package workload

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func lastCPU(t *testing.T) Place {
	cpu, err := DefaultCPU()
	if err != nil {
		t.Fatal(err)
	}
	return Place{CPUs: []int{cpu}}
}

func startSyscall(t *testing.T, name string) *Loop {
	loop, err := Syscall(name, lastCPU(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { loop.Close() })
	return loop
}

func TestEverySyscallSucceedsOnItsCPU(t *testing.T) {
	for _, name := range Syscalls() {
		loop := startSyscall(t, name)
		if _, err := loop.Run(t.Context(), 10); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		var cpus unix.CPUSet
		if err := unix.SchedGetaffinity(loop.Pid(), &cpus); err != nil || cpus.Count() != 1 || !cpus.IsSet(lastCPU(t).CPUs[0]) {
			t.Errorf("%s may run on %v (%v)", name, cpus, err)
		}
	}
}

func TestFailedCallIsNotTimed(t *testing.T) {
	loop := startSyscall(t, "read")
	loop.workers[0].job.fd = 99
	if _, err := loop.Run(t.Context(), 1); !errors.Is(err, unix.EBADF) {
		t.Errorf("got %v, want EBADF", err)
	}
}

func TestLoopWorksAfterACancelledRun(t *testing.T) {
	loop := startSyscall(t, "getuid")
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := loop.Run(ctx, 1<<40); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	if stamps, err := loop.Timestamps(MostStamps); err != nil || stamps[MostStamps-1].Before < stamps[0].After {
		t.Errorf("timestamps are out of order, or: %v", err)
	}
}

func TestDeathOfEitherPlayerIsAnError(t *testing.T) {
	for victim := range 2 {
		loop, err := PingPong(lastCPU(t), lastCPU(t))
		if err != nil {
			t.Fatal(err)
		}
		defer loop.Close()
		pid := loop.workers[victim].child.Pid
		time.AfterFunc(time.Millisecond, func() { _ = unix.Kill(pid, unix.SIGKILL) })
		if _, err := loop.Run(t.Context(), 1<<40); err == nil || !strings.Contains(err.Error(), "the workload's process") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCloseEndsARunWhoseProcessIsStopped(t *testing.T) {
	loop := startSyscall(t, "getuid")
	if err := unix.Kill(loop.Pid(), unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(time.Millisecond, func() { loop.Close() })
	if _, err := loop.Run(t.Context(), 1<<40); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

func TestCalibrateScalesToTheTarget(t *testing.T) {
	for each, want := range map[time.Duration]int{100: 100000, time.Millisecond: 10, time.Second: 1} {
		got, err := Calibrate(func(n int) (time.Duration, error) { return each * time.Duration(n), nil }, 10*time.Millisecond)
		if got != want || err != nil {
			t.Errorf("at %s each: got %d, %v; want %d", each, got, err, want)
		}
	}
}
