package tests

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// Three shells share one CPU and a fourth has the other, from before the tool starts until it has ended.
// Other threads may join a queue for a moment, and can only make it longer.
func TestGuestToolRunqlen(t *testing.T) {
	testenv.RequireGuest(t)
	makeCgroup(t, "/spinners")
	second := secondCPU()
	for _, cpu := range []int{0, 0, 0, second} {
		shell := exec.CommandContext(t.Context(), "taskset", "-c", fmt.Sprint(cpu), "nice", "-n", "19", "sh", "-c", "echo; while :; do :; done")
		output := must(shell.StdoutPipe())
		succeed(shell.Start())
		t.Cleanup(func() { _ = shell.Wait() })
		must(output.Read(make([]byte, 1)))
		succeed(os.WriteFile("/sys/fs/cgroup/spinners/cgroup.procs", fmt.Append(nil, shell.Process.Pid), 0))
	}
	rows := traceCommand(t, "runqlen --by-cpu --cgroup /spinners --duration 1").expect(t, 2)
	for cpu, waiting := range map[int]int{0: 2, second: 0} {
		row := rows.expect(t, 1, "cpu", cpu, "min", waiting)[0]
		if shortest := row["buckets"].([]any)[0].([]any); 2*shortest[2].(float64) <= row.number("count") {
			t.Errorf("most samples do not have %d waiting: %v", waiting, row)
		}
	}
}
