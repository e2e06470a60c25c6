package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/front/repl"
	"github.com/bpfsh/bpfsh/internal/kernel/linger"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

type runOptions struct {
	code                       string
	interactive, json, version bool
}

func newRootCommand() *cobra.Command {
	var options runOptions
	cmd := &cobra.Command{
		Use:   "bpfsh [flags] [FILE.star | -] [ARG...]",
		Short: "An eBPF tracing workbench, scripted in Starlark",
		Long: `bpfsh is an eBPF tracing workbench, scripted in Starlark.

With a script it runs that script; the arguments after it are the script's own.
Without one it opens the REPL, or runs each statement that is piped to it.
help() in the REPL lists what scripts can use.`,
		Example: `  bpfsh                          open the REPL
  bpfsh count.star --seconds 5   run a script
  bpfsh -i count.star            run it, then explore its results
  bpfsh -e 'print(kernel.cpus)'  run one line`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error { return options.run(cmd, args) },
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveDefault
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the script is the script's
	flags.StringVarP(&options.code, "eval", "e", "", "run `CODE` as the script")
	flags.BoolVarP(&options.interactive, "interactive", "i", false, "after the script, open the REPL on its state")
	flags.BoolVar(&options.json, "json", false, "run cells sent as JSON lines on stdin, and answer in JSON lines")
	// Cobra's own flag takes a template, and text/template keeps the linker from dropping any unused method.
	flags.BoolVar(&options.version, "version", false, "print the version")
	return cmd
}

func (o *runOptions) run(cmd *cobra.Command, args []string) error {
	ctx, inline := cmd.Context(), cmd.Flags().Changed("eval")
	switch {
	case o.version:
		_, err := fmt.Println("bpfsh", versionText())
		return err
	case o.json && (inline || o.interactive || len(args) > 0):
		return usageErrorf("--json takes its code from stdin; put a script's own --json after its name")
	case o.json:
		return serveJSON(ctx)
	case inline:
		return o.runScript(ctx, append([]string{"-e"}, args...), "<command line>", []byte(o.code))
	case len(args) == 0:
		return runInteractive(ctx, nil, "", nil)
	case args[0] == "-" && o.interactive:
		return usageErrorf("-i needs stdin for itself, so the script cannot come from there")
	case args[0] == "-":
		text, err := source.Read(os.Stdin)
		if err != nil {
			return usageError{err}
		}
		return runScript(ctx, args, "<stdin>", text)
	}
	text, err := source.ReadFile(args[0])
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(args[0], "./") {
		return usageErrorf("%q is neither a command nor a file%s", args[0], fault.Suggest(args[0], commandNames(cmd)))
	} else if err != nil {
		return usageError{err}
	}
	return o.runScript(ctx, args, args[0], text)
}

func commandNames(root *cobra.Command) []string {
	var names []string
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return names
}

func (o *runOptions) runScript(ctx context.Context, argv []string, name string, text []byte) error {
	if o.interactive {
		return runInteractive(ctx, argv, name, text)
	}
	return runScript(ctx, argv, name, text)
}

// runScript runs one script in a session of its own.
func runScript(ctx context.Context, argv []string, name string, text []byte) error {
	options := runtime.Options{Argv: argv}
	if argv[0] != "-" {
		options.Stdin = os.Stdin
	}
	return withSession(ctx, options, func(session *runtime.Session) error { return session.ExecFile(ctx, name, text) })
}

// runInteractive takes statements from stdin, after the script if it has a name.
func runInteractive(ctx context.Context, argv []string, name string, text []byte) error {
	options, terminal := runtime.Options{Argv: argv}, repl.OnTerminal()
	if terminal {
		options.Stdin = os.Stdin
	}
	foreground.interactive.Store(terminal)
	return withSession(ctx, options, func(session *runtime.Session) error {
		status := fault.StatusSuccess
		if name != "" {
			err := session.ExecFile(ctx, name, text)
			if ctx.Err() != nil || errors.Is(err, fault.ErrOutput) {
				return err
			}
			// The state is most worth a look when the script has failed.
			status = report(err)
		} else if terminal {
			fmt.Println("bpfsh: help() lists what is here, Tab completes, Ctrl-D quits.")
		}
		if terminal {
			return repl.Terminal(ctx, session)
		}
		return cmp.Or(repl.Piped(ctx, session, os.Stdin), error(fault.Exit(status)))
	})
}

func serveJSON(ctx context.Context) error {
	protocol := repl.NewProtocol(os.Stdout)
	foreground.interactive.Store(true)
	options := runtime.Options{Stdout: protocol.Stdout(), Stderr: protocol.Stderr()}
	return withSession(ctx, options, func(session *runtime.Session) error { return protocol.Serve(ctx, session, os.Stdin) })
}

// withSession reports the error of use, and then closes the session however
// use has ended. The first failure gives the exit status.
func withSession(ctx context.Context, options runtime.Options, use func(*runtime.Session) error) error {
	session, err := openSession(options)
	if err != nil {
		return err
	}
	status := report(func() (err error) {
		defer fault.Recover(&err)
		// If ctx has ended, the last events will go undelivered: no success.
		return cmp.Or(use(session), context.Cause(ctx))
	}())
	linger.Allow()
	err = session.Close(ctx)
	if status != fault.StatusSuccess && errors.Is(err, fault.ErrOutput) {
		err = nil // said already
	}
	if status == fault.StatusFailed && errors.Is(context.Cause(ctx), context.Canceled) {
		// Ctrl-C reaches children too, and the script may see one die first.
		status = fault.StatusInterrupted
	}
	return fault.Exit(cmp.Or(status, report(err)))
}

// openSession starts the session that signals act on.
func openSession(options runtime.Options) (*runtime.Session, error) {
	options.Library, options.KernelBTF = builtins.Library(), common.btf
	options.Stdout, options.Stderr = cmp.Or[io.Writer](options.Stdout, os.Stdout), cmp.Or[io.Writer](options.Stderr, os.Stderr)
	process.DeclareSoleSpawner()
	session, err := runtime.New(options)
	foreground.session.Store(session)
	return session, err
}
