package perfevent

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// accesses are the kernel's HW_BREAKPOINT_* values.
var accesses = map[string]uint32{"r": 1, "w": 2, "rw": 3, "x": 4}

const removeOnExec = 1 << 36 // perf_event_attr.remove_on_exec

// Breakpoint is an access to some bytes, in the mode r, w, rw or x. On a thread it ends
// with an exec, after which the address means something else.
func Breakpoint(address, length uint64, mode string) Event {
	return Event{
		Name:      "breakpoint",
		Encodings: []Encoding{{Type: unix.PERF_TYPE_BREAKPOINT, Config1: address, Config2: length, Access: accesses[mode]}},
		Bits:      removeOnExec,
	}
}

func explainBreakpoint(err error) error {
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("the processor's debug registers are all in use; x86-64 has four")
	}
	return fmt.Errorf("the kernel refuses to watch that (%w): x86-64 has no mode r and takes a length of 8 for x, "+
		"and some of the kernel's own memory is out of bounds", err)
}
