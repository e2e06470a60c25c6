package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/front/oneliner"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/runtime"
)

type traceOptions struct {
	where      []string
	showSource bool
	// forScript are the flags that the generated script reads for itself.
	forScript *pflag.FlagSet
}

func newTraceCommand() *cobra.Command {
	options := traceOptions{forScript: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "trace HOOK [EXPR] [HOOK EXPR...] [flags] [-- COMMAND...]",
		Short: "Trace with a one-liner",
		Long: `Runs EXPR each time that HOOK fires. Without EXPR it prints each event.

EXPR is Starlark for a probe. The hook's fields (see 'bpfsh list -v HOOK') are bare
names, and so are pid, tid, uid, comm, cpu, cgroup, task, hook, kstack and ustack.
At a return there are also ret, and elapsed in nanoseconds.

  count(KEY...)            how often
  sum(VALUE, by = KEY)     how much
  stats(VALUE, by = KEY)   the count, sum, min, mean and max
  hist(VALUE, by = KEY)    a histogram; it also takes linear = (LOW, HIGH, STEP)
  print(VALUE...)          a line for each event

With a command, it traces that command and its descendants, and returns its status.`,
		Example: `  bpfsh trace t:raw_syscalls:sys_enter 'count(comm)'
  bpfsh trace kr:vfs_read 'hist(elapsed, by = comm)' --where 'ret > 0'
  bpfsh trace t:syscalls:sys_exit_openat -- ls
  bpfsh trace u:libc:malloc 'sum(arg0, by = ustack)' --output malloc.svg -- ./server`,
		RunE: options.run,
		ValidArgsFunction: func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			if slices.Contains(os.Args[:len(os.Args)-1], "--") { // cobra parses with a dash of its own
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeHook(typed)
		},
	}
	passed := options.forScript
	passed.IntP("pid", "p", 0, "trace only the process `PID`, until it ends")
	passed.String("cgroup", "", "trace only the cgroup at `PATH` and its descendants")
	passed.StringP("duration", "d", "", "stop after this many `SECONDS`")
	passed.StringP("interval", "i", "", "print the aggregations every this many `SECONDS`")
	passed.Bool("json", false, "print one JSON object a line")
	passed.Int("top", 0, "print only `N` keys of each aggregation; 0 for all (default 20 stacks, and all other keys)")
	passed.StringP("output", "o", "", "also save the aggregation in `FILE`: NAME.svg, NAME.pprof or NAME.folded")
	flags := cmd.Flags()
	flags.AddFlagSet(passed)
	flags.StringArrayVarP(&options.where, "where", "w", nil, "take only the events for which `EXPR` holds")
	flags.BoolVar(&options.showSource, "source", false, "print a script that does the same, and takes the same flags")
	return cmd
}

func (o *traceOptions) run(cmd *cobra.Command, args []string) error {
	argv := []string{"bpfsh trace"}
	o.forScript.VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if span, err := time.ParseDuration(value); err == nil && (flag.Name == "duration" || flag.Name == "interval") {
			value = fmt.Sprint(span.Seconds())
		}
		if flag.Changed {
			argv = append(argv, "--"+flag.Name+"="+value)
		}
	})
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		argv, args = append(append(argv, "--"), args[dash:]...), args[:dash]
	}
	probes, err := oneliner.Split(args)
	if err != nil {
		return usageError{err}
	} else if len(probes) == 0 {
		return usageErrorf("name a hook, as in: bpfsh trace t:raw_syscalls:sys_enter 'count(comm)'\nRun 'bpfsh list' to find one.")
	}
	ctx := cmd.Context()
	return withSession(ctx, runtime.Options{Argv: argv, Stdin: os.Stdin}, func(session *runtime.Session) error {
		const name = "<trace>"
		var made *oneliner.Script
		if err := session.Do(ctx, func(thread *starlark.Thread) (err error) {
			if made, err = oneliner.Translate(thread, session.Globals(), probes, o.where); err == nil {
				script.Of(thread).Sources.Generated(name, made.Locate)
			}
			return err
		}); err != nil {
			return err
		}
		for _, note := range made.Notes {
			fmt.Fprintln(os.Stderr, "note:", note)
		}
		if o.showSource {
			_, err := io.WriteString(cmd.OutOrStdout(), made.Source())
			return err
		}
		return runOneLiner(ctx, session, name, made)
	})
}

// runOneLiner leaves out of an error the calls in a script that the user has not seen.
func runOneLiner(ctx context.Context, session *runtime.Session, name string, made *oneliner.Script) error {
	err := session.ExecFile(ctx, name, []byte(made.Source()))
	if placed := (*runtime.Error)(nil); errors.As(err, &placed) {
		placed.Backtrace = nil
		placed.Message = regexp.MustCompile(`\nin \w+, called at .*`).ReplaceAllString(placed.Message, "")
		if advice := made.Advice(placed.File, placed.Line, placed.Column, placed.Message); advice != "" {
			placed.Message += "\n" + advice
		}
	}
	return err
}
