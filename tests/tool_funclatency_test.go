package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolFunclatency(t *testing.T) {
	testenv.RequireGuest(t)
	rows := traceWorkload(t, "funclatency vfs_rename vfs_mkdir kprobe:vfs_mkdir", "files")
	rows.expect(t, 2, "unit", "ns")
	rows.expect(t, 1, "function", "vfs_rename", "count", 3)
	rows.expect(t, 1, "function", "vfs_mkdir", "count", 1)
}
