package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const everywhere = "everywhere"

type allowedSkip struct{ kernel, name, reason string }

// allowedSkips is the table in tests/testdata/skips.txt.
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

func (table allowedSkips) lists(kernel string, r result) bool {
	return slices.ContainsFunc(table, func(s allowedSkip) bool {
		return s.kernel == kernel && s.name == r.name && strings.Contains(r.output, s.reason)
	})
}

// judge returns the failures, and the skips in a guest that are not listed.
// Nothing is known of this machine's kernel, so it may skip what a guest runs.
func (table allowedSkips) judge(results []result) (problems []string) {
	for _, r := range results {
		switch {
		case r.outcome == failed:
			problems = append(problems, fmt.Sprintf("%s failed:\n%s", r, r.output))
		case r.outcome == skipped && r.kernel != testenv.ThisKernel && !table.lists(r.kernel, r) && !table.lists(everywhere, r):
			problems = append(problems, fmt.Sprintf("%s skipped, and %s does not allow it: %s", r, skipsFile, r.output))
		}
	}
	return problems
}

// neverRun returns the tests that every kernel skipped and that are not listed
// as such. TestGuestX counts as a run of TestX too.
func (table allowedSkips) neverRun(results []result) (problems []string) {
	type test struct{ file, name string }
	covered := map[test]bool{}
	for _, r := range results {
		if r.outcome != skipped {
			covered[test{r.file, strings.Replace(r.name, "TestGuest", "Test", 1)}] = true
		}
		if r.outcome != skipped || table.lists(everywhere, r) {
			covered[test{r.file, r.name}] = true
		}
	}
	for _, r := range results {
		if id := (test{r.file, r.name}); !covered[id] {
			covered[id] = true
			problems = append(problems, fmt.Sprintf("%s: %s skipped on every kernel: %s", r.file, r.name, r.output))
		}
	}
	return problems
}
