// Package arrivals tells when processes map code that has no probes yet, and when one loses the
// thread through which the kernel places its probes.
//
// A process that descends from bpfsh is stopped at that moment, until its arrival is released.
// Any other is left to run: it would stay stopped if bpfsh were killed.
package arrivals

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// Cause is what a process did.
type Cause uint32

const (
	// Mapped is the mapping of a file's code.
	Mapped Cause = iota
	// MainThreadEnded is the end of the first thread while others run on.
	MainThreadEnded
	// ThreadExeced is an exec from another thread than the first, which takes its place.
	ThreadExeced
	// Moved is a move to any cgroup, with the code that the process has mapped.
	Moved
)

// Arrival is something that a process did, after which probes have to be placed.
type Arrival struct {
	Cause Cause
	PID   int
	// Held says that the process has run none of its code since.
	Held bool
	// Base is the last part of the file's path, and Address where it was mapped.
	Base    string
	Address uint64

	file  fileKey
	since time.Time
}

const (
	ringSize = 256 << 10
	// longestHold is how long a process waits for a script that is busy.
	longestHold      = 5 * time.Second
	pollMilliseconds = 500
)

// Queue serves all the watches of a session, so that a process waits for each of them. The
// zero value is ready, and it holds descriptors only while it has watches.
type Queue struct {
	// Wake, if set, is called from another goroutine when there are arrivals to take.
	Wake func()

	mutex   sync.Mutex
	watches map[uint32]*Watch
	lastID  uint32
	holds   map[int]int // by pid
	taken   int         // arrivals that are being handled
	ring    *ebpf.Map
	reader  *ringbuf.Reader
	stop    int // an eventfd
	done    chan struct{}
}

func (q *Queue) add(w *Watch) (err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.watches) == 0 {
		if q.ring, err = ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_arrivals", Type: ebpf.RingBuf, MaxEntries: ringSize}); err != nil {
			return err
		}
		if q.reader, err = ringbuf.NewReader(q.ring); err != nil {
			return errors.Join(err, q.ring.Close())
		}
		if q.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
			return errors.Join(err, q.reader.Close(), q.ring.Close())
		}
		q.watches, q.holds, q.done = map[uint32]*Watch{}, map[int]int{}, make(chan struct{})
		go q.listen()
	}
	q.lastID++
	w.id, q.watches[q.lastID] = q.lastID, w
	return nil
}

func (q *Queue) remove(w *Watch) error {
	q.mutex.Lock()
	delete(q.watches, w.id)
	last := len(q.watches) == 0
	q.mutex.Unlock()
	if !last {
		return nil
	}
	_, err := unix.Write(q.stop, binary.NativeEndian.AppendUint64(nil, 1))
	<-q.done
	q.collect() // which lets go of any process that was stopped at the last moment
	return errors.Join(err, unix.Close(q.stop), q.reader.Close(), q.ring.Close())
}

func (q *Queue) listen() {
	defer close(q.done)
	for {
		polled := []unix.PollFd{{Fd: int32(q.stop), Events: unix.POLLIN}, {Fd: int32(q.ring.FD()), Events: unix.POLLIN}}
		if _, _ = unix.Poll(polled, pollMilliseconds); polled[0].Revents != 0 {
			return
		}
		q.mutex.Lock()
		q.collect()
		q.expire()
		q.mutex.Unlock()
		if polled[1].Revents != 0 && q.Wake != nil {
			q.Wake()
		}
	}
}

// collect hands the records to their watches. By the time that a process has
// stopped, every watch that it concerns has written its record.
func (q *Queue) collect() {
	var unwanted []Arrival
	for q.reader.AvailableBytes() > 0 {
		q.reader.SetDeadline(time.Now())
		record, err := q.reader.Read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil {
			break
		}
		id, arrival := decode(record.RawSample)
		if arrival.Held {
			q.holds[arrival.PID]++
			awaitStop(arrival.PID)
		}
		if w := q.watches[id]; w == nil || !w.enqueue(arrival) {
			unwanted = append(unwanted, arrival)
		}
	}
	q.release(unwanted)
}

func (q *Queue) expire() {
	for _, w := range q.watches {
		for i, arrival := range w.pending {
			if arrival.Held && q.taken == 0 && time.Since(arrival.since) > longestHold {
				q.release([]Arrival{arrival})
				w.pending[i].Held = false
			}
		}
	}
}

func (q *Queue) release(arrivals []Arrival) {
	for _, arrival := range arrivals {
		if !arrival.Held {
			continue
		}
		if q.holds[arrival.PID]--; q.holds[arrival.PID] == 0 {
			delete(q.holds, arrival.PID)
			q.resume(arrival.PID)
		}
	}
}

// resume also continues the parents, such as nsenter, that stop themselves when their child stops.
func (q *Queue) resume(pid int) {
	_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed
	if process, err := pidns.Find(pid); err == nil {
		parents, _ := process.ParentsBelowSelf()
		for _, parent := range parents {
			if q.holds[parent.PID] == 0 && parent.IsStopped() {
				_ = unix.Kill(parent.PID, unix.SIGCONT)
			}
		}
	}
}

// awaitStop gives up on a thread that stays in the kernel, which runs none of the program's code there.
func awaitStop(pid int) {
	process, err := pidns.Find(pid)
	for start := time.Now(); err == nil && !process.IsStopped() && time.Since(start) < time.Second; {
		time.Sleep(100 * time.Microsecond)
	}
}

// enqueue refuses a repeat, as the kernel may write a mapping in several steps.
func (w *Watch) enqueue(arrival Arrival) bool {
	const mostPending = 4096
	repeats := func(other Arrival) bool {
		return other.Cause == arrival.Cause && other.PID == arrival.PID && other.file == arrival.file && other.Held == arrival.Held
	}
	switch {
	case slices.ContainsFunc(w.pending, repeats):
		return false
	case len(w.pending) >= mostPending:
		w.dropped++
		return false
	}
	w.pending = append(w.pending, arrival)
	return true
}
