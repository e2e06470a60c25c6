package vm

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestMounts(t *testing.T) {
	testenv.RequireGuest(t)
	for path, want := range map[string]int64{
		"/": unix.FUSE_SUPER_MAGIC, "/proc": unix.PROC_SUPER_MAGIC, "/sys": unix.SYSFS_MAGIC,
		"/dev/pts": unix.DEVPTS_SUPER_MAGIC, "/sys/kernel/tracing": unix.TRACEFS_MAGIC,
		"/sys/fs/bpf": unix.BPF_FS_MAGIC, "/sys/fs/cgroup": unix.CGROUP2_SUPER_MAGIC,
	} {
		var st unix.Statfs_t
		if err := unix.Statfs(path, &st); err != nil || st.Type != want {
			t.Errorf("%s has type %#x (%v), want %#x", path, st.Type, err, want)
		}
	}
}
