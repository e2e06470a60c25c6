package tests

import (
	"testing"
)

func TestToolFsdist(t *testing.T)      { onThisKernel(t, checkFsdist) }
func TestGuestToolFsdist(t *testing.T) { onGuestKernel(t, checkFsdist) }

// The workloads open a file by a system call, and in a ring from three places, twice in each.
func checkFsdist(t *testing.T) {
	rows := traceWorkload(t, "fsdist --type tmpfs", "unnamed", "ring files").expect(t, 4).expect(t, 4, "fs", "tmpfs")
	rows.expect(t, 1, "op", "open", "count", 7)
	rows.expect(t, 3, "count", 3, "unit", "us")
}
