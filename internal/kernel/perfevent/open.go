// Package perfevent names, opens and reads perf events.
package perfevent

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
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
}

const inheritThread = 1 << 35 // perf_event_attr.inherit_thread

// Open opens the event. The caller closes the file.
func (e Event) Open(o Options) (*os.File, error) {
	attr := unix.PerfEventAttr{
		Type:        e.Type,
		Config:      e.Config,
		Ext1:        e.Config1,
		Ext2:        e.Config2,
		Bits:        e.Bits,
		Size:        uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Read_format: unix.PERF_FORMAT_TOTAL_TIME_ENABLED | unix.PERF_FORMAT_TOTAL_TIME_RUNNING,
	}
	switch {
	case o.Frequency > 0:
		attr.Sample, attr.Bits = o.Frequency, e.Bits|unix.PerfBitDisabled|unix.PerfBitFreq
	case o.Period > 0:
		attr.Sample, attr.Bits = o.Period, e.Bits|unix.PerfBitDisabled
	}
	if o.wakeAt > 0 {
		attr.Bits |= unix.PerfBitWatermark | unix.PerfBitUseClockID
		attr.Wakeup, attr.Clockid = o.wakeAt, unix.CLOCK_MONOTONIC
	}
	if o.Inherit {
		attr.Bits |= unix.PerfBitInherit | inheritThread
	}
	target, flags := -1, unix.PERF_FLAG_FD_CLOEXEC
	switch {
	case o.Cgroup != nil:
		target, flags = int(o.Cgroup.Fd()), flags|unix.PERF_FLAG_PID_CGROUP
	case o.Thread > 0:
		target = o.Thread
	}
	fd, err := unix.PerfEventOpen(&attr, target, o.CPU, -1, flags)
	if err != nil {
		return nil, e.explain(err, o)
	}
	if o.wakeAt > 0 {
		_ = unix.SetNonblock(fd, true) // the descriptor is valid
	}
	return os.NewFile(uintptr(fd), "perf event "+e.Name), nil
}

// Enable starts an event that samples.
func Enable(event *os.File) error {
	if err := unix.IoctlSetInt(int(event.Fd()), unix.PERF_EVENT_IOC_ENABLE, 0); err != nil {
		return fmt.Errorf("enable %s: %w", event.Name(), err)
	}
	return nil
}

func (e Event) explain(err error, o Options) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fault.Unsupportedf("not permitted to open the perf event %s; run as root, or with CAP_PERFMON and the sysctl kernel.perf_event_paranoid below 3", e.Name)
	case errors.Is(err, unix.ENOSYS):
		return fault.Unsupportedf("this kernel is built without perf events; use --kernel to run on another")
	case errors.Is(err, unix.ENOENT) && e.IsSoftware() && o.Cgroup != nil:
		return fault.Unsupportedf("cannot count %s in %s: the kernel lacks the event, or the cgroup lacks the perf_event controller", e.Name, o.Cgroup.Name())
	case errors.Is(err, unix.ENOENT) && e.IsSoftware():
		return fault.Unsupportedf("this kernel has no %s event; use --kernel to run on another", e.Name)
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
