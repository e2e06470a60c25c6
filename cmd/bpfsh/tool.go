package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/examples/tools"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/runtime"
)

func newToolCommand() *cobra.Command {
	var showSource bool
	cmd := &cobra.Command{
		Use:   "tool [NAME [ARG...]]",
		Short: "List or run the bundled tools",
		Long: `Lists the bundled tools by subject, or runs one. What follows NAME is the tool's own.

Each takes --pid, --cgroup, --duration, --interval, --json and -- COMMAND.
'bpfsh tool NAME --help' has the rest, and --source prints the tool's script.`,
		Example: `  bpfsh tool opensnoop --failed -- make
  bpfsh tool biolatency --interval 5 --json
  bpfsh tool runqlat --source > mine.star`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && showSource {
				return usageErrorf("--source needs a tool's name")
			} else if len(args) == 0 {
				return listTools(cmd.OutOrStdout())
			}
			name := args[0]
			text, err := tools.Scripts.ReadFile(name + ".star")
			if err != nil {
				return usageErrorf("there is no tool named %q%s\nRun 'bpfsh tool' for the list.", name, fault.Suggest(name, toolNames()))
			}
			if showSource || asksForSource(args[1:]) {
				_, err := cmd.OutOrStdout().Write(text)
				return err
			}
			return runTool(cmd.Context(), args, text)
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return toolNames(), cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&showSource, "source", false, "print the tool's script instead of running it")
	return cmd
}

// runTool reports a lack in the kernel or a bad hook without its place in the
// script, which the user did not write.
func runTool(ctx context.Context, argv []string, text []byte) error {
	return withSession(ctx, runtime.Options{Argv: argv, Stdin: os.Stdin}, func(session *runtime.Session) error {
		err := session.ExecFile(ctx, "@bpfsh/tools/"+argv[0]+".star", text)
		var placed *runtime.Error
		if errors.As(err, &placed) && (errors.Is(err, fault.ErrUnsupported) || strings.HasPrefix(placed.Message, "attach: ")) {
			placed.Line = 0
		}
		return err
	})
}

// asksForSource leaves alone a --source that belongs to the traced command.
func asksForSource(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--source")
}

func toolNames() []string {
	names, _ := fs.Glob(tools.Scripts, "*.star") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".star")
	}
	return names
}

// listTools describes each by the first line of its docstring.
func listTools(out io.Writer) error {
	var list strings.Builder
	for i, subject := range tools.Subjects {
		if i > 0 {
			list.WriteString("\n")
		}
		fmt.Fprintln(&list, subject.Title)
		for _, name := range subject.Tools {
			text, err := tools.Scripts.ReadFile(name + ".star")
			if err != nil {
				return err
			}
			summary, _, _ := strings.Cut(string(text), "\n")
			fmt.Fprintf(&list, "  %-14s  %s\n", name, strings.Trim(summary, `"`))
		}
	}
	_, err := io.WriteString(out, list.String())
	return err
}
