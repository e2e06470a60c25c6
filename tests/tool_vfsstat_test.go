package tests

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolVfsstat(t *testing.T) {
	testenv.RequireGuest(t)
	// The same operations, on tmpfs and then on overlayfs, which repeats each on a layer.
	succeed(exec.Command("modprobe", "overlay").Run())
	makeCgroup(t, "/vfsstat")
	plain, finishPlain := startPaused(t, "pause", "files", "unnamed")
	layered, finishLayered := startPaused(t, "overlay", "pause", "files")
	for _, pid := range []int{plain, layered} {
		succeed(os.WriteFile("/sys/fs/cgroup/vfsstat/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	}
	rows := watch(t, "vfsstat --interval 1000 --cgroup /vfsstat", func() { finishPlain(); finishLayered() })
	rows.expect(t, 1, "fsync", "6", "open", "7", "create", "6", "unlink", "6", "rename", "6", "mkdir", "2", "rmdir", "2", "write", "12")
}
