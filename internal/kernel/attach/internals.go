package attach

import (
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/arrivals"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
)

// internals is what links learn of the kernel from its BTF. Without BTF it is zero.
type internals struct {
	// These are nil if the kernel's BTF lacks one of their members.
	task     *taskLayout
	numbers  *numberLayout
	arrivals *arrivals.Layout
	// Whether a kprobe multi link has a fixed number of slots for returns, and reports its misses.
	multiHasSlots, multiReportsMisses bool
	// programActive is the type ID of the variable bpf_prog_active.
	programActive int
	// timerToProgram leads from a clock event's timer, by one read at each offset, to its program's ID.
	timerToProgram []int32
}

// taskLayout is where a program finds things in what bpf_get_current_task_btf gives.
type taskLayout struct {
	tgid, leader, startTime int16
	// The 32 bits at mode hold bit32 while the task is in a 32-bit system call.
	mode  int16
	bit32 int32
}

// readInternals does not open the session's types: every pid= needs it, and
// that would double the cost of a short script.
func readInternals() (internals, error) {
	raw, err := ktypes.MapRunning()
	if err != nil {
		return internals{}, onlyExhaustion(err)
	}
	defer unix.Munmap(raw) //nolint:errcheck // it is a whole mapping
	offsets := flat.ScanOffsets(raw)
	var known internals
	_, known.multiHasSlots = offsets.Of("fprobe.rethook")
	_, known.multiReportsMisses = offsets.Of("bpf_link_info.kprobe_multi.missed")
	known.programActive, known.timerToProgram = offsets.Variable("bpf_prog_active"), findTimerToProgram(offsets)
	known.numbers = findNumberLayout(offsets)
	known.arrivals = arrivals.FindLayout(offsets)
	known.task = findTaskLayout(offsets)
	return known, nil
}

// offsetsOf gives nil unless it finds every member.
func offsetsOf(offsets *flat.Offsets, members ...string) (at []int32) {
	for _, member := range members {
		offset, found := offsets.Of(member)
		if !found {
			return nil
		}
		at = append(at, int32(offset))
	}
	return at
}

func findTimerToProgram(offsets *flat.Offsets) []int32 {
	at := offsetsOf(offsets, "perf_event.hw.hrtimer", "perf_event.prog", "bpf_prog.aux", "bpf_prog_aux.id")
	if at == nil {
		return nil
	}
	return []int32{at[1] - at[0], at[2], at[3]}
}

func findTaskLayout(offsets *flat.Offsets) *taskLayout {
	const statusCompat, flag32Bit = 1 << 1, 1 << 22 // TS_COMPAT and _TIF_32BIT
	mode, bit32 := "thread_info.status", int32(statusCompat)
	if hook.Native() == hook.ARM64 {
		mode, bit32 = "thread_info.flags", flag32Bit
	}
	at := offsetsOf(offsets, "task_struct.tgid", "task_struct.group_leader", "task_struct.start_time", "task_struct."+mode)
	if at == nil {
		return nil
	}
	return &taskLayout{int16(at[0]), int16(at[1]), int16(at[2]), int16(at[3]), bit32}
}

// kernelTime is the kernel's monotonic clock, in nanoseconds.
func kernelTime() uint64 { return uint64(images.Now()) }
