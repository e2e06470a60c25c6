package stream

import (
	"encoding/binary"
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/perfring"
)

// timedBuffers are the perf buffers of assembly and of clang-built objects. Such
// code neither stamps its records nor counts its drops, so the kernel does both,
// which perf.Reader has no way to ask for.
type timedBuffers struct {
	fds     map[int]int
	rings   map[int]*perfring.Ring
	watched []io.Closer // these own the descriptors
}

// Byte offsets in a sample.
const (
	sampleTime = 8
	sampleSize = 16
	sampleData = 20
)

func openTimed(o Options) (buffers, error) {
	online, err := cpus.Online()
	if err != nil {
		return nil, err
	}
	b := &timedBuffers{fds: map[int]int{}, rings: map[int]*perfring.Ring{}}
	for _, cpu := range online {
		if err := b.open(cpu, o); err != nil {
			_ = b.close()
			return nil, err
		}
	}
	return b, nil
}

func (b *timedBuffers) open(cpu int, o Options) error {
	attr := unix.PerfEventAttr{
		Type:        unix.PERF_TYPE_SOFTWARE,
		Config:      unix.PERF_COUNT_SW_BPF_OUTPUT,
		Size:        uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample_type: unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_RAW,
		Read_format: unix.PERF_FORMAT_LOST,
		Bits:        unix.PerfBitWatermark | unix.PerfBitUseClockID,
		Clockid:     unix.CLOCK_MONOTONIC,
		Wakeup:      uint32(o.wakeThreshold()),
	}
	fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	switch {
	case errors.Is(err, unix.EINVAL): // PERF_FORMAT_LOST is the newest thing asked for
		return fault.Unsupportedf("this kernel does not count what a perf buffer drops, which came with Linux 6.0; %s", errno.TryAnotherKernel)
	case errors.Is(err, unix.ENODEV):
		return errCPUsChanging
	case err != nil:
		return err
	}
	ring, err := perfring.Map(fd, o.Size)
	if err != nil {
		unix.Close(fd)
		if errors.Is(err, unix.EPERM) {
			return errLockedMemory
		}
		return err
	}
	b.fds[cpu], b.rings[cpu] = fd, ring
	file, err := watch(fd, o.Wake)
	if err == nil {
		b.watched = append(b.watched, file)
	}
	return err
}

func (b *timedBuffers) descriptors() map[int]int { return b.fds }

func (b *timedBuffers) drain(visit func(cpu int, time uint64, record []byte)) error {
	for cpu, ring := range b.rings {
		ring.Drain(func(r perfring.Record) {
			if r.Type() == unix.PERF_RECORD_SAMPLE {
				visit(cpu, r.Uint64(sampleTime), r[sampleData:][:r.Uint32(sampleSize)])
			}
		})
	}
	return nil
}

func (b *timedBuffers) dropped() (total uint64) {
	for _, fd := range b.fds {
		var reading [16]byte // the count, then the losses
		_, _ = unix.Read(fd, reading[:])
		total += binary.NativeEndian.Uint64(reading[8:])
	}
	return total
}

func (b *timedBuffers) close() (err error) {
	for _, file := range b.watched {
		err = errors.Join(err, file.Close())
	}
	for _, ring := range b.rings {
		err = errors.Join(err, ring.Close())
	}
	return err
}
