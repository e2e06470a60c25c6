package tests

import (
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolTcptop(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		rows := traceWorkload(t, "tcptop --interval 0.02", "own network", "pair", "exchange", "sleep", "exchange").where("rport", toolPort)
		if rows.sum("sent") != 2*1000 || rows.sum("received") != 2*30 {
			t.Errorf("the intervals do not add up to 2000 and 60 bytes:\n%s", rows)
		}
	})
}

func TestGuestToolTcptop(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "tcptop --interval 1000", "connect").expect(t, 4)
	for _, address := range []string{"127.0.0.1", "::1"} {
		rows.expect(t, 1, "raddr", address, "rport", toolPort, "sent", 1000, "received", 30)
		rows.expect(t, 1, "laddr", address, "lport", toolPort, "sent", 30, "received", 1000)
	}

	// What a connection carried before the start is left out.
	pid, finish := startPaused(t, "pair", "exchange", "pause", "exchange")
	rows = watchTable(t, fmt.Sprint("tcptop --interval 1000 --port ", toolPort), finish).expect(t, 2, "pid", strconv.Itoa(pid))
	rows.expect(t, 1, "sent", "1000", "received", "30")
}

// exchangeWorkload makes ten requests over the pair, and ends with nothing unacknowledged.
func exchangeWorkload() {
	for range 10 {
		transfer(pair.client, pair.server, 100)
		transfer(pair.server, pair.client, 3)
	}
	succeed(unix.SetsockoptInt(pair.client, unix.SOL_TCP, unix.TCP_QUICKACK, 1))
}
