// Package perfevent names, opens and reads perf events.
package perfevent

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// AnyCPU follows a thread wherever it runs.
const AnyCPU = -1

// Options say where and how an event counts. With neither Thread nor Cgroup it
// counts everything on the CPU.
type Options struct {
	CPU     int
	Thread  int      // a thread id, or 0
	Inherit bool     // also count the threads that Thread starts later
	Cgroup  *os.File // from cgroup.File, or nil
	// An event with a Period (in events) or a Frequency (in hertz) samples. It
	// starts disabled, so that a program can be attached first.
	Period, Frequency uint64

	// wakeAt, if set, lets the file be waited on for this many bytes of records.
	wakeAt uint32
	// leader is the first event of the group to join, or nil.
	leader *os.File
	// disabled holds a leader back until its group is complete.
	disabled bool
}

const inheritThread = 1 << 35 // perf_event_attr.inherit_thread

// Open opens the event on o.CPU, which must be one that it Covers. The caller closes the file.
func (e Event) Open(o Options) (*os.File, error) {
	for _, encoding := range e.Encodings {
		if e.pmus.covers(encoding.PMU, o.CPU) {
			return e.openAs(encoding, o)
		}
	}
	return nil, fault.Unsupportedf("the PMU of %s does not count on CPU %d", e.Name, o.CPU)
}

func (e Event) openAs(encoding Encoding, o Options) (*os.File, error) {
	fd, err := o.open(e.attr(encoding, o))
	if generic, ok := encoding.withoutPMU(); ok && errors.Is(err, unix.ENOENT) && o.CPU != AnyCPU {
		// Before Linux 6.6, Arm's PMUs are chosen by the CPU alone.
		fd, err = o.open(e.attr(generic, o))
	}
	if err != nil {
		return nil, e.explain(err, encoding, o)
	}
	if o.wakeAt > 0 {
		_ = unix.SetNonblock(fd, true) // the descriptor is valid
	}
	return os.NewFile(uintptr(fd), "perf event "+e.Name), nil
}

func (e Event) attr(encoding Encoding, o Options) *unix.PerfEventAttr {
	attr := &unix.PerfEventAttr{
		Type:        encoding.Type,
		Config:      encoding.Config,
		Ext1:        encoding.Config1,
		Ext2:        encoding.Config2,
		Bp_type:     encoding.Access,
		Bits:        e.Bits,
		Size:        uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Read_format: unix.PERF_FORMAT_TOTAL_TIME_ENABLED | unix.PERF_FORMAT_TOTAL_TIME_RUNNING,
	}
	switch {
	case o.Frequency > 0:
		attr.Sample, attr.Bits = o.Frequency, e.Bits|unix.PerfBitDisabled|unix.PerfBitFreq
	case o.Period > 0:
		attr.Sample, attr.Bits = o.Period, e.Bits|unix.PerfBitDisabled
	case o.disabled:
		attr.Bits |= unix.PerfBitDisabled
	}
	if attr.Sample > 0 {
		// The kernel fills ctx.addr only on request.
		attr.Sample_type = unix.PERF_SAMPLE_ADDR
	}
	if e.Bits&preciseBits != 0 {
		// Without this the kernel refuses programs that take stacks, and
		// gathers precise samples in batches that run the program only once.
		attr.Sample_type |= unix.PERF_SAMPLE_CALLCHAIN
	}
	if o.wakeAt > 0 {
		attr.Bits |= unix.PerfBitWatermark | unix.PerfBitUseClockID
		attr.Wakeup, attr.Clockid = o.wakeAt, unix.CLOCK_MONOTONIC
	}
	if o.Inherit {
		attr.Bits |= unix.PerfBitInherit | inheritThread
	}
	return attr
}

func (o Options) open(attr *unix.PerfEventAttr) (fd int, err error) {
	target, leader, flags := -1, -1, unix.PERF_FLAG_FD_CLOEXEC
	switch {
	case o.Cgroup != nil:
		target, flags = int(o.Cgroup.Fd()), flags|unix.PERF_FLAG_PID_CGROUP
	case o.Thread > 0:
		target = o.Thread
	}
	if o.leader != nil {
		leader = int(o.leader.Fd())
	}
	return unix.PerfEventOpen(attr, target, o.CPU, leader, flags)
}

// opens tries an event, to find which part of a request the kernel refused.
func (e Event) opens(encoding Encoding, o Options) bool {
	o.disabled = true
	fd, err := o.open(e.attr(encoding, o))
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}

// Enable starts an event that was opened disabled.
func Enable(event *os.File) error {
	if err := unix.IoctlSetInt(int(event.Fd()), unix.PERF_EVENT_IOC_ENABLE, 0); err != nil {
		return fmt.Errorf("enable %s: %w", event.Name(), err)
	}
	return nil
}

func (e Event) explain(err error, encoding Encoding, o Options) error {
	refused := errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENOSPC)
	alone, unmodified := o, e
	alone.leader, unmodified.Bits = nil, 0
	switch {
	case refused && e.is(unix.PERF_TYPE_BREAKPOINT):
		return explainBreakpoint(err)
	case refused && o.Inherit && errno.LacksHelper(asm.FnSnprintf): // which came with it
		return errno.Lacks("inherit_thread, for counting a process's threads", "5.13")
	case refused && o.leader != nil && e.opens(encoding, alone):
		return fault.Unsupportedf("%s cannot join its group: the events need more counters than the PMU has, or different PMUs (%w)", e.Name, err)
	case refused && e.Bits != 0 && unmodified.opens(encoding, o):
		return fault.Unsupportedf("the PMU of %s has the event, but rejects its modifiers (%w)", e.Name, err)
	case errors.Is(err, os.ErrPermission):
		return fault.Unsupportedf("not permitted to open the perf event %s; run as root, or with CAP_PERFMON and the sysctl kernel.perf_event_paranoid below 3", e.Name)
	case errors.Is(err, unix.ENOSYS):
		return fault.Unsupportedf("this kernel is built without perf events; use --kernel to run on another")
	case errors.Is(err, unix.ENOENT) && e.IsSoftware() && o.Cgroup != nil:
		return fault.Unsupportedf("cannot count %s in %s: the kernel lacks the event, or the cgroup lacks the perf_event controller", e.Name, o.Cgroup.Name())
	case errors.Is(err, unix.ENOENT) && e.IsSoftware():
		return fault.Unsupportedf("this kernel has no %s event; use --kernel to run on another", e.Name)
	case errors.Is(err, unix.ENOENT) && encoding.PMU != "":
		return fault.Unsupportedf("the PMU %s cannot count %s", encoding.PMU, e.Name)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.EOPNOTSUPP):
		return fault.Unsupportedf("this machine has no hardware counter for %s, as is usual in a virtual machine; try cpu-clock", e.Name)
	case errors.Is(err, unix.ENODEV):
		return fmt.Errorf("open the perf event %s: CPU %d is offline (%w)", e.Name, o.CPU, err)
	case errors.Is(err, unix.EINVAL) && o.Frequency > 0:
		return fmt.Errorf("cannot sample %s at %d Hz: the limit is the sysctl kernel.perf_event_max_sample_rate (%w)", e.Name, o.Frequency, err)
	case errors.Is(err, unix.EINVAL) && !e.IsSoftware(), errors.Is(err, unix.ENXIO):
		return fault.Unsupportedf("the kernel refuses the perf event %s (%w): its PMU lacks that event, modifier or scope", e.Name, err)
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("open the perf event %s: %w; raise the limit with ulimit -n", e.Name, err)
	}
	return fmt.Errorf("open the perf event %s: %w", e.Name, err)
}
