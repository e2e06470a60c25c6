package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolFunccount(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "funccount vfs_rename vfs_mkdi? tracepoint:syscalls:sys_enter_getsid", "files", "calls")
	rows.expect(t, 3)
	rows.expect(t, 1, "hook", "kprobe:vfs_rename", "count", 3)
	rows.expect(t, 1, "hook", "kprobe:vfs_mkdir", "count", 1)
	rows.expect(t, 1, "hook", "tracepoint:syscalls:sys_enter_getsid", "count", 29)
}
