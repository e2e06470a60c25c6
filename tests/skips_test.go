package tests

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

type testOutcome string

const (
	testPassed  testOutcome = "PASS"
	testFailed  testOutcome = "FAIL"
	testSkipped testOutcome = "SKIP"
)

// A testResult is one test on one kernel.
type testResult struct {
	kernel, file, name string
	outcome            testOutcome
	detail             string // the failure, or the reason for the skip
}

func countOutcome(results []testResult, outcome testOutcome) (n int) {
	for _, r := range results {
		if r.outcome == outcome {
			n++
		}
	}
	return n
}

func summarize(results []testResult) string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped",
		countOutcome(results, testPassed), countOutcome(results, testFailed), countOutcome(results, testSkipped))
}

const everywhere = "everywhere"

type allowedSkip struct{ kernel, name, reason string }

// allowedSkips is the table in testdata/skips.txt.
type allowedSkips []allowedSkip

func readAllowedSkips(path string) (table allowedSkips, err error) {
	text, err := os.ReadFile(path)
	for i, line := range strings.Split(string(text), "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		if len(words) < 3 || words[0] != everywhere && !slices.Contains(testenv.Kernels, words[0]) {
			return nil, fmt.Errorf("%s:%d: want a kernel, a test's name and words of its reason", path, i+1)
		}
		table = append(table, allowedSkip{words[0], words[1], strings.Join(words[2:], " ")})
	}
	return table, err
}

func (table allowedSkips) lists(kernel string, r testResult) bool {
	return slices.ContainsFunc(table, func(s allowedSkip) bool {
		return s.kernel == kernel && s.name == r.name && strings.Contains(r.detail, s.reason)
	})
}

// judge returns the failures, and the skips in a guest that are not listed.
// Nothing is known of this machine's kernel, so it may skip anything.
func (table allowedSkips) judge(results []testResult) (problems []string) {
	for _, r := range results {
		switch {
		case r.outcome == testFailed:
			problems = append(problems, fmt.Sprintf("%s: %s failed:\n%s", r.file, r.name, r.detail))
		case r.outcome == testSkipped && r.kernel != thisKernel && !table.lists(r.kernel, r) && !table.lists(everywhere, r):
			problems = append(problems, fmt.Sprintf("%s: %s skipped, and testdata/skips.txt does not allow it: %s", r.file, r.name, r.detail))
		}
	}
	return problems
}

// neverRun returns the tests that every kernel skipped and that are not listed as such.
func (table allowedSkips) neverRun(results []testResult) (problems []string) {
	covered := map[string]bool{}
	for _, r := range results {
		id := r.file + ": " + r.name
		covered[id] = covered[id] || r.outcome != testSkipped || table.lists(everywhere, r)
	}
	for id, ok := range covered {
		if !ok {
			problems = append(problems, id+" skipped on every kernel")
		}
	}
	slices.Sort(problems)
	return problems
}

func TestSkipRules(t *testing.T) {
	table := allowedSkips{
		{"6.1", "multi", "no multi"}, {"6.1", "reason", "no multi"},
		{"6.1", "never", "no"}, {"6.12", "never", "no"}, {everywhere, "cycles", "no counters"},
	}
	results := []testResult{
		{thisKernel, "f", "multi", testSkipped, "no kprobes"},
		{"6.1", "f", "multi", testSkipped, "it has no multi links"},
		{"6.12", "f", "multi", testPassed, ""},
		{"6.1", "f", "reason", testSkipped, "not permitted"},
		{"6.12", "f", "reason", testFailed, "1 != 2"},
		{"6.1", "f", "never", testSkipped, "no"},
		{"6.12", "f", "never", testSkipped, "no"},
		{"6.1", "f", "cycles", testSkipped, "no counters"},
	}
	want := []string{
		"f: reason skipped, and testdata/skips.txt does not allow it: not permitted",
		"f: reason failed:\n1 != 2",
		"f: never skipped on every kernel",
	}
	if diff := cmp.Diff(want, append(table.judge(results), table.neverRun(results)...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
