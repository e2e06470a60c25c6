package perfevent

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

const countCgroupSwitches = 11 // PERF_COUNT_SW_CGROUP_SWITCHES

var software = map[string]uint64{
	"cpu-clock":        unix.PERF_COUNT_SW_CPU_CLOCK,
	"task-clock":       unix.PERF_COUNT_SW_TASK_CLOCK,
	"page-faults":      unix.PERF_COUNT_SW_PAGE_FAULTS,
	"faults":           unix.PERF_COUNT_SW_PAGE_FAULTS,
	"context-switches": unix.PERF_COUNT_SW_CONTEXT_SWITCHES,
	"cs":               unix.PERF_COUNT_SW_CONTEXT_SWITCHES,
	"cpu-migrations":   unix.PERF_COUNT_SW_CPU_MIGRATIONS,
	"migrations":       unix.PERF_COUNT_SW_CPU_MIGRATIONS,
	"minor-faults":     unix.PERF_COUNT_SW_PAGE_FAULTS_MIN,
	"major-faults":     unix.PERF_COUNT_SW_PAGE_FAULTS_MAJ,
	"alignment-faults": unix.PERF_COUNT_SW_ALIGNMENT_FAULTS,
	"emulation-faults": unix.PERF_COUNT_SW_EMULATION_FAULTS,
	"dummy":            unix.PERF_COUNT_SW_DUMMY,
	"bpf-output":       unix.PERF_COUNT_SW_BPF_OUTPUT,
	"cgroup-switches":  countCgroupSwitches,
}

var hardware = map[string]uint64{
	"cpu-cycles":              unix.PERF_COUNT_HW_CPU_CYCLES,
	"cycles":                  unix.PERF_COUNT_HW_CPU_CYCLES,
	"instructions":            unix.PERF_COUNT_HW_INSTRUCTIONS,
	"cache-references":        unix.PERF_COUNT_HW_CACHE_REFERENCES,
	"cache-misses":            unix.PERF_COUNT_HW_CACHE_MISSES,
	"branch-instructions":     unix.PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
	"branches":                unix.PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
	"branch-misses":           unix.PERF_COUNT_HW_BRANCH_MISSES,
	"bus-cycles":              unix.PERF_COUNT_HW_BUS_CYCLES,
	"stalled-cycles-frontend": unix.PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
	"idle-cycles-frontend":    unix.PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
	"stalled-cycles-backend":  unix.PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
	"idle-cycles-backend":     unix.PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
	"ref-cycles":              unix.PERF_COUNT_HW_REF_CPU_CYCLES,
}

// SoftwareNames returns perf's names for the events that the kernel counts, sorted.
func SoftwareNames() []string { return slices.Sorted(maps.Keys(software)) }

// HardwareNames returns perf's names for the events that the CPU counts, sorted.
func HardwareNames() []string { return slices.Sorted(maps.Keys(hardware)) }
