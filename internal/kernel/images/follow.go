package images

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/perfring"
)

const (
	bufferSize    = 256 << 10
	largestRecord = unix.PathMax + 128
	// pollMilliseconds is how soon a CPU that comes online is followed.
	pollMilliseconds = 200

	perfBitKsymbol = unix.CBitFieldMaskBit29
)

// follower reads perf's side-band records from every CPU.
type follower struct {
	processes bool
	online    []int
	checked   Time // when online was last true
	buffers   []*buffer
	retired   []*buffer // replaced, but perhaps still polled
	stop      int       // an eventfd
	done      chan struct{}
}

type buffer struct {
	fd     int
	ring   *perfring.Ring
	latest Time // nothing before this was lost
}

// Follow records from now on what the kernel generates, and if processes is
// set, what processes map. It may be called again to add that.
func (h *History) Follow(processes bool) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if f := h.follower; f != nil {
		if !processes || f.processes {
			return nil
		}
		f.processes = true
		return h.reopen(0)
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	h.follower = &follower{processes: processes, stop: stop, done: make(chan struct{})}
	go h.read(h.follower)
	return h.reopen(0)
}

// reopen follows the CPUs that are online now. Records since blind, if that is not 0, may have been missed.
func (h *History) reopen(blind Time) (err error) {
	f := h.follower
	var fresh []*buffer
	f.online, err = cpus.Online()
	for _, cpu := range f.online {
		var b *buffer
		if b, err = openBuffer(cpu, f.processes); err != nil {
			f.retired, fresh = append(f.retired, fresh...), nil
			break
		}
		fresh = append(fresh, b)
	}
	h.drain()
	f.retired, f.buffers, f.checked = append(f.retired, f.buffers...), fresh, Now()
	if blind != 0 {
		h.openGap(blind)
	}
	if last := &h.gaps[len(h.gaps)-1]; err == nil && f.processes && last.to == never {
		last.to = Now()
	}
	return errno.Explain(err, "follow where code is loaded")
}

func (h *History) openGap(from Time) {
	if h.gaps[len(h.gaps)-1].to != never {
		h.gaps = append(h.gaps, span{from, never})
	}
}

func openBuffer(cpu int, processes bool) (*buffer, error) {
	attr := unix.PerfEventAttr{
		Type:        unix.PERF_TYPE_SOFTWARE,
		Config:      unix.PERF_COUNT_SW_DUMMY,
		Size:        uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample_type: unix.PERF_SAMPLE_TIME,
		Bits:        unix.PerfBitWatermark | unix.PerfBitUseClockID | unix.PerfBitSampleIDAll | perfBitKsymbol,
		Clockid:     unix.CLOCK_MONOTONIC,
		Wakeup:      bufferSize / 8,
	}
	if processes {
		attr.Bits |= unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask
	}
	fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	ring, err := perfring.Map(fd, bufferSize)
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("lock %d KiB for each CPU (see ulimit -l): %w", bufferSize>>10, err)
	}
	return &buffer{fd, ring, Now()}, nil
}

func closeBuffers(buffers []*buffer) (err error) {
	for _, b := range buffers {
		err = errors.Join(err, b.ring.Close(), unix.Close(b.fd))
	}
	return err
}

// read keeps the buffers from filling up, whatever the script is doing.
func (h *History) read(f *follower) {
	defer close(f.done)
	for {
		polled := []unix.PollFd{{Fd: int32(f.stop), Events: unix.POLLIN}}
		h.mutex.Lock()
		h.drain()
		h.holdPerfMaps()
		if online, _ := cpus.Online(); slices.Equal(online, f.online) {
			f.checked = Now()
		} else {
			_ = h.reopen(f.checked) // a failure leaves the gap open
		}
		_ = closeBuffers(f.retired)
		f.retired = nil
		for _, b := range f.buffers {
			polled = append(polled, unix.PollFd{Fd: int32(b.fd), Events: unix.POLLIN})
		}
		h.mutex.Unlock()
		if _, _ = unix.Poll(polled, pollMilliseconds); polled[0].Revents != 0 {
			return
		}
	}
}

// Stop ends the following. What has been seen stays known.
func (h *History) Stop() error {
	f := h.follower
	if f == nil {
		return nil
	}
	_, err := unix.Write(f.stop, binary.NativeEndian.AppendUint64(nil, 1))
	<-f.done
	h.mutex.Lock()
	defer h.mutex.Unlock()
	end := Now()
	h.drain()
	h.openGap(end)
	h.closePerfMaps()
	h.follower = nil
	return errors.Join(err, closeBuffers(f.retired), closeBuffers(f.buffers), unix.Close(f.stop))
}

func (h *History) drain() {
	if h.follower == nil {
		return
	}
	for _, b := range h.follower.buffers {
		leastRoom := b.ring.Drain(func(record perfring.Record) {
			if record.Type() != unix.PERF_RECORD_LOST {
				b.latest = h.note(record)
			}
		})
		// The kernel reports a loss only with a later record, which may never come.
		if leastRoom < largestRecord {
			h.overflows++
			h.gaps = slices.Insert(h.gaps, len(h.gaps)-1, span{b.latest, Now()})
		}
	}
	if h.records > keptRecords {
		h.prune()
	}
}

// note takes in one record, laid out as perf_event_open(2) says, and returns its time.
func (h *History) note(record perfring.Record) Time {
	half := func(offset int) int { return int(record.Uint32(offset)) }
	word := record.Uint64
	at := Time(word(len(record) - 8))
	h.records++
	switch pid := half(8); record.Type() {
	case unix.PERF_RECORD_FORK:
		if parent, thread := half(12), half(16); pid == thread && pid != 0 {
			if parent == 0 {
				parent = outsider
			}
			p := h.process(pid)
			p.births = append(p.births, birth{at, parent})
		}
	case unix.PERF_RECORD_COMM:
		if record.Misc()&unix.PERF_RECORD_MISC_COMM_EXEC != 0 && pid != 0 {
			p := h.process(pid)
			p.births = append(p.births, birth{at: at})
		}
	case unix.PERF_RECORD_MMAP2:
		if pid != 0 {
			p, file := h.process(pid), h.intern(File{unix.ByteSliceToString(record[72:]), word(48)})
			p.mappings = append(p.mappings, Mapping{file, word(16), word(16) + word(24), word(32), at})
			if file.isGenerated() {
				h.generating[pid] = at
			}
		}
	case unix.PERF_RECORD_KSYMBOL:
		removed := record.Uint16(22)&unix.PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER != 0
		h.noteProgram(program{name: unix.ByteSliceToString(record[24:]), start: word(8), end: word(8) + uint64(half(16))}, at, removed)
	}
	return at
}

// outsider stands for a parent outside bpfsh's PID namespace, of which nothing is known.
const outsider = -1
