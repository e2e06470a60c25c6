package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/front/suite"
	"github.com/bpfsh/bpfsh/runtime"
)

type testOptions struct {
	only, junit    string
	noSkip, update bool
}

func newTestCommand() *cobra.Command {
	var options testOptions
	cmd := &cobra.Command{
		Use:   "test [flags] PATH...",
		Short: "Run the test_* functions of *_test.star files",
		Long: `Run each test_* function of each file, and of each *_test.star under each folder.
What a test made is released when it ends. A test that needs something which this
kernel or these privileges lack is skipped.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error { return runTests(cmd.Context(), paths, options) },
	}
	cmd.Flags().StringVar(&options.only, "run", "", "run only the tests whose names match `REGEX`")
	cmd.Flags().StringVar(&options.junit, "junit", "", "write the results to `FILE` as JUnit XML")
	cmd.Flags().BoolVar(&options.noSkip, "no-skip", false, "count a skipped test as a failure")
	cmd.Flags().BoolVar(&options.update, "update", false, "write what the tests give to assert.baseline in their JSON files")
	return cmd
}

func runTests(ctx context.Context, paths []string, options testOptions) error {
	only, err := regexp.Compile(options.only)
	if err != nil {
		return usageErrorf("--run: %w", err)
	}
	files, err := suite.Find(paths)
	if err != nil {
		return usageError{err}
	}
	if options.junit != "" {
		if err := atomicfile.Check(options.junit); err != nil {
			return usageErrorf("--junit: %w", err)
		}
	}
	runner := suite.Runner{
		Open: func(file string) (*runtime.Session, error) { return openSession(runtime.Options{Argv: []string{file}}) },
		Out:  os.Stdout, Only: only, NoSkip: options.noSkip, Update: options.update,
	}
	var stopped error
	for _, file := range files {
		if stopped = runner.RunFile(ctx, file); stopped != nil {
			break
		}
	}
	_, printErr := fmt.Println(suite.Summary(runner.Results))
	switch err := cmp.Or(writeJUnit(options.junit, runner.Results), stopped, printErr); {
	case err != nil:
		return err
	case len(runner.Results) == 0 && options.only != "":
		return usageErrorf("no test matches --run %q", options.only)
	case len(runner.Results) == 0:
		return usageErrorf("found no function whose name starts with test_")
	case suite.Count(runner.Results, suite.Fail) > 0:
		return fault.Exit(fault.StatusFailed)
	}
	return nil
}

func writeJUnit(path string, results []suite.Result) error {
	if path == "" {
		return nil
	}
	text, err := suite.JUnit(results)
	if err == nil {
		err = atomicfile.Save(path, text)
	}
	if err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}
