package perfevent

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
)

// Event is something that the kernel can count.
type Event struct {
	Name string
	// Encodings has one entry for each PMU that counts a part of the event: each
	// kind of core of a hybrid processor, or each copy of an uncore PMU.
	Encodings []Encoding
	Bits      uint64 // of perf_event_attr, from modifiers such as :u
	Unit      Unit

	pmus pmus
}

// Encoding is how one PMU is asked for an event.
type Encoding struct {
	PMU                      string // its folder in sysfs, or "" if the type says enough
	Type                     uint32 // PERF_TYPE_*, or the PMU's own
	Config, Config1, Config2 uint64
	Access                   uint32 // of a breakpoint
	// Shared means that each of the PMU's CPUs stands for a package or the
	// like, whose other CPUs would repeat its count.
	Shared bool
}

// Unit is what a PMU says of its counts: each is Scale of Name, such as Joules.
// It may leave out either.
type Unit struct {
	Name  string
	Scale float64
}

func encoded(typ uint32, config uint64) Event {
	return Event{Encodings: []Encoding{{Type: typ, Config: config}}}
}

const pmuTypeShift = 32 // PERF_PMU_TYPE_SHIFT

// onCore directs a generic event to the PMU of one kind of core.
func (e Encoding) onCore(pmu string, typ uint32) Encoding {
	if e.PMU = pmu; e.Type == unix.PERF_TYPE_RAW {
		e.Type = typ
	} else {
		e.Config |= uint64(typ) << pmuTypeShift
	}
	return e
}

// withoutPMU undoes onCore for a hardware or cache event.
func (e Encoding) withoutPMU() (_ Encoding, changed bool) {
	changed = (e.Type == unix.PERF_TYPE_HARDWARE || e.Type == unix.PERF_TYPE_HW_CACHE) && e.Config > math.MaxUint32
	e.Config &= math.MaxUint32
	return e, changed
}

// Identity is the same for two spellings that ask the kernel for the same thing.
func (e Event) Identity() string { return fmt.Sprint(e.Encodings, e.Bits) }

func (e Event) is(typ uint32) bool { return len(e.Encodings) > 0 && e.Encodings[0].Type == typ }

// IsSoftware reports whether the event is one of SoftwareNames.
func (e Event) IsSoftware() bool { return e.is(unix.PERF_TYPE_SOFTWARE) }

// IsHardware reports whether the event may have to wait for a counter.
func (e Event) IsHardware() bool { return !e.IsSoftware() && !e.is(unix.PERF_TYPE_TRACEPOINT) }

// IsClock reports whether the event counts nanoseconds, and samples by a timer.
func (e Event) IsClock() bool {
	return e.IsSoftware() && (e.Encodings[0].Config == unix.PERF_COUNT_SW_CPU_CLOCK || e.Encodings[0].Config == unix.PERF_COUNT_SW_TASK_CLOCK)
}

func (e Event) isShared() bool { return e.Encodings[0].Shared }

// Covers reports whether one of the event's PMUs counts on a CPU.
func (e Event) Covers(cpu int) bool {
	return slices.ContainsFunc(e.Encodings, func(encoding Encoding) bool { return e.pmus.covers(encoding.PMU, cpu) })
}

// covers asks afresh each time, since a PMU may list only its online CPUs.
func (p pmus) covers(pmu string, cpu int) bool {
	if pmu == "" || cpu == AnyCPU {
		return true
	}
	for _, file := range []string{"cpumask", "cpus"} {
		if list, ok := p.read(pmu, file); ok {
			ids, _ := cpus.Parse(list) // a list that cannot be read has no CPUs
			return slices.Contains(ids, cpu)
		}
	}
	return true
}
