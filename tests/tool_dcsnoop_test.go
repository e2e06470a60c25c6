package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolDcsnoop(t *testing.T) {
	testenv.RequireGuest(t)
	mountToolDisk(t)
	rows := traceWorkload(t, "dcsnoop --all", "lookups").where("fs", "ext4").expect(t, 6)
	rows.expect(t, 1, "name", "folder", "result", "miss", "directory", "/")
	rows.expect(t, 1, "name", "folder", "result", "hit")
	rows.expect(t, 1, "name", "absent", "result", "miss", "directory", "folder")
	rows.expect(t, 3, "name", "absent", "result", "hit", "directory", "folder")
}

func lookupsWorkload() {
	succeed(unix.Mkdir(toolMount+"/folder", 0o700))
	succeed(unix.Chdir(toolMount + "/folder"))
	for range 4 {
		_ = unix.Stat("absent", new(unix.Stat_t))
	}
}
