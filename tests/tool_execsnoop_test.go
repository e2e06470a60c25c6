package tests

import (
	"testing"
)

func TestToolExecsnoop(t *testing.T)      { onThisKernel(t, checkExecsnoop) }
func TestGuestToolExecsnoop(t *testing.T) { onGuestKernel(t, checkExecsnoop) }

func checkExecsnoop(t *testing.T) {
	rows := traceWorkload(t, "execsnoop --failed", "exec")
	rows.expect(t, 4)
	shell := rows.expect(t, 1, "path", "/bin/sh", "error", nil)[0]
	grandchild := rows.expect(t, 1, "comm", "true", "argv", []any{"/bin/true", "a b", "", hostileInJSON}, "argv_bytes_cut", 0)
	grandchild.expect(t, 1, "ppid", int(shell.number("pid")))
	rows.expect(t, 1, "argv_bytes_cut", len("/bin/true long ")+5001-4096)
	rows.expect(t, 1, "path", "/nonesuch/program", "error", "ENOENT", "pid", int(shell.number("ppid")))
}
