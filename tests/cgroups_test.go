package tests

import (
	"os"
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

// No test machine has hardware counters to multiplex, so the library's
// arithmetic is given counts directly.
func TestCgroupReadingsScale(t *testing.T) {
	library, err := os.ReadFile("../builtins/std/cgroups.star")
	if err != nil {
		t.Fatal(err)
	}
	const checks = `
def reading(value, enabled, waiting, exact = True):
    r = _readings(["e"], [("e", struct(value = value, enabled = enabled, waiting = waiting), exact)])["e"]
    return r.status, r.value, r.enabled, r.running, r.scaled

assert.eq(reading(0, 0, 0), ("counted", 0, 0, 0, 0))
assert.eq(reading(7, 30, 20), ("counted", 7, 30, 10, 21))
assert.eq(reading(1 << 62, 1 << 42, 3 << 40), ("counted", 1 << 62, 1 << 42, 1 << 40, 1 << 64))
assert.eq(reading(0, 30, 30), ("never scheduled", 0, 30, 0, None))
assert.eq(reading(7, 30, 0, exact = False), ("unscaled", 7, 30, None, None))
`
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		testenv.Missing(t, "the kernel's BTF")
	}
	if output, err := exec.Command(bpfsh, "-e", string(library)+checks).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
