package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// A packet on loopback is received in a soft interrupt, before its sender's call returns.
func TestGuestToolSoftirqs(t *testing.T) {
	testenv.RequireGuest(t)
	traceWorkload(t, "softirqs", "packets").expect(t, 1, "softirq", "net_rx", "count", 25)
}

func packetsWorkload() {
	// On 6.1, a CPU leaves soft interrupts to its ksoftirqd while that is awake.
	succeed(unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0))
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	succeed(unix.Bind(socket, loopback(unix.AF_INET, 0)))
	for range 25 {
		succeed(unix.Sendto(socket, []byte("x"), 0, must(unix.Getsockname(socket))))
	}
}
