package emulator_test

import (
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func pageFaults(t *testing.T) int64 {
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_THREAD, &usage); err != nil {
		t.Fatal(err)
	}
	return usage.Minflt + usage.Majflt
}

// untouched is in the heap from before its pages are locked.
var untouched = make([]byte, 1<<20)

func TestGuestStoresTakeNoPageFaults(t *testing.T) {
	testenv.RequireGuest(t)
	if !emulator.Emulated() || runtime.GOARCH != "amd64" {
		return // nothing is promised of a real CPU
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// A collection or a preemption would bring in pages of Go's own code, which count as faults too.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var blocked, usual unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGURG - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &usual); err != nil {
		t.Fatal(err)
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &usual, nil) //nolint:errcheck // it has just worked
	runtime.Gosched()
	touch := func(memory []byte) int64 {
		before := pageFaults(t)
		for at := 0; at < len(memory); at += os.Getpagesize() {
			memory[at] = 1
		}
		return pageFaults(t) - before
	}
	touch(make([]byte, 1)) // brings in the code
	if old, grown := touch(untouched), touch(make([]byte, 16<<20)); old != 0 || grown != 0 {
		t.Errorf("stores took %d page faults in the heap of the start, and %d in a grown heap", old, grown)
	}
}
