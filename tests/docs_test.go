package tests

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	_ "github.com/bpfsh/bpfsh/builtins" // declares the help
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/front/manual"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestReferenceIsCurrent(t *testing.T) {
	text, err := os.ReadFile("../docs/reference.md")
	if diff := cmp.Diff(string(text), manual.Reference()); err != nil || diff != "" {
		t.Errorf("run `go generate ./builtins`; docs/reference.md is out of date (%v):\n%.2000s", err, diff)
	}
}

// TestExamples runs the examples of help, the README and the docs.
func TestExamples(t *testing.T) {
	t.Parallel()
	for _, example := range allExamples(t) {
		t.Run(example.Name, func(t *testing.T) {
			if example.GuestOnly {
				t.Skip("TestGuestExamples runs it")
			}
			t.Parallel()
			runExample(t, example)
		})
	}
}

func TestGuestExamples(t *testing.T) {
	testenv.RequireGuest(t)
	for _, example := range allExamples(t) {
		if example.NeedsGuest() {
			t.Run(example.Name, func(t *testing.T) { runExample(t, example) })
		}
	}
}

func allExamples(t *testing.T) []manual.Example {
	examples, err := manual.DeclaredExamples()
	if err != nil {
		t.Fatal(err)
	}
	pages, _ := filepath.Glob("../docs/*.md")
	readme, _ := filepath.Glob("../README.md")
	for _, page := range append(readme, pages...) {
		if filepath.Base(page) == "reference.md" {
			continue // it repeats the declared examples
		}
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		blocks, err := manual.MarkdownExamples(filepath.Base(page), string(text))
		if err != nil {
			t.Fatal(err)
		}
		examples = append(examples, blocks...)
	}
	return examples
}

// runExample runs a script in an empty folder.
func runExample(t *testing.T, example manual.Example) {
	if _, err := exec.LookPath("clang"); err != nil && strings.Contains(example.Script(), `run(["clang"`) {
		testenv.Missing(t, "clang")
	}
	cmd := exec.CommandContext(t.Context(), bpfsh, "--timeout", "3m", "example.star")
	cmd.Args, cmd.Dir = append(cmd.Args, example.Args()...), t.TempDir()
	if err := os.WriteFile(filepath.Join(cmd.Dir, "example.star"), []byte(example.Script()), 0o644); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	err := cmd.Run()
	want := fault.StatusSuccess
	if example.Fails {
		want = fault.StatusFailed
	}
	switch status := cmd.ProcessState.ExitCode(); status {
	case want:
	case fault.StatusUnsupported:
		t.Skipf("%s", &stderr)
	default:
		t.Errorf("%s: status %d, want %d (%v)\n%s\n%s", example.Place, status, want, err, example.Code, &stderr)
	}
}
