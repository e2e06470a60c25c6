package attach

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

var returnFromFlock = "kretprobe:" + hook.Native().SyscallPrefix() + "flock"

// withWaiters calls attach, and then has that many threads be inside flock at once.
func withWaiters(t *testing.T, waiters int, attach func()) {
	path := t.TempDir() + "/lock"
	held, err := os.Create(path)
	check(t, errors.Join(err, unix.Flock(int(held.Fd()), unix.LOCK_EX)))
	wanted, err := os.Open(path)
	check(t, err)
	defer wanted.Close()
	entries := count(t, os.Getpid(), "fentry:locks_lock_inode_wait")
	attach()
	done := make(chan struct{})
	go func() {
		defer close(done)
		onThreads(waiters, func() {
			if err := unix.Flock(int(wanted.Fd()), unix.LOCK_SH); err != nil {
				t.Error(err)
			}
		})
	}()
	for entries.at(t, 0) < uint64(waiters) && !t.Failed() {
		time.Sleep(10 * time.Millisecond)
	}
	held.Close()
	<-done
}

// prepareSingle loads the counter for perf events, as a program loaded before attach would be.
func prepareSingle(t *testing.T, spelling string) *counter {
	c := prepare(t, os.Getpid(), spelling)
	main := c.code(hook.Kretprobe).WithPrefix(c.filter.Prefix(hook.Kretprobe, source.Location{}))
	single, err := loader.New(shared().types.Cache()).Load(main, c.Target(c.Hooks, main, true))
	check(t, errors.Join(err, c.program.Close()))
	c.program = single
	return c
}

func TestGuestKretprobesAwaitManyCalls(t *testing.T) {
	testenv.RequireGuest(t)
	const waiters = 300
	counters := map[string]*counter{}
	withWaiters(t, waiters, func() {
		counters["one hook"] = count(t, os.Getpid(), returnFromFlock)
		counters["a list"] = count(t, os.Getpid(), returnFromFlock, "kretprobe:kernel_restart")
		counters["a pattern"] = count(t, os.Getpid(), "kretprobe:locks_lock_inode_wai?")
		counters["a perf event"] = prepareSingle(t, returnFromFlock)
		check(t, counters["a perf event"].attach(t))
	})
	for name, c := range counters {
		if missed, _ := c.Missed(); c.at(t, 0) != waiters || missed != 0 {
			t.Errorf("%s saw %d returns and missed %d, of %d", name, c.at(t, 0), missed, waiters)
		}
	}
}

func TestGuestMissedKretprobesAreCounted(t *testing.T) {
	testenv.RequireGuest(t)
	const waiters, slots = 40, 8
	c := prepareSingle(t, returnFromFlock)
	returns, err := c.returnProbes()
	check(t, err)
	returns.slots = slots
	withWaiters(t, waiters, func() { check(t, c.attach(t)) })
	check(t, c.Close())
	if missed, _ := c.Missed(); c.at(t, 0) != slots || missed != waiters-slots {
		t.Errorf("saw %d returns and missed %d, of %d in %d slots", c.at(t, 0), missed, waiters, slots)
	}
	if _, err := (tracefs.Event{Category: returns.group, Name: "return1"}).ID(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the closed link's event is still in tracefs: %v", err)
	}
}
