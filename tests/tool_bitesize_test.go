package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolBitesize(t *testing.T) {
	testenv.RequireGuest(t)
	loadToolDisk(t)
	rows := traceWorkload(t, "bitesize --disk "+toolDisk, "disk").expect(t, 2, "unit", "bytes")
	rows.expect(t, 1, "op", "write", "count", 5, "min", 8192, "max", 8192)
	rows.expect(t, 1, "op", "read", "count", 3, "sum", 3*4096)
}
