// Package suite runs the test_* functions of *_test.star files.
package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/baseline"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

// Outcome is how a test ended.
type Outcome string

// The outcomes, as the report spells them.
const (
	Pass Outcome = "PASS"
	Fail Outcome = "FAIL"
	Skip Outcome = "SKIP"
)

// These stand for a test's name when a file fails outside its tests.
const topLevel, cleanUp, update = "(top level)", "(clean-up)", "(update)"

// Result is the end of one test.
type Result struct {
	File, Name string
	Outcome    Outcome
	Reason     string // one line
	Report     string // the whole error
	Duration   time.Duration
}

// Runner runs files of tests, each in a session of its own.
type Runner struct {
	Open   func(file string) (*runtime.Session, error)
	Out    io.Writer
	Only   *regexp.Regexp // which tests to run; nil for all
	NoSkip bool
	Update bool // write baselines instead of checking them

	Results []Result
}

// Find expands each folder among paths to the *_test.star files under it.
func Find(paths []string) ([]string, error) {
	var files []string
	for _, root := range paths {
		info, err := os.Stat(root)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			files = append(files, filepath.Clean(root))
			continue
		}
		before := len(files)
		// The slash has a link to a folder followed.
		err = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && path != root+"/" && strings.HasPrefix(entry.Name(), "."):
				return filepath.SkipDir
			case !entry.IsDir() && strings.HasSuffix(path, "_test.star"):
				files = append(files, path)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s holds no *_test.star file", root)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(files, func(file string) bool {
		defer func() { seen[file] = true }()
		return seen[file]
	}), nil
}

// RunFile runs the tests of one file. Its error means that no more should run:
// the run was interrupted or timed out, or its output cannot be written.
func (r *Runner) RunFile(ctx context.Context, file string) error {
	start := time.Now()
	text, err := source.ReadFile(file)
	if err != nil {
		return r.record(file, topLevel, start, err)
	}
	session, err := r.Open(file)
	if err != nil {
		return err
	}
	if err = session.ExecFile(ctx, file, text); err != nil {
		err = r.record(file, topLevel, start, err)
	} else {
		err = r.runTests(ctx, session, file)
	}
	start = time.Now()
	if closeErr := session.Close(ctx); closeErr != nil && err == nil {
		return r.record(file, cleanUp, start, closeErr)
	}
	return err
}

func (r *Runner) runTests(ctx context.Context, session *runtime.Session, file string) error {
	globals, allPassed := session.Globals(), true
	baselines := &baseline.File{Path: baseline.Beside(file), Update: r.Update}
	for _, name := range testNames(globals) {
		if r.Only != nil && !r.Only.MatchString(name) {
			allPassed = false
			continue
		}
		start := time.Now()
		baselines.Test = name
		err := runTest(ctx, session, globals[name], baselines)
		baselines.EndTest(err == nil)
		allPassed = allPassed && err == nil
		if err := r.record(file, name, start, err); err != nil {
			return err
		}
	}
	changed, err := baselines.Save(allPassed)
	if err != nil {
		return r.record(file, update, time.Now(), err)
	} else if changed {
		_, err = fmt.Fprintln(r.Out, "wrote", baselines.Path)
	}
	return err
}

// testNames lists the tests in the order in which they are written.
func testNames(globals starlark.StringDict) []string {
	names := slices.DeleteFunc(globals.Keys(), func(name string) bool {
		_, callable := globals[name].(starlark.Callable)
		return !callable || !strings.HasPrefix(name, "test_")
	})
	line := func(name string) int32 {
		if fn, ok := globals[name].(*starlark.Function); ok {
			return fn.Position().Line
		}
		return 0
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(line(a), line(b)) })
	return names
}

// runTest calls one test, and releases what it made however it ends.
func runTest(ctx context.Context, session *runtime.Session, test starlark.Value, baselines *baseline.File) error {
	var state *script.State
	var mark script.Mark
	err := session.Do(ctx, func(thread *starlark.Thread) error {
		state = script.Of(thread)
		mark = state.Mark()
		thread.SetLocal(baseline.ThreadKey, baselines)
		if _, err := starlark.Call(thread, test, nil, nil); err != nil {
			return err
		}
		return state.ReleaseSince(thread, mark)
	})
	if state == nil {
		return err
	}
	if releaseErr := state.ReleaseSince(nil, mark); releaseErr != nil {
		// A test that leaves something behind has failed, not been skipped.
		return fmt.Errorf("%s", errors.Join(err, releaseErr).Error())
	}
	return err
}

// record reports a result, and returns err if it ends the whole run.
func (r *Runner) record(file, name string, start time.Time, err error) error {
	if errors.Is(err, fault.ErrOutput) {
		return err
	}
	result := Result{File: file, Name: name, Outcome: Pass, Duration: time.Since(start)}
	if err != nil {
		result.Outcome, result.Reason, result.Report = Fail, err.Error(), err.Error()
		if placed := (*runtime.Error)(nil); errors.As(err, &placed) {
			result.Reason = placed.Message
		}
		result.Reason, _, _ = strings.Cut(result.Reason, "\n")
	}
	if errors.Is(err, fault.ErrUnsupported) {
		if r.NoSkip {
			result.Report += "\n--no-skip makes this a failure"
		} else {
			result.Outcome = Skip
		}
	}
	r.Results = append(r.Results, result)
	if _, writeErr := io.WriteString(r.Out, result.String()); writeErr != nil {
		return writeErr
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return fault.Exit(runtime.ExitStatus(err))
	}
	return nil
}

func (r Result) String() string {
	head := fmt.Sprintf("%s %s %s", r.Outcome, r.File, r.Name)
	switch r.Outcome {
	case Skip:
		return fmt.Sprintf("%s: %s\n", head, r.Reason)
	case Fail:
		return fmt.Sprintf("%s (%.2fs)\n    %s\n", head, r.Duration.Seconds(), strings.ReplaceAll(r.Report, "\n", "\n    "))
	}
	return fmt.Sprintf("%s (%.2fs)\n", head, r.Duration.Seconds())
}

// Count returns how many results have this outcome.
func Count(results []Result, outcome Outcome) int {
	count := 0
	for _, result := range results {
		if result.Outcome == outcome {
			count++
		}
	}
	return count
}

// Summary is the last line of a report.
func Summary(results []Result) string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped", Count(results, Pass), Count(results, Fail), Count(results, Skip))
}
