package tests

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// The serial port is quiet unless the test writes to it, so the kernel's own count is of the same interrupts.
func TestGuestToolHardirqs(t *testing.T) {
	testenv.RequireGuest(t)
	port := must(unix.Open("/dev/ttyS0", unix.O_WRONLY|unix.O_NOCTTY, 0))
	defer unix.Close(port)
	var caused int
	rows := watchTable(t, "hardirqs", func() {
		before := serialInterrupts()
		for range 20 {
			must(unix.Write(port, []byte("\n")))
			succeed(unix.IoctlSetInt(port, unix.TCSBRK, 1)) // which waits until it has been sent
		}
		caused = serialInterrupts() - before
	})
	rows.expect(t, 1, "irq", "ttyS0", "count", strconv.Itoa(caused))
	rows.expect(t, 1, "irq", "local_timer")
}

func serialInterrupts() (total int) {
	counts := regexp.MustCompile(`:([ \d]+) .*ttyS0`).FindSubmatch(must(os.ReadFile("/proc/interrupts")))[1]
	for count := range strings.FieldsSeq(string(counts)) {
		total += must(strconv.Atoi(count))
	}
	return total
}
