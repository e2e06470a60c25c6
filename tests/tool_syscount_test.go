package tests

import (
	"bufio"
	"os"
	"os/exec"
	"testing"
)

func TestToolSyscount(t *testing.T)      { onThisKernel(t, checkSyscount) }
func TestGuestToolSyscount(t *testing.T) { onGuestKernel(t, checkSyscount) }

// The second round of calls waits until an interval has shown the first.
func checkSyscount(t *testing.T) {
	words := append([]string{"tool", "syscount", "--json", "--interval", "0.2", "--"}, workload("calls", "interrupted", "refused", "read", "calls")...)
	cmd := exec.CommandContext(t.Context(), bpfsh, words...)
	cmd.Stderr = os.Stderr
	input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
	succeed(cmd.Start())
	var rows toolRows
	for output.Scan() {
		if rows = append(rows, parseJSONLines(t, output.Text())...); len(rows.where("syscall", "getsid")) > 0 {
			input.Close()
		}
	}
	succeed(cmd.Wait())
	getsid := rows.where("syscall", "getsid")
	if len(getsid) < 2 || getsid.sum("count") != 58 || getsid.sum("errors") != 8 {
		t.Errorf("want 58 calls and 8 errors, over several intervals:\n%s", getsid)
	}
	if refused := rows.where("syscall", "getpgid"); refused.sum("count") != 3 || refused.sum("errors") != 3 {
		t.Errorf("want the 3 calls that seccomp refused, as errors:\n%s", refused)
	}
	if flock := rows.where("syscall", "flock"); flock.sum("count") != 2 || flock.sum("errors") != 0 {
		t.Errorf("want 2 calls and no error, though one was restarted:\n%s", flock)
	}
	if suspend := rows.where("syscall", "rt_sigsuspend"); suspend.sum("count") != 1 || suspend.sum("errors") != 1 {
		t.Errorf("want the call that a signal ended, as an error:\n%s", suspend)
	}
	rows.expect(t, 1, "syscall", "exit_group", "count", 1)
}
