package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const here = testenv.ThisKernel

func TestSkipRules(t *testing.T) {
	table := allowedSkips{
		{"6.1", "multi", "no multi"}, {"6.1", "reason", "no multi"},
		{"6.1", "never", "no"}, {"6.12", "never", "no"}, {everywhere, "cycles", "no counters"},
	}
	var results []result
	for _, row := range [][4]string{
		{here, "multi", skipped, "no kprobes"},
		{"6.1", "multi", skipped, "it has no multi links"},
		{"6.12", "multi", passed},
		{"6.1", "reason", skipped, "not permitted"},
		{"6.12", "reason", failed, "1 != 2"},
		{"6.1", "never", skipped, "no"},
		{"6.12", "never", skipped, "no"},
		{"6.1", "cycles", skipped, "no counters"},
		{here, "TestRust", skipped, "no rustc"},
		{here, "TestExamples/a", skipped, "no kprobes"},
		{here, "TestExamples/b", skipped, "no counters"},
		{here, "TestGuestExamples", skipped, "only in a guest"},
		{"6.1", "TestGuestExamples", passed},
		{"6.1", "TestGuestExamples/a", passed},
		{here, "TestPins", passed},
		{here, "TestGuestPins", skipped, "only in a guest"},
	} {
		results = append(results, result{kernel: row[0], file: "f", name: row[1], outcome: row[2], output: row[3]})
	}
	want := []string{
		"f: reason (6.1) skipped, and tests/testdata/skips.txt does not allow it: not permitted",
		"f: reason (6.12) failed:\n1 != 2",
		"f: never skipped on every kernel: no",
		"f: TestRust skipped on every kernel: no rustc",
		"f: TestExamples/b skipped on every kernel: no counters",
		"f: TestGuestPins skipped on every kernel: only in a guest",
	}
	if diff := cmp.Diff(want, append(table.judge(results), table.neverRun(results)...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestReadResults(t *testing.T) {
	got, err := readResults(strings.NewReader(`
{"Action": "skip", "Package": "untested"}
{"Action": "output", "Package": "p", "Test": "TestKernels/x", "Output": "=== RUN   TestKernels/x\n"}
{"Action": "attr", "Package": "p", "Test": "TestKernels/x", "Key": "relayed", "Value": "6.1 a_test.star test_x"}
{"Action": "output", "Package": "p", "Test": "TestKernels/x", "Output": "no multi\n"}
{"Action": "skip", "Package": "p", "Test": "TestKernels/x", "Elapsed": 2}
{"Action": "run", "Package": "p", "Test": "TestThatHangs"}`))
	want := []result{
		{here, "untested", "", passed, "", 0},
		{"6.1", "a_test.star", "test_x", skipped, "no multi\n", 2},
		{here, "p", "TestThatHangs", failed, "", 0},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(result{})); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if _, err := readResults(strings.NewReader("")); err == nil {
		t.Error("an empty run was accepted")
	}
}
