package tests

import (
	"os"
	"strconv"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolTcpretrans(t *testing.T) {
	testenv.RequireGuest(t)
	stdout, kernelsCount := runTool(t, "tcpretrans --json", workload("pair", "retransmit"), 0)
	count, err := strconv.Atoi(kernelsCount)
	if err != nil {
		t.Fatal(err)
	}
	parseJSONLines(t, stdout).expect(t, count, "raddr", "127.0.0.1", "rport", toolPort, "state", "ESTABLISHED", "segments", 1)

	// A socket from before the start belongs to the process that holds it.
	pid, finish := startPaused(t, "pair", "pause", "retransmit")
	rows := watch(t, "tcpretrans", finish)
	rows.expect(t, max(len(rows), 1), "pid", strconv.Itoa(pid), "rport", strconv.Itoa(toolPort))

	// A process that joins the cgroup later takes its socket as it writes.
	makeCgroup(t, "/later")
	pid, finish = startPaused(t, "pair", "pause", "retransmit")
	rows = watch(t, "tcpretrans --cgroup /later", func() {
		succeed(os.WriteFile("/sys/fs/cgroup/later/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
		finish()
	})
	rows.expect(t, max(len(rows), 1), "pid", strconv.Itoa(pid), "rport", strconv.Itoa(toolPort))
}
