package tests

import (
	"fmt"
	"strconv"
	"testing"
)

func TestToolStatsnoop(t *testing.T)      { onThisKernel(t, checkStatsnoop) }
func TestGuestToolStatsnoop(t *testing.T) { onGuestKernel(t, checkStatsnoop) }

func checkStatsnoop(t *testing.T) {
	pid, finish := startPaused(t, "pause", "paths")
	_, finishBystander := startPaused(t, "pause", "paths")
	rows := watch(t, fmt.Sprint("statsnoop --pid ", pid), func() { finishBystander(); finish() })
	rows.expect(t, 3).expect(t, 3, "pid", strconv.Itoa(pid))
	rows.expect(t, 1, "path", longPath, "call", "statfs")
	rows.expect(t, 1, "path", "/dev/zero", "call", "newfstatat", "error", "-")
	rows.expect(t, 1, "path", `/nonesuch/\x1b[31m\n\xff"<b>`, "call", "statx", "error", "ENOENT")
}
