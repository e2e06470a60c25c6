package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolOpensnoop(t *testing.T)      { onThisKernel(t, checkOpensnoop) }
func TestGuestToolOpensnoop(t *testing.T) { onGuestKernel(t, checkOpensnoop) }

func checkOpensnoop(t *testing.T) {
	rows := traceWorkload(t, "opensnoop", "paths")
	if row := rows.expect(t, 1, "path", "/dev/zero", "mode", "rw", "error", nil)[0]; row.number("fd") < 3 {
		t.Errorf("wrong descriptor: %v", row)
	}
	rows.expect(t, 1, "path", longPath, "error", nil)
	rows.expect(t, 1, "path", "/dev/full", "mode", "w", "error", nil)
	rows.expect(t, 1, "path", hostileInJSON, "mode", "r", "error", "ENOENT", "fd", nil)
}

func TestOpensnoopShowsWhatSeccompRefuses(t *testing.T) {
	testenv.RequireRoot(t)
	stdout, _ := runTool(t, "opensnoop --failed --json", workload("refused opens"), 128+int(unix.SIGSYS))
	rows := parseJSONLines(t, stdout)
	rows.expect(t, 1, "path", "/refused", "error", "EPERM")
	rows.expect(t, 1, "path", "/fatal", "error", "ENOSYS")
}
