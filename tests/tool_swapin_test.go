package tests

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolSwapin(t *testing.T) {
	testenv.RequireGuest(t)
	const script = "modprobe brd && mkswap /dev/ram1 && swapon /dev/ram1"
	if output, err := exec.Command("sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Cleanup(func() { succeed(exec.Command("swapoff", "/dev/ram1").Run()) })
	traceWorkload(t, "swapin --interval 1000", "swap").expect(t, 1).expect(t, 1, "pages", 64)
}

func swapWorkload() {
	// A new page waits in its CPU's own list, from which only that CPU would page it out.
	var first unix.CPUSet
	first.Set(0)
	succeed(unix.SchedSetaffinity(0, &first))
	page := os.Getpagesize()
	memory := must(unix.Mmap(-1, 0, 64*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	touch := func() {
		for i := range 64 {
			memory[i*page]++
		}
	}
	touch()
	succeed(unix.Madvise(memory, unix.MADV_PAGEOUT))
	touch()
}
