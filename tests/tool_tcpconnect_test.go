package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolTcpconnect(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "tcpconnect", "connect").expect(t, 3)
	rows.expect(t, 1, "laddr", "127.0.0.1", "raddr", "127.0.0.1", "rport", toolPort)
	rows.expect(t, 1, "laddr", "::1", "raddr", "::1", "rport", toolPort)
	rows.expect(t, 1, "rport", closedPort)
}
