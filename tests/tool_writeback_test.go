package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolWriteback(t *testing.T) {
	testenv.RequireGuest(t)
	mountToolDisk(t)
	succeed(unix.Close(writePages("bystander", 9)))
	ready := writePages("ready", 50)
	succeed(unix.Syncfs(ready))
	succeed(unix.Close(ready))
	succeed(unix.Close(writePages("bystander", 9)))
	rows := traceWorkload(t, "writeback", "dirty")
	if pages := rows.expect(t, len(rows), "device", "ram0").sum("pages"); pages != 50 {
		t.Errorf("%v pages, want 50:\n%s", pages, rows)
	}
}

// dirtyWorkload overwrites a file, which dirties none of the file system's own blocks, and has the
// flusher write everything.
func dirtyWorkload() {
	succeed(unix.Syncfs(writePages("ready", 50)))
}
