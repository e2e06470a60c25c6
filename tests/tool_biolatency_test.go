package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolBiolatency(t *testing.T) {
	testenv.RequireGuest(t)
	loadToolDisk(t)
	rows := traceWorkload(t, "biolatency --disk "+toolDisk, "disk")
	rows.expect(t, 2, "disk", "nullb0", "unit", "us")
	rows.expect(t, 1, "op", "write", "count", 5)
	if read := rows.expect(t, 1, "op", "read", "count", 3)[0]; read.number("min") < 2000 {
		t.Errorf("the device takes at least 2 ms: %v", read)
	}
}
