package tests

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestCompareShowsProgressAndSurvivesCtrlC(t *testing.T) {
	r := startREPL(t)
	r.enter("w = bench.syscall('getuid'); 6 * 7\r", "42")
	r.send("bench.compare(w, {}, rounds = 100000)\r")
	r.expect(" of 100000, about ")
	r.send("\x03")
	r.expect(">>> ")
	r.enter("len(w.timestamps(41 * 3))\r", "123")
}

func TestInterruptedCompareLeavesNoProcess(t *testing.T) {
	d := pipedDialogue(t, "-e", "w = bench.pingpong(); print(w.pid); bench.compare(w, {}, rounds = 100000)")
	pid, err := strconv.Atoi(d.expect("\n"))
	if err != nil {
		t.Fatal(err)
	}
	d.signal(syscall.SIGINT)
	d.expectStatus(130)
	if syscall.Kill(pid, 0) == nil {
		t.Errorf("the workload's process %d is left", pid)
	}
}

func TestComparisonIsEscapedInANotebook(t *testing.T) {
	d := pipedDialogue(t, "--json")
	d.send(`{"id": 1, "code": "bench.compare(bench.syscall('getuid'), {'<b>': lambda: None}, rounds = 6, calls = 1)"}` + "\n")
	d.expect("text/html")
	d.expect("lt;b")
}

// expectOverheadRows runs an example, and wants a figure on each of these rows.
func expectOverheadRows(t *testing.T, example string, rows ...string) string {
	output, err := exec.CommandContext(t.Context(), bpfsh, "../examples/"+example, "--rounds", "6").CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for _, row := range rows {
		if !regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(row) + ` +-?\d`).Match(output) {
			t.Errorf("no figure for %q in:\n%s", row, output)
		}
	}
	return string(output)
}

func TestOverheadExamples(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	needsBPF(t)
	expectOverheadRows(t, "probe_overhead.star", "tracepoint + body", "rawtracepoint + body")
	expectOverheadRows(t, "syscall_overhead.star", "both probes", "- dispatch", "unexplained")
}

func TestGuestOverheadExamples(t *testing.T) {
	testenv.RequireGuest(t)
	expectOverheadRows(t, "probe_overhead.star", "tp_btf", "kprobe", "kretprobe", "fentry", "fexit", "uprobe")
	output := expectOverheadRows(t, "syscall_overhead.star", "return probe", "unexplained")
	if !strings.Contains(output, "kretsyscall/getuid") {
		t.Errorf("it did not use kprobes:\n%s", output)
	}
}

func TestGuestTimesSayThatTheyAreEmulated(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `assert.eq(bench.compare(bench.syscall("getuid"), {}, 6, 1).emulated, "bpfsh.emulated" in os.read_file("/proc/cmdline"))`
	if output, err := exec.CommandContext(t.Context(), bpfsh, "-e", script).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	cmdline := string(must(os.ReadFile("/proc/cmdline")))
	output, err := exec.CommandContext(t.Context(), bpfsh, "../examples/cgroup_scaling.star", "--sizes", "2", "--rounds", "6", "--events", "cs").CombinedOutput()
	if err != nil || strings.Contains(string(output), "emulated") != strings.Contains(cmdline, "bpfsh.emulated") {
		t.Errorf("%v, on a kernel started with %s:\n%s", err, cmdline, output)
	}
}
