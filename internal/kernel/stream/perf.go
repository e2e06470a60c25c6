package stream

import (
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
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
	fd         int
	file       *os.File
	mapping    []byte
	page       *unix.PerfEventMmapPage
	data       []byte
	tail, head uint64
	time       uint64 // of the sample at tail
	lost       uint64 // as told by records
}

// Byte offsets in a record.
const (
	recordSize = 6
	sampleTime = 8
	sampleSize = 16
	sampleData = 20
	lostCount  = 16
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
	if errors.Is(err, unix.EINVAL) { // PERF_FORMAT_LOST came with Linux 6.0
		attr.Read_format = 0
		fd, err = unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	}
	if err != nil {
		return nil, err
	}
	mapping, err := unix.Mmap(fd, 0, os.Getpagesize()+s.Size(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		unix.Close(fd)
		if errors.Is(err, unix.EPERM) {
			err = errors.New("that is more memory than this user may lock; lower size= or raise ulimit -l")
		}
		return nil, err
	}
	file, err := watch(fd, s.options.Wake)
	if err != nil {
		_ = unix.Munmap(mapping)
		return nil, err
	}
	page := (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapping[0]))
	return &perfBuffer{fd: fd, file: file, mapping: mapping, page: page, data: mapping[os.Getpagesize():]}, nil
}

// at returns the bytes from this offset in the record at tail up to the end of
// the buffer. Records are aligned to 8 bytes, so no word wraps around.
func (b *perfBuffer) at(offset uint64) []byte {
	return b.data[(b.tail+offset)&uint64(len(b.data)-1):]
}

func (b *perfBuffer) skip() {
	b.tail += uint64(binary.NativeEndian.Uint16(b.at(recordSize)))
	atomic.StoreUint64(&b.page.Data_tail, b.tail)
}

// seek moves to the next sample of this pass, if there is one.
func (b *perfBuffer) seek() bool {
	for ; b.tail < b.head; b.skip() {
		switch binary.NativeEndian.Uint32(b.at(0)) {
		case unix.PERF_RECORD_SAMPLE:
			b.time = binary.NativeEndian.Uint64(b.at(sampleTime))
			return true
		case unix.PERF_RECORD_LOST:
			b.lost += binary.NativeEndian.Uint64(b.at(lostCount))
		}
	}
	return false
}

func (p *perfBuffers) begin() {
	for _, b := range p.all {
		b.head = atomic.LoadUint64(&b.page.Data_head)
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
	size := int(binary.NativeEndian.Uint32(b.at(sampleSize)))
	start := b.at(sampleData)
	start = start[:min(size, len(start))]
	p.record = append(append(p.record[:0], start...), b.data[:size-len(start)]...)
	if b.skip(); b.seek() {
		heap.Fix(&p.pending, 0)
	} else {
		heap.Pop(&p.pending)
	}
	return p.record, nil
}

func (p *perfBuffers) queued() (count uint64) {
	for _, b := range p.all {
		waiting := atomic.LoadUint64(&b.page.Data_head) - b.tail
		for offset := uint64(0); offset < waiting; offset += uint64(binary.NativeEndian.Uint16(b.at(offset + recordSize))) {
			if binary.NativeEndian.Uint32(b.at(offset)) == unix.PERF_RECORD_SAMPLE {
				count++
			}
		}
	}
	return count
}

func (p *perfBuffers) dropped() (total uint64) {
	for _, b := range p.all {
		var reading [16]byte // the count, then the losses if the kernel has them
		_, _ = unix.Read(b.fd, reading[:])
		total += max(b.lost, binary.NativeEndian.Uint64(reading[8:]))
	}
	return total
}

func (p *perfBuffers) close() error {
	var errs []error
	for _, b := range p.all {
		errs = append(errs, b.file.Close(), unix.Munmap(b.mapping))
	}
	return errors.Join(errs...)
}

type byTime []*perfBuffer

func (h byTime) Len() int           { return len(h) }
func (h byTime) Less(i, j int) bool { return h[i].time < h[j].time }
func (h byTime) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(b any)        { *h = append(*h, b.(*perfBuffer)) }
func (h *byTime) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }
