package tests

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// This one traces the whole system.
func TestGuestToolTcpaccept(t *testing.T) {
	testenv.RequireGuest(t)
	pid, finish := startPaused(t, "pause", "connect", "multipath")
	rows := watch(t, fmt.Sprint("tcpaccept --port ", toolPort), finish).expect(t, 3)
	rows.expect(t, 3, "pid", strconv.Itoa(pid), "lport", strconv.Itoa(toolPort))
	rows.expect(t, 2, "raddr", "127.0.0.1")
	rows.expect(t, 1, "raddr", "::1")
}
