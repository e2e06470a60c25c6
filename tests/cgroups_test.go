package tests

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// TestCgroupLayouts covers what the guests of TestKernels, with cgroup v2, do not.
func TestCgroupLayouts(t *testing.T) {
	t.Parallel()
	for layout, kernel := range map[string]string{"v1": "6.1", "hybrid": "6.12"} {
		t.Run(layout, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), bpfsh, "--timeout", suiteTimeout, "--kernel", testenv.Kernel(t, kernel),
				"--kernel-args", "bpfsh.cgroup="+layout, "test", "--no-skip", "tests/cgroups_test.star")
			cmd.Dir = testenv.Root(t)
			output, err := cmd.CombinedOutput()
			if err != nil || strings.Contains(string(output), "cannot flush") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
