package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// bpftraceRows gives the page's names, and for each section the code in each cell of its table.
func bpftraceRows(t *testing.T) (names string, sections map[string][][][]string) {
	page := string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs/bpftrace.md"))))
	_, names, _ = strings.Cut(page, "with these names:\n\n```python\n")
	names, _, _ = strings.Cut(names, "```")
	sections = map[string][][][]string{}
	code, section := regexp.MustCompile("`([^`]+)`"), ""
	for line := range strings.Lines(page) {
		if title, ok := strings.CutPrefix(line, "## "); ok {
			section = strings.TrimSpace(title)
		} else if strings.HasPrefix(line, "| `") {
			var cells [][]string
			for cell := range strings.SplitSeq(line[2:], " | ") {
				var spans []string
				for _, match := range code.FindAllStringSubmatch(cell, -1) {
					spans = append(spans, match[1])
				}
				cells = append(cells, spans)
			}
			sections[section] = append(sections[section], cells)
		}
	}
	return names, sections
}

func TestMostOfBpftraceHasADirectForm(t *testing.T) {
	_, sections := bpftraceRows(t)
	count := func(section string) (functions int) {
		for _, row := range sections[section] {
			functions += len(row[0])
		}
		return functions
	}
	if direct, others := count("In a probe")+count("In the script"), count("Without a direct form"); direct != 99 || others != 10 {
		t.Errorf("the page has a form for %d functions and none for %d; want 99 and 10", direct, others)
	}
}

// Each hook is attached, and each form is verified. One that needs no particular hook is also run.
func TestGuestBpftraceForms(t *testing.T) {
	testenv.RequireGuest(t)
	names, sections := bpftraceRows(t)
	var suite strings.Builder
	add := func(row [][]string, body string) {
		fmt.Fprintf(&suite, "\ndef test_%s():\n    counts, summary = maps.counter(), maps.stats()\n    %s\n", row[0][0], body)
	}
	suite.WriteString(names)
	for _, row := range sections["Probe types"] {
		if row[0][0] != "hardware" { // which the guest with a PMU tests
			add(row, fmt.Sprintf("assert.true(attach(%q, lambda: None).hooks)", row[1][0]))
		}
	}
	for _, row := range sections["In a probe"] {
		form := row[1][0]
		if !strings.HasPrefix(form, "if ") && !strings.HasPrefix(form, "return ") {
			form = "bool(" + form + ")"
		}
		if strings.HasPrefix(form, "bool(type(") {
			form = "if not " + form + ": fail()"
		}
		body := fmt.Sprintf("def probe(ctx):\n        %s\n    ", form)
		if len(row) > 2 && len(row[2]) > 0 {
			add(row, body+fmt.Sprintf("program(probe, %q)", row[2][0]))
		} else {
			add(row, body+`loaded = program(probe, "rawtracepoint"); loaded.run([2]); sleep(0); assert.eq(loaded.errors, {})`)
		}
	}
	for _, row := range sections["In the script"] {
		add(row, row[1][0])
	}
	file := filepath.Join(t.TempDir(), "forms_test.star")
	succeed(os.WriteFile(file, []byte(suite.String()), 0o644))
	if output, err := exec.Command(bpfsh, "test", "--no-skip", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, regexp.MustCompile(`(?m)^PASS .*\n`).ReplaceAll(output, nil))
	}
}
