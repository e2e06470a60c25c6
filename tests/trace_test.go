package tests

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// tutorial gives the arguments of each one-liner on the page that answers bpftrace's.
func tutorial(t *testing.T) (lines []string) {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../docs/one-liners.md"))), "## bpftrace's tutorial")
	for _, match := range regexp.MustCompile("(?m)`(.*)` \\|$").FindAllStringSubmatch(section, -1) {
		lines = append(lines, match[1])
	}
	if len(lines) != 10 {
		t.Fatalf("found %d one-liners", len(lines))
	}
	return lines
}

func TestTutorialIsShorterThanBpftraces(t *testing.T) {
	if total := len(strings.Join(tutorial(t), "")); total >= 572 {
		t.Errorf("the one-liners take %d characters", total)
	}
}

func TestGuestTutorial(t *testing.T) {
	testenv.RequireGuest(t)
	all := strings.NewReplacer("-p 185", "", "-d 5", "").Replace(strings.Join(tutorial(t), " "))
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `"$0" trace `+all+" -- cat /etc/shells", bpfsh).Output()
	for _, want := range []string{"\ncat /etc/shells\n", "\nshells\n", "\ncomm cat\n", "\ntracepoint:sched:sched_process_exit  "} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("%v; want %q in:\n%s", err, want, output)
		}
	}
}

func TestGuestTraceOfAKernelFunction(t *testing.T) {
	testenv.RequireGuest(t)
	output := must(exec.CommandContext(t.Context(), bpfsh, "trace", "--json", "kr:vfs_read", "hist(elapsed, by = comm)", "kr:vfs_write", "--where", "ret == 513",
		"--", "dd", "if=/dev/zero", "of=/dev/null", "bs=513", "count=9", "status=none").Output())
	rows := parseJSONLines(t, string(output))
	rows.expect(t, 1, "comm", "dd", "count", 9, "unit", "ns")
	writes := rows.expect(t, 9, "hook", "kretprobe:vfs_write", "ret", 513)
	if args := writes[0]["args"].(map[string]any); args["count"] != 513.0 || !strings.HasPrefix(args["buf"].(string), "0x") {
		t.Errorf("the arguments are %v", args)
	}
}

func TestBaselineExampleCatchesDoubledCalls(t *testing.T) {
	testenv.RequireRoot(t)
	must(exec.CommandContext(t.Context(), bpfsh, "test", "--no-skip", "../examples/baseline").Output())
	doubled := exec.CommandContext(t.Context(), "env", "BLOCK=2048", bpfsh, "test", "../examples/baseline")
	if output, _ := doubled.Output(); doubled.ProcessState.ExitCode() != 1 || !regexp.MustCompile(`write +256 +512 +\+100.0%`).Match(output) {
		t.Errorf("status %d:\n%s", doubled.ProcessState.ExitCode(), output)
	}
}
