package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/manual"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestReferenceIsCurrent(t *testing.T) {
	text, err := os.ReadFile("../docs/reference.md")
	if diff := cmp.Diff(string(text), manual.Reference(builtins.Globals())); err != nil || diff != "" {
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
	examples, err := manual.DeclaredExamples(builtins.Globals())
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

// exampleCommand runs an example in a folder that holds only the examples folder.
func exampleCommand(t *testing.T, example manual.Example) *exec.Cmd {
	folder := t.TempDir()
	succeed(os.Symlink(filepath.Join(testenv.Root(t), "examples"), filepath.Join(folder, "examples")))
	words := []string{"bash", "-e", "-c", example.Code}
	if !example.Shell {
		succeed(os.WriteFile(filepath.Join(folder, example.FileName()), []byte(example.Script()), 0o644))
		words = append([]string{bpfsh, "--timeout", "3m", example.FileName()}, example.Args()...)
	}
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir = folder
	cmd.Env = append(cmd.Environ(), "PATH="+filepath.Dir(bpfsh)+":"+os.Getenv("PATH"))
	return cmd
}

func runExample(t *testing.T, example manual.Example) {
	if strings.Contains(example.Code, `run(["clang"`) {
		testenv.RequireProgram(t, "clang")
	}
	cmd := exampleCommand(t, example)
	output, err := cmd.CombinedOutput()
	want := fault.StatusSuccess
	if example.Fails {
		want = fault.StatusFailed
	}
	switch status := cmd.ProcessState.ExitCode(); {
	case status == fault.StatusUnsupported:
		t.Skipf("%s", output)
	case status != want:
		t.Errorf("%s: status %d, want %d (%v)\n%s\n%s", example.Place, status, want, err, example.Code, output)
	case !example.Prints(string(output)):
		t.Errorf("%s shows other output; correct it, or mark the example with <!-- test: varies --> (-shown +printed):\n%s",
			example.Place, cmp.Diff(example.Output, string(output)))
	}
}
