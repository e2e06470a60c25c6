package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
)

// longestBatch bounds how long a worker goes on after a run is cancelled.
const longestBatch = 1 << 17

// Loop is a workload whose processes last from one run to the next. It is timed
// by their CPU time, which leaves out whatever else took turns on the CPU.
type Loop struct {
	running sync.Mutex
	workers []*worker
}

// worker is bpfsh's end of a process that runs serve.
type worker struct {
	child   *process.Child
	control *os.File
	job     request
}

// Syscall starts a process that repeats one system call.
func Syscall(name string, place Place) (*Loop, error) {
	job, err := findSyscall(name)
	if err != nil {
		return nil, err
	}
	zero, err := os.OpenFile("/dev/zero", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer zero.Close()
	loop := new(Loop)
	if err := loop.start(job, place, zero, zero); err != nil {
		return nil, errors.Join(err, loop.Close())
	}
	return loop, nil
}

// PingPong starts two processes that pass a byte back and forth through pipes.
func PingPong(first, second Place) (*Loop, error) {
	var readers, writers [2]*os.File
	for i := range 2 {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil, fmt.Errorf("make a pipe: %w", err)
		}
		readers[i], writers[i] = os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe")
		defer readers[i].Close()
		defer writers[i].Close()
	}
	loop := new(Loop)
	err := loop.start(request{task: pingTask, len: 1}, first, readers[0], writers[1])
	if err == nil {
		err = loop.start(request{task: pongTask, len: 1}, second, readers[1], writers[0])
	}
	if err != nil {
		return nil, errors.Join(err, loop.Close())
	}
	return loop, nil
}

func (l *Loop) start(job request, place Place, source, sink *os.File) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make a socket for the workload: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true) // so that closing it ends a read
	w := &worker{control: os.NewFile(uintptr(ends[0]), "workload"), job: job}
	theirs := os.NewFile(uintptr(ends[1]), "workload")
	w.child, err = process.Spawn(process.Options{
		Argv:  []string{"/proc/self/exe", workerFlag},
		Env:   []string{"GOMAXPROCS=1", "GOGC=off", "GODEBUG=asyncpreemptoff=1"},
		Stdin: theirs, Stdout: os.Stderr, Stderr: os.Stderr, ExtraFiles: []*os.File{source, sink},
	})
	theirs.Close()
	if err != nil {
		w.control.Close()
		return err
	}
	l.workers = append(l.workers, w)
	if _, err := w.await(); err != nil {
		return err
	}
	return place.put(w.child)
}

// Pid is the first process. Its one busy thread has the same id.
func (l *Loop) Pid() int { return l.workers[0].child.Pid }

// Scopes implements Workload.
func (l *Loop) Scopes() (scopes []perfevent.Scope, _ error) {
	for _, w := range l.workers {
		scopes = append(scopes, perfevent.Scope{PID: w.child.Pid})
	}
	return scopes, nil
}

// Uprobe is the hook that fires in the first process just before each of its calls.
func (l *Loop) Uprobe() string { return fmt.Sprintf("uprobe:/proc/%d/exe:bpfsh_bench_loop+4", l.Pid()) }

// Run implements Workload.
func (l *Loop) Run(ctx context.Context, n int) (took time.Duration, err error) {
	l.running.Lock()
	defer l.running.Unlock()
	for ; n > 0 && ctx.Err() == nil; n -= longestBatch {
		for _, w := range l.workers {
			if err := w.send(w.job, min(n, longestBatch)); err != nil {
				return 0, err
			}
		}
		for _, w := range l.workers {
			part, err := w.await()
			if err != nil {
				return 0, err
			}
			took += part
		}
	}
	return took, context.Cause(ctx)
}

// Timestamps has a loop made by Syscall make n calls, up to MostStamps, with a
// reading of the clock on either side of each.
func (l *Loop) Timestamps(n int) ([]Stamp, error) {
	l.running.Lock()
	defer l.running.Unlock()
	w, stamps := l.workers[0], make([]Stamp, n)
	job := w.job
	job.task = stampTask
	if err := w.send(job, n); err != nil {
		return nil, err
	}
	_, failure := w.await()
	_, err := io.ReadFull(w.control, bytesOf(&stamps[0], n))
	if failure != nil {
		return nil, failure
	}
	for i, stamp := range stamps { // to the clock that probes read
		stamps[i] = Stamp{int64(images.FromMonotonic(stamp.Before)), int64(images.FromMonotonic(stamp.After))}
	}
	return stamps, w.explain(err)
}

// Close implements Workload.
func (l *Loop) Close() (err error) {
	for _, w := range l.workers {
		w.control.Close()
	}
	l.running.Lock()
	defer l.running.Unlock()
	for _, w := range l.workers {
		err = errors.Join(err, w.child.Close())
	}
	return err
}

func (w *worker) send(job request, count int) error {
	job.count = uint64(count)
	_, err := w.control.Write(bytesOf(&job, 1))
	return w.explain(err)
}

func (w *worker) await() (time.Duration, error) {
	var answer reply
	if _, err := io.ReadFull(w.control, bytesOf(&answer, 1)); err != nil {
		return 0, w.explain(err)
	}
	if answer.result < 0 {
		return 0, fmt.Errorf("the workload's system call failed: %w", syscall.Errno(-answer.result))
	}
	return time.Duration(answer.cpuTime), nil
}

func (w *worker) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrClosed):
		return errClosed
	}
	select {
	case <-w.child.Done():
		status, _ := w.child.Status()
		return fmt.Errorf("the workload's process %d %s", w.child.Pid, status)
	case <-time.After(time.Second):
		return fmt.Errorf("the workload's process %d does not answer: %w", w.child.Pid, err)
	}
}

func bytesOf[T any](first *T, n int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), n*int(unsafe.Sizeof(*first)))
}
