package lineage

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Patience bounds the wait for a killed process, which may be stuck in an
	// uninterruptible sleep.
	Patience = 5 * time.Second
	// mostDoubts bounds the further looks at /proc that are taken only because a
	// process ended unidentified, as some always do on a busy machine.
	mostDoubts = 8
)

// EndTree kills a child that has not been reaped, and what is below it now.
func EndTree(pid int) Killed {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return Killed{} // this /proc numbers processes otherwise
	}
	var c catch
	if child, err := open(strconv.Itoa(pid)); err == nil {
		c.stopTree(child)
		child.close()
	}
	return c.kill()
}

// EndMarked kills every process that has one of maker's marks, and what is
// below it, and waits until they have ended.
func EndMarked(maker Process, wanted func(Mark) bool) error {
	return end(maker, func(_ *handle, mark Mark) bool { return wanted(mark) })
}

// EndOwn is EndMarked for this process's marks. With orphans, it also kills
// those of its children that have none of them.
func EndOwn(wanted func(Mark) bool, orphans bool) error {
	self, err := Self()
	if err != nil {
		return err
	}
	return end(self, func(h *handle, mark Mark) bool {
		return wanted(mark) || orphans && h.parent == self.id && mark != spared && !OwnFamily().Has(mark)
	})
}

// A choice says whether a process is to be ended.
type choice func(*handle, Mark) bool

func end(maker Process, wanted choice) error {
	var c catch
	err := c.stopMarked(maker, wanted)
	if err != nil {
		err = fmt.Errorf("look for descendants to end: %w", err)
	}
	return errors.Join(err, c.kill().Wait())
}

// A catch is processes that have been stopped. All are stopped before any is
// killed, so that none makes more, and no shell goes on to its next command.
type catch struct {
	stopped []Process
	seen    map[string]bool
}

func (c *catch) see(id string) (first bool) {
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	first, c.seen[id] = !c.seen[id], true
	return first
}

// stopMarked looks again as long as a process may have forked since the last look.
func (c *catch) stopMarked(maker Process, wanted choice) error {
	deadline := time.Now().Add(Patience)
	for doubts := 0; doubts <= mostDoubts; {
		ids, err := list(unix.AT_FDCWD, "/proc")
		if err != nil {
			return err
		}
		var found, doubtful bool
		for _, id := range ids {
			if id[0] < '1' || id[0] > '9' || !c.see(id) {
				continue
			}
			marked, err := c.stopIfMarked(id, maker, wanted)
			if err != nil && !gone(err) {
				return err
			}
			found, doubtful = found || marked, doubtful || err != nil
		}
		switch {
		case found && time.Now().After(deadline):
			return errors.New("they fork faster than they can be stopped")
		case found:
		case doubtful:
			doubts++
		default:
			return nil
		}
	}
	return nil
}

func (c *catch) stopIfMarked(id string, maker Process, wanted choice) (marked bool, err error) {
	h, err := open(id)
	if err != nil {
		return false, err
	}
	defer h.close()
	// The maker bears a mark itself for the moment in which it forks.
	if h.started < maker.started || h.Process == maker {
		return false, nil
	}
	mark, err := h.mark()
	if err != nil || !wanted(h, mark) {
		return false, err
	}
	c.stopTree(h)
	return true, nil
}

// stopTree also reaches descendants that have lost their mark, as under su.
func (c *catch) stopTree(h *handle) {
	if h.ended {
		return
	}
	_ = h.signal(unix.SIGSTOP) // kill reports a refusal
	c.stopped = append(c.stopped, h.Process)
	c.see(h.id)
	for _, id := range h.children() {
		child, err := open(id)
		if err != nil {
			continue
		}
		// The parent's number is still its own if the parent is still there.
		if mark, _ := child.mark(); mark != spared && child.parent == h.id && !errors.Is(h.signal(0), unix.ESRCH) {
			c.stopTree(child)
		}
		child.close()
	}
}

// Killed is processes that have been sent SIGKILL.
type Killed struct {
	processes []Process
	refusals  error
}

// kill takes children first, as the kernel wakes a stopped group that is orphaned.
func (c *catch) kill() (killed Killed) {
	for _, p := range slices.Backward(c.stopped) {
		h, err := p.open()
		if err != nil {
			continue
		}
		if err := h.signal(unix.SIGKILL); err == nil {
			killed.processes = append(killed.processes, p)
		} else if !errors.Is(err, unix.ESRCH) {
			killed.refusals = errors.Join(killed.refusals, fmt.Errorf("kill process %s: %w", p.id, err))
		}
		h.close()
	}
	return killed
}

// Wait returns once they have all ended.
func (k Killed) Wait() error {
	deadline := time.Now().Add(Patience)
	for _, p := range k.processes {
		for pause := 50 * time.Microsecond; p.running(); pause = min(2*pause, 20*time.Millisecond) {
			if time.Now().After(deadline) {
				return fmt.Errorf("process %s was killed but has not ended after %s", p.id, Patience)
			}
			time.Sleep(pause)
		}
	}
	return k.refusals
}

func (p Process) running() bool {
	h, err := p.open()
	if err != nil {
		return false
	}
	defer h.close()
	return !h.ended
}
