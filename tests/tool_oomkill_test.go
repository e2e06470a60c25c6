package tests

import (
	"os"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolOomkill(t *testing.T) {
	testenv.RequireGuest(t)
	succeed(os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+memory"), 0))
	makeCgroup(t, "/small", "memory.max", "32M")
	const killed = 128 + 9
	stdout, _ := runTool(t, "oomkill --json --cgroup /small", workload("hog"), killed)
	row := parseJSONLines(t, stdout).expect(t, 1).expect(t, 1, "comm", "hog", "score_adj", 0)[0]
	if row["pid"] != row["trigger_pid"] || row.number("rss_kib") < 16<<10 || row.number("rss_kib") > 64<<10 {
		t.Errorf("want a process of about 32 MiB that ended itself: %v", row)
	}
}
