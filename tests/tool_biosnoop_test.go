package tests

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolBiosnoop(t *testing.T) {
	testenv.RequireGuest(t)
	loadToolDisk(t)
	pid, finish := startPaused(t, "pause", "disk")
	_, finishBystander := startPaused(t, "pause", "disk")
	rows := watch(t, fmt.Sprint("biosnoop --pid ", pid), func() { finishBystander(); finish() })
	rows.expect(t, 8).expect(t, 8, "pid", strconv.Itoa(pid), "disk", "nullb0", "result", "ok")
	rows.expect(t, 5, "op", "write", "sector", "16", "bytes", "8192")
	rows.expect(t, 3, "op", "read", "sector", "80", "bytes", "4096")

	// Most of these are held back, and then submitted by a kernel thread.
	succeed(os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+io"), 0))
	device := strings.TrimSpace(string(must(os.ReadFile("/sys/block/nullb0/dev"))))
	makeCgroup(t, "/throttled", "io.max", device+" riops=10 wiops=10")
	pid, finish = startPaused(t, "pause", "disk")
	_, finishBystander = startPaused(t, "pause", "disk")
	succeed(os.WriteFile("/sys/fs/cgroup/throttled/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	rows = watch(t, "biosnoop --cgroup /throttled --disk "+toolDisk, func() { finishBystander(); finish() })
	rows.expect(t, 8).expect(t, 8, "pid", strconv.Itoa(pid)).expect(t, 5, "op", "write")

	// One kernel thread releases the requests of both processes, and splits the large one.
	pid, finish = startPaused(t, "pause", "disk", "large write")
	bystander, finishBystander := startPaused(t, "pause", "disk")
	for _, each := range []int{pid, bystander} {
		succeed(os.WriteFile("/sys/fs/cgroup/throttled/cgroup.procs", []byte(strconv.Itoa(each)), 0))
	}
	rows = watch(t, fmt.Sprint("biosnoop --pid ", pid), func() { finishBystander(); finish() })
	written := 0
	for _, row := range rows.expect(t, len(rows), "pid", strconv.Itoa(pid)).where("op", "write") {
		written += must(strconv.Atoi(row["bytes"].(string)))
	}
	if rows.expect(t, 3, "op", "read"); written != 5*8192+1<<20 {
		t.Errorf("%d bytes written in:\n%s", written, rows)
	}
}
