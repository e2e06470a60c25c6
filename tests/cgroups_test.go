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

# Each interval is scaled by its own times, and a cgroup that went and came back starts from 0.
history = [(0, 30, 0), (7, 60, 10), (12, 70, 20), (12, 80, 20), None, (3, 5, 5), (4, 9, None)]
reads = [{"/a": {"e": _reading(*counts)}} if counts else {} for counts in history]
read_gains = interval_reader(struct(read = lambda: reads.pop(0)))
gains = [read_gains() for _ in history]
assert.eq([gain["/a"]["e"].scaled for gain in gains if gain], [None, 21, 5, None, 3, None])
assert.eq(gains[-1]["/a"]["e"].value, 1)
`
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		testenv.Missing(t, "the kernel's BTF")
	}
	if output, err := exec.Command(bpfsh, "-e", string(library)+checks).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
