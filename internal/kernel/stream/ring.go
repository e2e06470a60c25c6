package stream

import (
	"errors"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// ring reads a BPF ring buffer.
type ring struct {
	events           *bpfmap.Map
	reader           *ringbuf.Reader
	view             []byte // to count records and leave them, as the reader can only take them
	record           ringbuf.Record
	taken            batch
	left             int // bytes of this pass that are still in the ring
	fullest, largest int // the most bytes that were seen queued, and in one record
	threshold        int
	wake             func()
	watched          *os.File
}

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
	r := &ring{events: events, taken: batch{data: []byte{}}, threshold: o.wakeThreshold(), wake: o.Wake}
	if r.reader, err = ringbuf.NewReader(handle); err != nil {
		return nil, errno.Explain(err, "read the ring buffer")
	}
	r.reader.SetDeadline(time.Now()) // so that it never waits
	if r.view, err = unix.Mmap(handle.FD(), 0, 2*os.Getpagesize()+r.reader.BufferSize(), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, errors.Join(errno.Explain(err, "read the ring buffer"), r.reader.Close())
	}
	if r.watched, err = watchCopy(handle.FD(), o.Wake); err != nil {
		return nil, errors.Join(errno.Explain(err, "watch the ring buffer"), unix.Munmap(r.view), r.reader.Close())
	}
	return r, nil
}

func (r *ring) begin() { r.left = r.reader.AvailableBytes() }

// refill takes records in a row. Taking one between each two callbacks would have
// the reader and the programs fight over the ring's two positions for each.
func (r *ring) refill() error {
	const mostRecords, mostBytes = 128, 16 << 10
	for r.taken.compact(); r.left > 0 && r.taken.len() < mostRecords && len(r.taken.data) < mostBytes; {
		// The deadline ends a pass whose last records were discarded, or taken by another reader.
		if err := r.reader.ReadInto(&r.record); errors.Is(err, os.ErrDeadlineExceeded) {
			r.left = 0
		} else if err != nil {
			return errno.Explain(err, "read the ring buffer")
		} else {
			span := r.span(len(r.record.RawSample))
			r.left, r.fullest = r.left-span, max(r.fullest, span+r.record.Remaining)
			r.taken.add(0, r.record.RawSample)
		}
	}
	return nil
}

func (r *ring) next() ([]byte, error) {
	if r.taken.len() == 0 {
		if err := r.refill(); err != nil {
			return nil, err
		}
	}
	if r.taken.len() > 0 {
		return r.taken.take(), nil
	}
	// Programs wake the reader as they cross the threshold, not while above it.
	if r.wake != nil && r.reader.AvailableBytes() >= r.threshold {
		r.wake()
	}
	return nil, nil
}

func (r *ring) empty() bool { return r.taken.len() == 0 && r.reader.AvailableBytes() == 0 }

func (r *ring) queued() (count uint64) {
	count = uint64(r.taken.len())
	page, size, pages := os.Getpagesize(), r.reader.BufferSize(), r.view
	at := atomic.LoadUint64((*uint64)(unsafe.Pointer(&pages[0])))
	end := atomic.LoadUint64((*uint64)(unsafe.Pointer(&pages[page])))
	for data := pages[2*page:]; at < end; {
		header := atomic.LoadUint32((*uint32)(unsafe.Pointer(&data[at%uint64(size)])))
		if header&unix.BPF_RINGBUF_DISCARD_BIT == 0 {
			count++
		}
		at += uint64(r.span(int(header &^ (unix.BPF_RINGBUF_BUSY_BIT | unix.BPF_RINGBUF_DISCARD_BIT))))
	}
	return count
}

// span is the room that a record of this length takes.
func (r *ring) span(length int) int {
	span := unix.BPF_RINGBUF_HDR_SZ + (length+7)&^7
	r.largest = max(r.largest, span)
	return span
}

// wasFull reports whether the ring has lacked room for a record like those in it.
func (r *ring) wasFull() bool {
	r.queued() // which measures the records not yet read
	return max(r.fullest, r.reader.AvailableBytes())+r.largest >= r.reader.BufferSize()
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

func (r *ring) close() error {
	return errors.Join(r.watched.Close(), unix.Munmap(r.view), r.reader.Close(), r.events.Close())
}
