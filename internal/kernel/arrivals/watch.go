package arrivals

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Options say what a Watch reports.
type Options struct {
	Layout *Layout
	// Filter ends a raw tracepoint's program for the tasks that do not matter, and keeps R7 to R9.
	Filter asm.Instructions
	// OwnOnly leaves out processes that do not descend from bpfsh.
	OwnOnly bool
	// Prefixes are what the base names of the files that matter start with.
	Prefixes []string
	// ByMainThread says that probes are placed through a process's main thread.
	ByMainThread bool
}

// Watch reports the arrivals that matter to one link. Its methods are for one goroutine.
type Watch struct {
	Options
	queue   *Queue
	id      uint32
	pending []Arrival // the queue's mutex guards this and dropped
	dropped uint64
	// cookie is the page of a file that bpfsh maps to show the file to the program.
	cookie         int32
	control, known *ebpf.Map
	links          []io.Closer
}

// Watch starts a watch, which reports no mapping until it is armed.
func (q *Queue) Watch(options Options) (_ *Watch, err error) {
	const mostKnown, firstCookie = 1 << 14, 1 << 29
	w := &Watch{Options: options, queue: q, cookie: firstCookie + rand.Int32N(firstCookie)}
	if err := q.add(w); err != nil {
		return nil, err
	}
	w.control, err = ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_watch", Type: ebpf.Array, KeySize: 4, ValueSize: controlSize, MaxEntries: 1})
	if err == nil {
		w.known, err = ebpf.NewMap(&ebpf.MapSpec{
			Name: "bpfsh_files", Type: ebpf.Hash, KeySize: fileKeySize, ValueSize: 1, MaxEntries: mostKnown, Flags: unix.BPF_F_NO_PREALLOC,
		})
	}
	if err == nil {
		err = w.attach("ma_write", w.onMapping())
	}
	if err == nil { // which also shows the program who bpfsh is
		err = w.Know("/proc/self/exe")
	}
	if err == nil && w.read().Self == 0 {
		err = fmt.Errorf("the tracepoint ma_write does not show mappings: %w", errors.ErrUnsupported)
	}
	if err == nil && w.ByMainThread {
		err = w.attach("sched_process_exec", w.onExec())
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// WatchExit also reports the end of the main thread as it happens. Only a task that is not yet
// exiting can stop its process, so holding takes a probe on every system call.
func (w *Watch) WatchExit(hold bool) error {
	if hold {
		if err := w.attach("sys_enter", w.onExitCall()); err != nil {
			return err
		}
	}
	return w.attach("sched_process_exit", w.onExit())
}

// WatchMoves also reports the processes that change their cgroup, whatever the filter says.
func (w *Watch) WatchMoves() error { return w.attach("cgroup_attach_task", w.onMove()) }

func (w *Watch) attach(tracepoint string, code asm.Instructions) error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "bpfsh_arrivals", Type: ebpf.RawTracepoint, License: "GPL", Instructions: lockdown.KeepReaders(code)})
	if err != nil {
		return err
	}
	defer program.Close()
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: tracepoint, Program: program})
	if err == nil {
		w.links = append(w.links, attached)
	}
	return err
}

// Know ends the reports of a file. The program has to see it mapped, since what stat says of
// a file in an overlay or a subvolume is not what the kernel has in its inode.
func (w *Watch) Know(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), int64(w.cookie)*int64(os.Getpagesize()), 1, unix.PROT_NONE, unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	return unix.Munmap(page)
}

// Ignore ends the reports of an arrival's file.
func (w *Watch) Ignore(arrival Arrival) {
	_ = w.known.Put(arrival.file, uint8(1)) // if the map is full, the file is reported again
}

// Arm starts the reports of mappings, and says whether the main thread still matters.
func (w *Watch) Arm(byMainThread bool) error {
	state := w.read()
	state.Armed, state.ByMainThread = 1, 0
	if byMainThread {
		state.ByMainThread = 1
	}
	return w.control.Put(uint32(0), state)
}

func (w *Watch) read() (state control) {
	_ = w.control.Lookup(uint32(0), &state) // an array has every key
	return state
}

// Handle passes the arrivals so far to a function, and then lets their processes go on.
func (w *Watch) Handle(handle func([]Arrival)) {
	q := w.queue
	q.mutex.Lock()
	q.collect()
	arrivals := w.pending
	w.pending, q.taken = nil, q.taken+len(arrivals)
	q.mutex.Unlock()
	defer func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.taken -= len(arrivals)
		q.release(arrivals)
	}()
	if len(arrivals) > 0 {
		handle(arrivals)
	}
}

// Pending returns the arrivals that have not been handled, and counts those for which there was no room.
func (w *Watch) Pending() (arrivals []Arrival, lost uint64) {
	w.queue.mutex.Lock()
	defer w.queue.mutex.Unlock()
	w.queue.collect()
	return slices.Clone(w.pending), w.dropped + w.read().Lost
}

// Close lets go of the processes that wait.
func (w *Watch) Close() (err error) {
	for _, attached := range w.links {
		err = errors.Join(err, attached.Close())
	}
	w.Handle(func([]Arrival) {})
	return errors.Join(err, w.queue.remove(w), w.control.Close(), w.known.Close())
}
