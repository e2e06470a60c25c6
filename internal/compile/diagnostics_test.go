package compile_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/runtime"
)

// TestDiagnostics needs no privileges: no map is made, and no probe gets as far as loading.
func TestDiagnostics(t *testing.T) {
	const file = "testdata/diagnostics.star"
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(text), "\n")
	unmet := map[int]*regexp.Regexp{}
	for i, line := range lines {
		if _, pattern, ok := strings.Cut(line, "### "); ok {
			unmet[i+1] = regexp.MustCompile(pattern)
		}
	}
	for _, match := range regexp.MustCompile(`(?m)^def (bad_\w+)`).FindAllStringSubmatch(string(text), -1) {
		session := newSession(t, withUnmadeMaps(builtins.Library()), nil)
		if err := session.ExecFile(t.Context(), file, text); err != nil {
			t.Fatal(err)
		}
		_, err := session.ExecCell(t.Context(), runtime.Cell{Name: "cell", Code: fmt.Sprintf(`program(%s, "rawtracepoint")`, match[1])})
		var refusal *runtime.Error
		if !errors.As(err, &refusal) || refusal.File != file || unmet[refusal.Line] == nil || !unmet[refusal.Line].MatchString(refusal.Message) {
			t.Errorf("%s: unexpected result: %v", match[1], err)
			continue
		}
		if line := strings.TrimSpace(lines[refusal.Line-1]); !strings.Contains(err.Error(), line) {
			t.Errorf("%s: the report does not show the line:\n%v", match[1], err)
		}
		delete(unmet, refusal.Line)
	}
	for line, pattern := range unmet {
		t.Errorf("%s:%d: nothing was refused with %q", file, line, pattern)
	}
}
