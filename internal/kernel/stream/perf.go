package stream

import (
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/perfring"
)

// perfBuffers reads one buffer for each online CPU, merged by time. The
// library's perf.Reader is not used: it puts buffers in the wrong slots when a
// CPU is offline, and learns of a loss only from a later record.
type perfBuffers struct {
	all     []*perfBuffer
	pending byTime // those with a record left in this pass
	record  []byte
}

type perfBuffer struct {
	fd     int
	file   *os.File
	ring   *perfring.Ring
	sample perfring.Record // the oldest of this pass
	time   uint64          // of that sample
}

// Byte offsets in a sample.
const (
	sampleTime = 8
	sampleSize = 16
	sampleData = 20
)

func openPerf(s *Stream) (transport, error) {
	online, err := cpus.Online()
	if err != nil {
		return nil, err
	}
	p := &perfBuffers{record: []byte{}}
	for _, cpu := range online {
		b, err := openPerfBuffer(cpu, s)
		if err == nil {
			p.all = append(p.all, b)
			err = s.events.Update(bpfmap.Slot(uint32(cpu)), bpfmap.Slot(uint32(b.fd)))
		}
		if err != nil {
			_ = p.close()
			return nil, errno.Explain(err, fmt.Sprintf("make a perf buffer of %d bytes on CPU %d", s.Size(), cpu))
		}
	}
	return p, nil
}

func openPerfBuffer(cpu int, s *Stream) (*perfBuffer, error) {
	attr := unix.PerfEventAttr{
		Type:        unix.PERF_TYPE_SOFTWARE,
		Config:      unix.PERF_COUNT_SW_BPF_OUTPUT,
		Size:        uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample_type: unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_RAW,
		Read_format: unix.PERF_FORMAT_LOST,
		Bits:        unix.PerfBitWatermark | unix.PerfBitUseClockID,
		Clockid:     unix.CLOCK_MONOTONIC,
		Wakeup:      uint32(s.WakeThreshold()),
	}
	fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, unix.EINVAL) { // PERF_FORMAT_LOST is the newest thing asked for
		return nil, fault.Unsupportedf("this kernel does not count what a perf buffer drops, which came with Linux 6.0; %s", errno.TryAnotherKernel)
	}
	if err != nil {
		return nil, err
	}
	ring, err := perfring.Map(fd, s.Size())
	if err != nil {
		unix.Close(fd)
		if errors.Is(err, unix.EPERM) {
			err = errors.New("that is more memory than this user may lock; lower size= or raise ulimit -l")
		}
		return nil, err
	}
	file, err := watch(fd, s.options.Wake)
	if err != nil {
		_ = ring.Close()
		return nil, err
	}
	return &perfBuffer{fd: fd, file: file, ring: ring}, nil
}

// seek moves to the next sample of this pass, if there is one.
func (b *perfBuffer) seek() bool {
	for b.sample = b.ring.Peek(); b.sample != nil; b.sample = b.ring.Peek() {
		if b.sample.Type() == unix.PERF_RECORD_SAMPLE {
			b.time = b.sample.Uint64(sampleTime)
			return true
		}
		b.ring.Skip()
	}
	return false
}

func (p *perfBuffers) begin() {
	for _, b := range p.all {
		b.ring.Begin()
	}
	p.pending = p.pending[:0]
	for _, b := range p.all {
		if b.seek() {
			p.pending = append(p.pending, b)
		}
	}
	heap.Init(&p.pending)
}

func (p *perfBuffers) next() ([]byte, error) {
	if len(p.pending) == 0 {
		return nil, nil
	}
	b := p.pending[0]
	p.record = append(p.record[:0], b.sample[sampleData:][:b.sample.Uint32(sampleSize)]...)
	b.ring.Skip()
	if b.seek() {
		heap.Fix(&p.pending, 0)
	} else {
		heap.Pop(&p.pending)
	}
	return p.record, nil
}

func (p *perfBuffers) empty() bool {
	return !slices.ContainsFunc(p.all, func(b *perfBuffer) bool { return !b.ring.Empty() })
}

func (p *perfBuffers) queued() (count uint64) {
	for _, b := range p.all {
		count += b.ring.Count(unix.PERF_RECORD_SAMPLE)
	}
	return count
}

func (p *perfBuffers) dropped() (total uint64) {
	for _, b := range p.all {
		var reading [16]byte // the count, then the losses
		_, _ = unix.Read(b.fd, reading[:])
		total += binary.NativeEndian.Uint64(reading[8:])
	}
	return total
}

func (p *perfBuffers) close() error {
	var errs []error
	for _, b := range p.all {
		errs = append(errs, b.file.Close(), b.ring.Close())
	}
	return errors.Join(errs...)
}

type byTime []*perfBuffer

func (h byTime) Len() int           { return len(h) }
func (h byTime) Less(i, j int) bool { return h[i].time < h[j].time }
func (h byTime) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(b any)        { *h = append(*h, b.(*perfBuffer)) }
func (h *byTime) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }
