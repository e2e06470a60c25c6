package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolCgroupstat(t *testing.T) {
	testenv.RequireGuest(t)
	// Some kernels give a warning about times, which is no loss.
	stdout, _ := runTool(t, "cgroupstat --events page-faults,cpu-clock --interval 0.2 --json", workload("touch"), 0)
	rows := parseJSONLines(t, stdout)
	if faults := rows.sum("page-faults"); faults < touchedPages || faults >= 2*touchedPages || rows.sum("cpu-clock") == 0 {
		t.Errorf("want the faults of %d pages and of start-up, and some CPU time:\n%s", touchedPages, rows)
	}
}
