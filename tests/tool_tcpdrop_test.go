package tests

import (
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolTcpdrop(t *testing.T) {
	testenv.RequireGuest(t)
	pid, finish := startPaused(t, "pause", "drops", "clean close")
	rows := watch(t, fmt.Sprintf("tcpdrop --port %d,%d", toolPort, closedPort), finish)
	rows.expect(t, 8, "flags", "SYN")
	rows.expect(t, 0, "reason", "QUEUE_PURGE")
	rows.expect(t, 0, "reason", "NOT_SPECIFIED")
	for _, address := range []string{"127.0.0.1", "::1"} {
		rows.expect(t, 3, "daddr", address, "dport", strconv.Itoa(toolPort), "reason", "SOCKET_FILTER", "state", "LISTEN", "pid", strconv.Itoa(pid))
		rows.expect(t, 1, "daddr", address, "dport", strconv.Itoa(closedPort), "reason", "NO_SOCKET", "state", "-", "pid", "0")
	}
}

// dropsWorkload sends three SYNs to a listener that filters them out, and one to a closed port.
func dropsWorkload() {
	ownNetwork()
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		listener := tcpSocket(family, unix.IPPROTO_TCP)
		succeed(unix.Bind(listener, loopback(family, toolPort)))
		succeed(unix.Listen(listener, 1))
		succeed(unix.SetsockoptSockFprog(listener, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll))
		for range 3 {
			sendOneSYN(family, toolPort)
		}
		sendOneSYN(family, closedPort)
		succeed(unix.Close(listener))
	}
}

// cleanCloseWorkload loses nothing, though the kernel frees its FINs, and the ACK of an answer after one, as if it dropped them.
func cleanCloseWorkload() {
	client, server := connectedPair(unix.AF_INET, unix.IPPROTO_TCP)
	succeed(unix.Close(client))
	must(unix.Read(server, make([]byte, 1)))
	succeed(unix.Close(server))

	client, server = connectedPair(unix.AF_INET, unix.IPPROTO_TCP)
	succeed(unix.Shutdown(client, unix.SHUT_WR))
	must(unix.Read(server, make([]byte, 1)))
	must(unix.Write(server, []byte("x")))
	must(unix.Read(client, make([]byte, 1)))
	succeed(unix.SetsockoptInt(client, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1))
	awaitDelivery()
	succeed(unix.Close(server))
	succeed(unix.Close(client))
	awaitDelivery()
}
