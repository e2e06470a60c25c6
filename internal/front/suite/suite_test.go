package suite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/runtime"
)

func TestALackSkipsUnlessForbidden(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a_test.star")
	if err := os.WriteFile(file, []byte("def test_a(): lack()\ndef test_b(): pass"), 0o600); err != nil {
		t.Fatal(err)
	}
	lack := starlark.NewBuiltin("lack", func(*starlark.Thread, *starlark.Builtin, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
		return nil, fault.Unsupportedf("no kprobes")
	})
	library := runtime.Library{Names: func(*starlark.Thread) (starlark.StringDict, error) { return starlark.StringDict{"lack": lack}, nil }}
	for noSkip, want := range map[bool][2]string{
		false: {"1 passed, 0 failed, 1 skipped", `<skipped message="no kprobes">`},
		true:  {"1 passed, 1 failed, 0 skipped", `<failure message="no kprobes">`},
	} {
		var out strings.Builder
		runner := Runner{Out: &out, NoSkip: noSkip, Open: func(string) (*runtime.Session, error) {
			return runtime.New(runtime.Options{Library: library})
		}}
		if err := runner.RunFile(t.Context(), file); err != nil {
			t.Fatal(err)
		}
		report, err := JUnit(runner.Results)
		if Summary(runner.Results) != want[0] || !strings.Contains(out.String(), "no kprobes") || err != nil || !strings.Contains(string(report), want[1]) {
			t.Errorf("NoSkip=%v gave %v\n%s\n%s", noSkip, err, &out, report)
		}
	}
}
