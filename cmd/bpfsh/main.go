// Command bpfsh is an eBPF tracing workbench, scripted in Starlark.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
	"github.com/bpfsh/bpfsh/internal/kernel/memlock"
	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/runtime"
)

func subcommands() []*cobra.Command {
	return []*cobra.Command{
		newBTFCommand(),
		newDoctorCommand(),
		newListCommand(),
		newManCommand(),
		newPaholeCommand(),
		newTestCommand(),
		newToolCommand(),
		newTraceCommand(),
	}
}

// common holds the flags that every command takes.
var common struct {
	btf       string
	timeout   time.Duration
	maxMemory string
}

// version is set by the linker for a release.
var version string

func main() {
	runGuestInit()
	emulator.AvoidPageFaults()
	os.Exit(report(execute()))
}

func execute() (err error) {
	defer fault.Recover(&err)
	root := newRootCommand()
	flags := root.PersistentFlags()
	flags.StringVar(&common.btf, "btf", "", "take the kernel's types from `FILE`: raw BTF, or a vmlinux")
	flags.DurationVar(&common.timeout, "timeout", 0, "end the run with status 124 after this `DURATION`, such as 30s")
	flags.StringVar(&common.maxMemory, "max-memory", "", "end a script that uses more than this `SIZE`, such as 512M or 2G (default half of the memory)")
	addGuestFlags(root)
	if calledAsPahole() || !scriptComesFirst(root, os.Args[1:]) {
		root.AddCommand(subcommands()...)
		root.SetArgs(paholeArguments(root))
	} else {
		root.CompletionOptions.DisableDefaultCmd = true
	}
	root.SilenceErrors, root.SilenceUsage = true, true

	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
			return err
		}
		if common.timeout < 0 {
			return fmt.Errorf("--timeout %s is negative", common.timeout)
		}
		if err := limitMemory(common.maxMemory); err != nil {
			return err
		}
		accepted = true
		if err := divertToGuest(cmd); err != nil {
			return err
		}
		_ = memlock.Raise()
		if common.btf != "" {
			if _, err := os.Stat(common.btf); err != nil {
				return usageErrorf("--btf: %w", err)
			}
		}
		cmd.SetContext(supervise(cmd.Context(), common.timeout))
		return nil
	}
	help := &watchedWriter{Writer: os.Stdout}
	root.SetOut(help)
	cmd, err := root.ExecuteC()
	if help.err != nil {
		return help.err
	}
	if err != nil && !accepted && !errors.As(err, new(fault.Exit)) {
		return usageErrorf("%w\nRun '%s --help' for usage.", err, cmd.CommandPath())
	}
	return err
}

// A watchedWriter keeps its first error, which cobra drops as it prints help.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(text []byte) (int, error) {
	n, err := w.Writer.Write(text)
	w.err = cmp.Or(w.err, err)
	return n, err
}

func limitMemory(size string) error {
	const leastMiB = 2 * memory.Trivial >> 20
	if size == "" {
		return nil
	}
	mib, err := parseMiB(size)
	if err != nil || mib < leastMiB {
		return fmt.Errorf("--max-memory %q: give a size of at least %dM, such as 512M or 2G", size, leastMiB)
	}
	memory.SetLimit(uint64(mib) << 20)
	return nil
}

// scriptComesFirst reports whether -e or - precedes every plain word. Cobra
// would take the script's first argument for a subcommand.
func scriptComesFirst(root *cobra.Command, args []string) bool {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		switch flag := root.PersistentFlags().Lookup(strings.TrimPrefix(name, "--")); {
		case name == "-", name == "-e", name == "-ie", name == "--eval":
			return true
		case !strings.HasPrefix(name, "-"):
			return false
		case flag != nil && flag.NoOptDefVal == "" && !hasValue:
			i++
		}
	}
	return false
}

// A usageError gives exit status 2.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// report prints err unless it speaks for itself, and returns the exit status.
func report(err error) int {
	status := runtime.ExitStatus(err)
	var placed *runtime.Error
	switch {
	case err == nil, errors.As(err, new(fault.Exit)), status == fault.StatusClosedPipe:
	case errors.Is(err, syscall.EPIPE) && !errors.As(err, &placed):
		return fault.StatusClosedPipe
	case errors.As(err, &placed) && placed.Line > 0:
		fmt.Fprintln(os.Stderr, err)
	default:
		fmt.Fprintln(os.Stderr, "bpfsh:", render.EscapeLines(err.Error()))
	}
	if errors.As(err, new(usageError)) {
		return fault.StatusUsage
	}
	return status
}

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
