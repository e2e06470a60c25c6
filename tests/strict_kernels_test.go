package tests

import (
	"os/exec"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// runStrictSuite runs a suite that only one kernel, booted in one way, passes.
func runStrictSuite(t *testing.T, kernel, suite string, flags ...string) {
	testenv.Slow(t)
	t.Parallel()
	args := append(flags, "--kernel", testenv.Kernel(t, kernel), "test", "--no-skip", "testdata/strict/"+suite)
	if output, err := exec.CommandContext(t.Context(), bpfsh, args...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestOldKernelSaysWhatItLacks(t *testing.T) { runStrictSuite(t, "5.10", "old_test.star") }

func TestLockdownLeavesUserMemory(t *testing.T) {
	runStrictSuite(t, "6.12", "lockdown_test.star", "--kernel-args", "lockdown=confidentiality")
}
