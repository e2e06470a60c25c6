package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolTcpsynbl(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "tcpsynbl", "overflow").expect(t, 4, "lport", toolPort, "limit", 3)
	for _, address := range []string{"127.0.0.1", "::1"} {
		rows.expect(t, 1, "laddr", address, "event", "SYN", "count", 4, "min", 0, "max", 3)
		rows.expect(t, 1, "laddr", address, "event", "SYN dropped", "count", 2, "min", 4)
	}
}

// overflowWorkload connects six times to each of two listeners that have room for four.
func overflowWorkload() {
	ownNetwork()
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		listener := tcpSocket(family, unix.IPPROTO_TCP)
		succeed(unix.Bind(listener, loopback(family, toolPort)))
		succeed(unix.Listen(listener, 3))
		for range 4 {
			succeed(unix.Connect(tcpSocket(family, unix.IPPROTO_TCP), loopback(family, toolPort)))
			awaitDelivery()
		}
		for range 2 {
			sendOneSYN(family, toolPort)
		}
	}
}

// sendOneSYN closes its socket before that would try again.
func sendOneSYN(family, port int) {
	client := must(unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0))
	_ = unix.Connect(client, loopback(family, port))
	succeed(unix.Close(client))
	awaitDelivery()
}

// awaitDelivery returns once loopback has delivered what this CPU sent, which a kernel thread may do.
func awaitDelivery() {
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	succeed(unix.Bind(socket, loopback(unix.AF_INET, 0)))
	succeed(unix.Sendto(socket, []byte("x"), 0, must(unix.Getsockname(socket))))
	must(unix.Read(socket, make([]byte, 1)))
}
