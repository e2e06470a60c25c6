package stream

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// ring reads a BPF ring buffer. cilium/ebpf's reader touches both shared
// positions for each record, and those cache misses took a quarter of a busy
// stream's time; this one reads the producer's at the ends of a pass, and
// writes the consumer's in steps.
type ring struct {
	events                      *bpfmap.Map
	consumerPage, producerPages []byte
	data                        []byte // mapped twice over, so that no record wraps
	size, step, threshold       uint64
	wake                        func()
	watched                     *os.File
	position, released, end     uint64
	fullest, largest            uint64 // the most bytes that were seen queued, and in one record
	record                      []byte
}

const (
	// releaseSteps is in how many steps a full ring's space goes back to the kernel.
	releaseSteps = 256
	// busyPatience is how long a pass waits for a record that is being written.
	busyPatience = 100 * time.Millisecond
)

// openRing takes over existing, or makes a ring buffer if that is nil.
func openRing(existing *bpfmap.Map, o Options) (_ transport, err error) {
	events := existing
	if existing == nil {
		if events, err = bpfmap.New(bpfmap.Spec{Type: ebpf.RingBuf, Name: o.Name, MaxEntries: uint32(o.Size)}); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			events.Close()
		}
	}()
	handle, err := events.Handle()
	if err != nil {
		return nil, err
	}
	page, size := os.Getpagesize(), int(handle.MaxEntries())
	r := &ring{events: events, size: uint64(size), threshold: uint64(o.wakeThreshold()), wake: o.Wake, record: []byte{}}
	// Another reader of an existing ring would repeat what is not released yet.
	if existing == nil {
		r.step = r.size / releaseSteps
	}
	if r.consumerPage, err = unix.Mmap(handle.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, errno.Explain(err, "read the ring buffer")
	}
	if r.producerPages, err = unix.Mmap(handle.FD(), int64(page), page+2*size, unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, errors.Join(errno.Explain(err, "read the ring buffer"), unix.Munmap(r.consumerPage))
	}
	r.data = r.producerPages[page:]
	r.position = atomic.LoadUint64(positionIn(r.consumerPage))
	r.released = r.position
	if r.watched, err = watchCopy(handle.FD(), o.Wake); err != nil {
		return nil, errors.Join(errno.Explain(err, "watch the ring buffer"), r.unmap())
	}
	return r, nil
}

func positionIn(page []byte) *uint64 { return (*uint64)(unsafe.Pointer(&page[0])) }

func (r *ring) produced() uint64 { return atomic.LoadUint64(positionIn(r.producerPages)) }

func (r *ring) begin() { r.end = r.produced() }

func (r *ring) release() {
	if r.released != r.position {
		r.fullest = max(r.fullest, r.produced()-r.released)
		r.released = r.position
		atomic.StoreUint64(positionIn(r.consumerPage), r.position)
	}
}

func (r *ring) next() ([]byte, error) {
	if consumer := atomic.LoadUint64(positionIn(r.consumerPage)); consumer > r.position {
		r.position, r.released = consumer, consumer // another reader took those
	}
	for r.position < r.end {
		at := r.data[r.position&(r.size-1):]
		header := finishedHeader((*uint32)(unsafe.Pointer(&at[0])))
		if header&unix.BPF_RINGBUF_BUSY_BIT != 0 {
			break
		}
		length := uint64(header &^ unix.BPF_RINGBUF_DISCARD_BIT)
		if length > r.size-unix.BPF_RINGBUF_HDR_SZ {
			return nil, errors.New("the ring buffer is out of step: another process is reading it too")
		}
		r.record = append(r.record[:0], at[unix.BPF_RINGBUF_HDR_SZ:][:length]...)
		r.position += r.span(length)
		if r.position-r.released >= r.step {
			r.release()
		}
		if header&unix.BPF_RINGBUF_DISCARD_BIT == 0 {
			return r.record, nil
		}
	}
	r.release()
	// Programs wake the reader as they cross the threshold, not while above it.
	if r.wake != nil && r.produced()-r.position >= r.threshold {
		r.wake()
	}
	return nil, nil
}

// finishedHeader waits for a program on another CPU to finish its record, since
// those behind it were queued before the pass began.
func finishedHeader(word *uint32) uint32 {
	header := atomic.LoadUint32(word)
	if header&unix.BPF_RINGBUF_BUSY_BIT == 0 {
		return header
	}
	for start := time.Now(); header&unix.BPF_RINGBUF_BUSY_BIT != 0 && time.Since(start) < busyPatience; {
		runtime.Gosched()
		header = atomic.LoadUint32(word)
	}
	return header
}

func (r *ring) empty() bool { return r.position >= r.produced() }

func (r *ring) queued() (count uint64) {
	end := r.produced()
	for at := max(r.position, atomic.LoadUint64(positionIn(r.consumerPage))); at < end; {
		header := atomic.LoadUint32((*uint32)(unsafe.Pointer(&r.data[at&(r.size-1)])))
		if header&unix.BPF_RINGBUF_DISCARD_BIT == 0 {
			count++
		}
		length := uint64(header &^ (unix.BPF_RINGBUF_BUSY_BIT | unix.BPF_RINGBUF_DISCARD_BIT))
		at += r.span(length)
	}
	return count
}

// span is the room that a record of this length takes.
func (r *ring) span(length uint64) uint64 {
	span := unix.BPF_RINGBUF_HDR_SZ + (length+7)&^7
	r.largest = max(r.largest, span)
	return span
}

// wasFull reports whether the ring has lacked room for a record like those in it.
func (r *ring) wasFull() bool {
	r.queued() // which measures the records not yet read
	waiting := r.produced() - atomic.LoadUint64(positionIn(r.consumerPage))
	return max(r.fullest, waiting)+r.largest >= r.size
}

func (r *ring) uncounted() string {
	if !r.wasFull() {
		return ""
	}
	return `was full, and the kernel does not count what assembly or an object then drops; raise its size, or use the "perf" kind`
}

func (r *ring) forProbes() (*bpfmap.Map, error) { return r.events, nil }

func (r *ring) forHandWritten() (*bpfmap.Map, error) { return r.events, nil }

func (r *ring) dropped() uint64 { return 0 }

func (r *ring) unmap() error {
	return errors.Join(unix.Munmap(r.consumerPage), unix.Munmap(r.producerPages))
}

func (r *ring) close() error {
	r.release()
	return errors.Join(r.watched.Close(), r.unmap(), r.events.Close())
}
