package tests

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestToolSyncsnoop(t *testing.T)      { onThisKernel(t, checkSyncsnoop) }
func TestGuestToolSyncsnoop(t *testing.T) { onGuestKernel(t, checkSyncsnoop) }

func checkSyncsnoop(t *testing.T) {
	rows := traceWorkload(t, "syncsnoop", "known file", "syncs").expect(t, 6).expect(t, 6, "comm", "filer")
	for _, call := range []string{"fsync", "io_uring", "fdatasync", "syncfs"} {
		rows.expect(t, 1, "call", call, "path", knownFile, "error", nil)
	}
	rows.expect(t, 1, "call", "msync", "path", nil, "error", nil)
	rows.expect(t, 1, "call", "fsync", "path", nil, "error", "EBADF")
}

func syncsWorkload() {
	succeed(unix.Fdatasync(known))
	succeed(unix.Syncfs(known))
	succeed(unix.Msync(must(unix.Mmap(known, 0, 1, unix.PROT_READ, unix.MAP_SHARED)), unix.MS_SYNC))
	_ = unix.Fsync(-1)
}
