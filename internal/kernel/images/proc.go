package images

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
)

// anonymous is perf's name for memory without a file.
const anonymous = "//anon"

// clockOffset is how far a time namespace has moved bpfsh's clock from the kernel's.
var clockOffset = sync.OnceValue(func() int64 {
	text, _ := os.ReadFile("/proc/self/timens_offsets")
	var seconds, nanoseconds int64
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanoseconds)
	return seconds*1e9 + nanoseconds
})

// Now returns the present time.
func Now() Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // the clock exists
	return FromMonotonic(now.Nano())
}

// FromMonotonic converts a reading of CLOCK_MONOTONIC in bpfsh's time namespace.
func FromMonotonic(nanoseconds int64) Time { return Time(nanoseconds - clockOffset()) }

// Wall converts to the time of day.
func (t Time) Wall() time.Time { return time.Now().Add(-time.Duration(Now() - t)) }

// Adopt reads the mappings of those running processes whose start was not
// seen, so that they are known even if the processes then end.
func (h *History) Adopt(pids []int) {
	for _, pid := range pids {
		h.mutex.Lock()
		if h.follower != nil && h.follower.processes {
			h.drain()
			if _, whole := h.image(pid, Now()); !whole {
				h.snapshot(pid)
				h.holdPerfMaps()
			}
		}
		h.mutex.Unlock()
	}
}

// Running lists every process.
func Running() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (h *History) snapshot(pid int) bool {
	s := snapshot{span: span{from: Now()}}
	process, err := pidns.Find(pid)
	if err != nil {
		return false
	}
	mappings, _ := procmaps.Read(process.Dir)
	if len(mappings) == 0 { // the first thread may have ended before the others
		threads, _ := os.ReadDir(process.Dir + "/task")
		if len(threads) < 2 {
			return false
		}
		mappings, _ = procmaps.Read(process.Dir + "/task/" + threads[len(threads)-1].Name())
	}
	s.to = Now()
	for _, m := range mappings {
		if m.Executable {
			file := h.intern(File{Path: cmp.Or(m.Path, anonymous), Inode: m.Inode})
			s.mappings = append(s.mappings, Mapping{File: file, Start: m.Start, End: m.End, Offset: m.Offset, Seen: s.to})
			if file.isGenerated() {
				h.generating[pid] = s.to
			}
		}
	}
	if len(s.mappings) == 0 {
		return false
	}
	p := h.process(pid)
	p.snapshots = append(p.snapshots, s)
	return true
}
