package tests

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolFaults(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		traceCommand(t, "faults --stacks --top 0", buildToolProgram(t, "gcc", "touch.c")).through("touch").expect(t, 1, "faults", 300)
	})
}

func TestGuestToolFaults(t *testing.T) {
	testenv.RequireGuest(t)
	mountToolDisk(t)
	row := traceWorkload(t, "faults", "major", "touch").expect(t, 1, "comm", "faulter", "major", 12)[0]
	if row.number("minor") < touchedPages {
		t.Errorf("want at least %d minor faults: %v", touchedPages, row)
	}
}

// majorFaultsWorkload uses 12 pages of a file that are on the disk alone.
func majorFaultsWorkload() {
	succeed(unix.Mlockall(unix.MCL_CURRENT)) // or its own code could be fetched too
	renameThread("faulter")
	blockSignals() // a fault that one interrupts is tried again, and is then minor
	page, fd := os.Getpagesize(), writePages("mapped", 12)
	succeed(unix.Fsync(fd))
	succeed(unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED))
	mapped := must(unix.Mmap(fd, 0, 12*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	succeed(unix.Madvise(mapped, unix.MADV_RANDOM))
	for i := range 12 {
		mapped[i*page] = 1
	}
}
