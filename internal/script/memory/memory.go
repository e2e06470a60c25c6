// Package memory keeps a script from exhausting the machine's memory or the Go
// stack. Go can recover from neither, so both must be seen coming.
package memory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Trivial is a size that is never refused, so small runs never look for the limit.
	Trivial = 32 << 20
	// lastStack is the largest stack that Go will give a goroutine. Only a
	// runaway recursion needs it, and filling it leaves time to clean up.
	lastStack = 1 << 30

	// growthSlack is how much more than an allocation the heap may map for it.
	growthSlack = 64 << 20

	pollInterval, restInterval = 20 * time.Millisecond, time.Second
)

// ErrExhausted matches every error of this package.
var ErrExhausted = errors.New("out of memory")

var chosen atomic.Uint64

// SetLimit replaces the default limit of the whole process.
func SetLimit(bytes uint64) { chosen.Store(bytes) }

// Limit is the most bytes that the process may use.
func Limit() uint64 {
	if limit := chosen.Load(); limit > 0 {
		return limit
	}
	return defaultLimit()
}

// defaultLimit leaves half to the system under study.
var defaultLimit = sync.OnceValue(func() uint64 {
	total := uint64(math.MaxInt64)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		total = info.Totalram * uint64(info.Unit)
	}
	membership, _ := os.ReadFile("/proc/self/cgroup")
	// The heap never unmaps what it frees, so a list that doubles maps four times its size.
	return min(total/2, cgroupLimit("/sys/fs/cgroup", string(membership))/2, mappable()/4)
})

// mappable is what `ulimit -d` and `ulimit -v` let the process map.
func mappable() uint64 {
	lowest := uint64(math.MaxUint64)
	for _, resource := range []int{unix.RLIMIT_DATA, unix.RLIMIT_AS} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			lowest = min(lowest, limit.Cur)
		}
	}
	return lowest
}

// cgroupLimit is the lowest limit of this process's cgroup and its ancestors.
func cgroupLimit(mount, membership string) uint64 {
	lowest := uint64(math.MaxUint64)
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		file := "memory.max"
		if fields[1] != "" {
			file = "memory.limit_in_bytes"
		}
		for dir, last := path.Join("/", fields[2]), ""; dir != last; dir, last = path.Dir(dir), dir {
			text, _ := os.ReadFile(path.Join(mount, fields[1], dir, file))
			if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
				lowest = min(lowest, limit)
			}
		}
	}
	return lowest
}

// Check refuses one allocation that could not fit within the limit.
func Check(items, itemSize uint64) error {
	switch {
	case itemSize == 0 || items <= Trivial/itemSize:
		return nil
	case items > Limit()/itemSize:
		return overLimit(fmt.Sprintf("%d elements need", items))
	}
	// The limit may be more than the kernel will grant, and Go cannot take no for an answer.
	trial, err := unix.Mmap(-1, 0, int(items*itemSize+growthSlack), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("%w: the kernel will not grant the %d MiB that %d elements need", ErrExhausted, items*itemSize>>20, items)
	}
	return unix.Munmap(trial)
}

func overLimit(subject string) error {
	return fmt.Errorf("%w: %s more than the limit of %d MiB; keep less, or raise --max-memory", ErrExhausted, subject, Limit()>>20)
}

// resting, unless it is nil, is closed when the script goes on.
var resting atomic.Pointer[chan struct{}]

// Rest has Watch look seldom until end is called, as none of the script's code will run.
func Rest() (end func()) {
	over := make(chan struct{})
	resting.Store(&over)
	return func() {
		resting.Store(nil)
		close(over)
	}
}

// pause waits until the next look, and reports false if ctx ends first.
func pause(ctx context.Context) bool {
	var over <-chan struct{}
	interval := pollInterval
	if rest := resting.Load(); rest != nil {
		over, interval = *rest, restInterval
	}
	select {
	case <-ctx.Done():
		return false
	case <-over:
	case <-time.After(interval):
	}
	return true
}

// Watch returns an error once the process has outgrown its limit or is about to
// overflow its stack, and nil once ctx ends. It tunes the Go runtime, so only a
// command should call it.
func Watch(ctx context.Context) error {
	debug.SetMaxStack(lastStack)
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
	}
	collectSooner := sync.OnceFunc(func() {
		// Garbage must not count against the limit.
		debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(Limit()/8*7)))
	})
	for pause(ctx) {
		metrics.Read(samples)
		used := samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64()
		if used <= Trivial {
			continue
		}
		collectSooner()
		switch stacks := samples[3].Value.Uint64(); {
		case stacks >= lastStack, used > Limit() && stacks > used/2:
			return fmt.Errorf("%w: values or calls are nested too deep for the stack; keep a long chain in a flat list", ErrExhausted)
		case used > Limit():
			return overLimit("the script uses")
		}
	}
	return nil
}
