// Package tests holds the black-box tests of the bpfsh binary.
package tests

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// bpfsh is the absolute path of the binary under test: $BPFSH, or one built
// from this tree.
var bpfsh string

func TestMain(m *testing.M) {
	testenv.StartAfresh()
	folder, err := os.MkdirTemp("", "bpfsh-test-")
	if err == nil {
		bpfsh = filepath.Join(folder, "bpfsh")
		err = errors.Join(os.Chmod(folder, 0o755), provideBinary())
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot get the bpfsh binary:", err)
	} else {
		status = m.Run()
	}
	os.RemoveAll(folder)
	os.Exit(status)
}

func provideBinary() error {
	if given := os.Getenv("BPFSH"); given != "" {
		given, err := filepath.Abs(given)
		if err != nil {
			return err
		}
		if _, err := os.Stat(given); err != nil {
			return err
		}
		return os.Symlink(given, bpfsh)
	}
	build := exec.Command("go", "build", "-o", bpfsh, "../cmd/bpfsh")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
}

// TestScripts runs testdata/script. There, bpfsh is on the PATH, $REPO is the
// root of the repository, the condition [root] holds for root, and
// `status N COMMAND...` is exec for a command that must exit with N.
func TestScripts(t *testing.T) {
	repo, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(bpfsh)+":"+env.Getenv("PATH"))
			env.Setenv("REPO", repo)
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name == "root" {
				return os.Geteuid() == 0, nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": expectStatus},
	})
}

func expectStatus(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N COMMAND...")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}
