package tests

import (
	"encoding/xml"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

const (
	thisKernel = testenv.ThisKernel
	// suiteTimeout ends a hung run while `go test` can still show its output.
	suiteTimeout = "30m"
	// timedSuite judges times, which mean nothing under emulation.
	timedSuite = "tests/experiments_test.star"
)

// guestShapes holds each guest's options. The gap in one's online CPUs finds
// code that mistakes a CPU's id for its index, or online CPUs for possible ones.
var guestShapes = map[string][]string{
	"6.12": {"--kernel-cpus", "4", "--kernel-args", "maxcpus=1 bpfsh.online=0,2"},
}

// TestKernels runs the script suites on this kernel and in each guest, and the
// Go tests named TestGuest... in each guest. Pick one part with, for example,
// -run TestKernels/6.12/suites.
func TestKernels(t *testing.T) {
	t.Parallel()
	goTests := goTestBuilder(testenv.Root(t), testenv.OutputDir(t))
	for _, kernel := range testenv.Kernels {
		t.Run(kernel, func(t *testing.T) {
			t.Parallel()
			t.Run("suites", func(t *testing.T) {
				files := slices.Concat(suites(t, "tests"), suites(t, "tests/guest"))
				runSuites(t, kernel, slices.DeleteFunc(files, func(file string) bool { return file == timedSuite })...)
			})
			t.Run("go", func(t *testing.T) { runGoTests(t, kernel, goTests) })
		})
	}
	t.Run(thisKernel, func(t *testing.T) {
		t.Parallel()
		// They mostly wait for the kernel to detach, which several can do at once.
		for _, file := range suites(t, "tests") {
			t.Run(filepath.Base(file), func(t *testing.T) {
				if file == timedSuite {
					testenv.Slow(t)
				} else {
					t.Parallel()
				}
				runSuites(t, thisKernel, file)
			})
		}
	})
}

// `bpfsh test tests` finds the guests' suites too, which take CPUs offline and register tables.
func TestEachGuestSuiteStartsWithItsGuard(t *testing.T) {
	guarded := regexp.MustCompile(`^(?s:""".*?""")\s+(load\(.*\)\s+)+require_guest\(\)\n`)
	for _, file := range suites(t, "tests/guest") {
		if !guarded.Match(must(os.ReadFile(filepath.Join(testenv.Root(t), file)))) {
			t.Errorf("%s does not start with require_guest(), from guard.star", file)
		}
	}
}

func suites(t *testing.T, folder string) []string {
	return must(fs.Glob(os.DirFS(testenv.Root(t)), folder+"/*_test.star"))
}

// A testResult is that of a test which another process ran.
type testResult struct {
	file, name string
	outcome    string // as -test.v spells it
	detail     string // the failure, or the reason for the skip
}

const (
	testPassed  = "PASS"
	testFailed  = "FAIL"
	testSkipped = "SKIP"
)

// relay repeats results as subtests, so that `make test` judges their skips with all the others.
func relay(t *testing.T, kernel string, results []testResult) (anyFailed bool) {
	for _, r := range results {
		anyFailed = anyFailed || r.outcome == testFailed
		t.Run(r.name, func(t *testing.T) {
			t.Attr(testenv.RelayedAttribute, kernel+" "+r.file+" "+r.name)
			switch r.outcome {
			case testFailed:
				t.Errorf("%s:\n%s", r.file, r.detail)
			case testSkipped:
				t.Skip(r.detail)
			}
		})
	}
	return anyFailed
}

// commandOn returns bpfsh, set to run on a kernel from the top of the checkout.
func commandOn(t *testing.T, kernel string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), bpfsh, "--timeout", suiteTimeout)
	cmd.Dir = testenv.Root(t)
	cmd.Env = append(os.Environ(), "BPFSH="+bpfsh)
	if kernel != thisKernel {
		cmd.Args = append(append(cmd.Args, "--kernel", testenv.Kernel(t, kernel)), guestShapes[kernel]...)
	} else {
		testenv.RequireRoot(t)
	}
	return cmd
}

func runSuites(t *testing.T, kernel string, files ...string) {
	cmd := commandOn(t, kernel)
	report := filepath.Join(testenv.OutputDir(t), "junit.xml")
	cmd.Args = append(append(cmd.Args, "test", "--junit", report), files...)
	output, runErr := cmd.CombinedOutput()

	var junit struct {
		Cases []struct {
			Name    string  `xml:"name,attr"`
			File    string  `xml:"classname,attr"`
			Failure *string `xml:"failure"`
			Skipped *struct {
				Reason string `xml:"message,attr"`
			} `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	if text, err := os.ReadFile(report); err != nil || xml.Unmarshal(text, &junit) != nil || len(junit.Cases) == 0 {
		t.Fatalf("no results (%v) from %v:\n%s", runErr, cmd, output)
	}
	var results []testResult
	for _, c := range junit.Cases {
		result := testResult{file: c.File, name: c.Name, outcome: testPassed}
		if c.Failure != nil {
			result.outcome, result.detail = testFailed, *c.Failure
		} else if c.Skipped != nil {
			result.outcome, result.detail = testSkipped, c.Skipped.Reason
		}
		results = append(results, result)
	}
	if failed := relay(t, kernel, results); runErr != nil && (cmd.ProcessState.ExitCode() != 1 || !failed) {
		t.Errorf("%v: %v\n%s", cmd, runErr, output)
	}
}

// goTestBuilder returns a function that compiles, once, each package with a
// test named TestGuest..., and maps its folder to its binary.
func goTestBuilder(root, out string) func() (map[string]string, error) {
	declaration := regexp.MustCompile(`(?m)^func TestGuest`)
	return sync.OnceValues(func() (map[string]string, error) {
		binaries := map[string]string{}
		return binaries, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			if path != "." && entry.IsDir() && (path[0] == '.' || path == "bin") {
				return fs.SkipDir
			}
			dir := filepath.Dir(path)
			if err != nil || !strings.HasSuffix(path, "_test.go") || binaries[dir] != "" {
				return err
			}
			if text, err := os.ReadFile(filepath.Join(root, path)); err != nil || !declaration.Match(text) {
				return err
			}
			binaries[dir] = filepath.Join(out, strings.ReplaceAll(dir, "/", "-")+".test")
			build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-compressdwarf=false", "-o", binaries[dir], "./"+dir)
			build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
			if output, err := build.CombinedOutput(); err != nil {
				return fmt.Errorf("%v: %w\n%s", build, err, output)
			}
			return nil
		})
	})
}

// runGoTests runs all the packages in one boot.
func runGoTests(t *testing.T, kernel string, build func() (map[string]string, error)) {
	const script = `
each = 'cd "$1" && exec "$2" -test.v -test.run ^TestGuest >"$3" 2>&1'
for folder, binary, log in zip(argv[1::3], argv[2::3], argv[3::3]):
    if run(["sh", "-c", each, "sh", folder, binary, log], check = False).status != 0:
        os.write_file(log + ".failed", "")
`
	cmd := commandOn(t, kernel)
	binaries, err := build()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Args = append(cmd.Args, "-e", script)
	logOf := func(binary string) string { return binary + "." + kernel }
	for dir, binary := range binaries {
		cmd.Args = append(cmd.Args, dir, binary, logOf(binary))
	}
	output, runErr := cmd.CombinedOutput()
	if runErr != nil {
		t.Errorf("%v\n%s", runErr, output)
	}
	for dir, binary := range binaries {
		log, _ := os.ReadFile(logOf(binary))
		found := parseGoTestLog(dir, string(log))
		_, err := os.Stat(logOf(binary) + ".failed")
		if failed := relay(t, kernel, found); !failed && (err == nil || runErr != nil || len(found) == 0) {
			t.Errorf("%s:\n%s", dir, log)
		}
	}
}

// parseGoTestLog reads the output of -test.v.
func parseGoTestLog(dir, log string) (results []testResult) {
	output, current := map[string]string{}, ""
	for line := range strings.Lines(log) {
		switch words := strings.Fields(line); {
		case len(words) == 3 && words[0] == "===":
			current = words[2]
		case len(words) == 4 && words[0] == "---":
			results = append(results, testResult{file: dir, name: words[2], outcome: strings.TrimSuffix(words[1], ":")})
		default:
			output[current] += line
		}
	}
	for i := range results {
		results[i].detail = output[results[i].name]
	}
	return results
}
