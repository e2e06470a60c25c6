package tests

import (
	"strconv"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolTcplife(t *testing.T) {
	testenv.RequireGuest(t)
	pid, finish := startPaused(t, "pause", "connect", "outage", "fastopen")
	_, finishBystander := startPaused(t, "pause", "connect")
	makeCgroup(t, "/tcplife")
	makeCgroup(t, "/tcplife/inner", "cgroup.procs", strconv.Itoa(pid))
	rows := watch(t, "tcplife --cgroup /tcplife", func() { finishBystander(); finish() })
	rows.expect(t, 7).expect(t, 7, "pid", strconv.Itoa(pid))
	rows.expect(t, 1, "rport", strconv.Itoa(toolPort), "sent", "700", "received", "0")
	rows.expect(t, 1, "lport", strconv.Itoa(toolPort), "sent", "0", "received", "700")
	rows.expect(t, 1, "lport", strconv.Itoa(toolPort), "sent", "9", "received", "40")
	for _, address := range []string{"127.0.0.1", "::1"} {
		rows.expect(t, 1, "raddr", address, "rport", strconv.Itoa(toolPort), "sent", "1000", "received", "30")
		rows.expect(t, 1, "laddr", address, "lport", strconv.Itoa(toolPort), "sent", "30", "received", "1000")
	}
}
