package attach

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/program/globals"
)

// watchpoints provides watchpoint: on each CPU for the kernel's memory, and on each thread for a process's.
type watchpoints struct{}

// A span is the bytes that a watchpoint covers, and the accesses that it catches.
type span struct {
	address, length uint64
	mode            string
}

func (s span) isKernel() bool { return s.address > math.MaxInt64 }

func (s span) event() perfevent.Event { return perfevent.Breakpoint(s.address, s.length, s.mode) }

// check opens an event on bpfsh's own thread, and never enables it.
func (watchpoints) check(hook.Kind) error {
	if _, err := findPMU("breakpoint"); errors.Is(err, fs.ErrNotExist) {
		return notBuilt("watchpoints", "CONFIG_HAVE_HW_BREAKPOINT")
	}
	if lacksPerfLinks() {
		return errNoPerfLinks
	}
	file, err := span{0, 1, "w"}.event().Open(perfevent.Options{CPU: perfevent.AnyCPU, Thread: unix.Gettid(), Period: 1})
	if err != nil {
		return err
	}
	return file.Close()
}

func (watchpoints) list(h hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	if _, err := spanOf(h, process); err != nil {
		return nil, err
	}
	return []hook.Hook{h}, nil
}

func (watchpoints) resolve(h hook.Hook, process *pidns.Process) (resolved, error) {
	watched, err := spanOf(h, process)
	return resolved{Hook: h, place: watched}, err
}

func spanOf(h hook.Hook, process *pidns.Process) (s span, err error) {
	address, isAddress := h.Address()
	var size uint64
	switch {
	case process == nil && (h.Scope != "" || isAddress && address <= math.MaxInt64):
		err = errors.New("that is in a process's memory; say which with pid=")
	case h.Scope != "":
		address, size, err = userVariable(h, process)
	case !isAddress:
		address, err = kernelVariable(h.Name)
	}
	if err != nil {
		return s, fmt.Errorf("%s: %w", h, err)
	}
	s.length, s.mode = h.Watched()
	s.address, s.length = address+h.Offset, cmp.Or(s.length, size)
	switch {
	case s.isKernel() != (address > math.MaxInt64):
		err = fmt.Errorf("%s: the offset is too large", h)
	case !slices.Contains([]uint64{1, 2, 4, 8}, s.length):
		err = fmt.Errorf("%s has %d bytes, and a watchpoint covers 1, 2, 4 or 8; pick some with +OFFSET:LENGTH", h, size)
	case size != 0 && h.Offset+s.length > size:
		err = fmt.Errorf("%s goes past the end of the variable, which has %d bytes", h, size)
	case s.address%s.length != 0 && s.mode != "x":
		err = fmt.Errorf("%s: the address %#x is not a multiple of the length", h, s.address)
	}
	return s, err
}

func userVariable(h hook.Hook, process *pidns.Process) (address, size uint64, err error) {
	path, err := locate.Binary(h.Scope, process.Dir)
	if err != nil {
		return 0, 0, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return 0, 0, err
	}
	v, err := globals.Find(path, h.Name)
	if err != nil {
		return 0, 0, err
	}
	base, err := locate.Base(process, path, stat.Ino, v.Layout)
	if err != nil {
		return 0, 0, err
	}
	address, err = locate.Variable(process, base, v)
	return address, v.Size, err
}

func kernelVariable(name string) (uint64, error) {
	table, err := kallsyms.Load()
	if err != nil {
		return 0, err
	}
	found, err := table.Find(name)
	if err == nil && table.IsPerCPU(found) {
		err = errors.New("each CPU has its own; give the address of one CPU's copy")
	}
	return found.Address, err
}

func (watchpoints) context(h hook.Hook) (hook.Context, error) {
	return hook.SampleContext(hook.Native(), h), nil
}

func (watchpoints) attach(l *Link, s site, program *ebpf.Program) error {
	watched, err := spanOf(s.Hook, l.process)
	if err != nil {
		return err
	}
	l.blind = true // the kernel drops an access inside another program without a trace
	if watched.isKernel() {
		return l.sampleOnEachCPU(s, watched.event(), program)
	}
	// A thread that starts meanwhile may or may not have inherited an event, and would count twice or never.
	const mostTries = 100
	for range mostTries {
		if err = l.attempt(func() error { return l.watchThreads(s, watched.event(), program) }); !errors.Is(err, errNewThread) {
			return err
		}
	}
	return fmt.Errorf("%s: process %d keeps starting threads; stop it while you attach", s, l.process.PID)
}

var errNewThread = errors.New("a thread started")

// watchThreads opens an event on each thread of the link's process. Later threads inherit one.
func (l *Link) watchThreads(s site, event perfevent.Event, program *ebpf.Program) error {
	threads, watched := l.process.Threads(), 0
	for _, thread := range threads {
		file, err := event.Open(perfevent.Options{CPU: perfevent.AnyCPU, Thread: thread, Inherit: true, Period: 1})
		if errors.Is(err, unix.ESRCH) { // it has ended
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
		if _, err := l.hold(file).linkEvent(file, s, program); err != nil {
			return err
		}
		if err := perfevent.Enable(file); err != nil {
			return err
		}
		watched++
	}
	if slices.ContainsFunc(l.process.Threads(), func(thread int) bool { return !slices.Contains(threads, thread) }) {
		return errNewThread
	}
	if watched == 0 {
		return fmt.Errorf("cannot attach to %s: process %d has ended", s, l.process.PID)
	}
	return nil
}
