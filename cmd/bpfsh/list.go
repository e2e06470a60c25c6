package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"github.com/spf13/cobra"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func newListCommand() *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use:   "list [-v] [PATTERN]",
		Short: "List the hooks that match a pattern",
		Long: `List the hooks that match a pattern, in which * stands for any characters.
The last parts of a hook may be left out. A pattern with no kind is matched against
the names of the kernel's functions, tracepoints and perf events.`,
		Example: `  bpfsh list 'kprobe:vfs_*'
  bpfsh list -v tracepoint:sched:sched_switch
  bpfsh list uprobe:libc
  bpfsh list '*sleep*'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return listHooks(cmd.Context(), append(args, "*")[0], verbose)
		},
		ValidArgsFunction: func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completeHook(typed)
		},
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "add what a probe can read from ctx on each hook, with its type")
	return cmd
}

func completeHook(typed string) ([]string, cobra.ShellCompDirective) {
	choices := hook.Complete(typed, func(pattern string) (names []string) {
		hooks, _ := attach.New(ktypes.New(common.btf)).List(pattern) // no list, no choices
		for _, h := range hooks {
			names = append(names, h.String())
		}
		return names
	})
	if len(choices) == 1 && !strings.HasSuffix(choices[0], ":") {
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func listHooks(ctx context.Context, pattern string, verbose bool) error {
	if _, err := hook.ParseSearch(pattern); err != nil {
		return usageError{err}
	}
	types := ktypes.New(common.btf)
	if err := types.CheckFile(); err != nil {
		return err
	}
	attacher := attach.New(types)
	hooks, listErr := attacher.List(pattern)
	if len(hooks) == 0 && listErr == nil {
		return attacher.WhyNone(pattern)
	}
	out := bufio.NewWriter(os.Stdout)
	for _, h := range hooks {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if _, err := fmt.Fprintln(out, render.Escape(h.String())); err != nil {
			return err
		}
		if !verbose {
			continue
		}
		if arguments, err := attacher.Context(h); err == nil {
			printContext(out, arguments)
		} else {
			fmt.Fprintf(out, "    // %s\n", render.Escape(err.Error()))
		}
	}
	return errors.Join(out.Flush(), listErr)
}

// printContext shows the named arguments as C declarations, or else the raw ones.
func printContext(out io.Writer, context hook.Context) {
	if context.Typed != nil {
		context = context.Typed()
	}
	style := cdecl.Style{Base: func(t btf.Type, _ bool) string { return btfbuilder.Name(t) }}
	arguments := context.Named
	if result := context.Return; result != nil && !slices.ContainsFunc(arguments, func(a hook.Argument) bool { return a.Name == result.Name }) {
		arguments = append(arguments, *result)
	}
	explained := ""
	for _, argument := range arguments {
		line, _ := style.Declare(argument.Type, argument.Name)
		if argument.Items != nil {
			line = fmt.Sprintf("%s  // a tuple of its %d results", argument.Name, len(argument.Items))
		}
		if form := argument.Place.Form; form == hook.DataLoc || form == hook.RelLoc {
			line = strings.Replace(line, "[0]", "[]", 1)
		}
		if argument.Unavailable != "" {
			if line += "  // unavailable"; argument.Unavailable != explained {
				line += ": " + argument.Unavailable
			}
			explained = argument.Unavailable
		}
		fmt.Fprintln(out, "   ", render.Escape(line))
	}
	if len(context.Named) == 0 && context.Untyped != "" {
		fmt.Fprintln(out, "    //", render.Escape(context.Untyped))
	}
	if context.Remark != "" {
		fmt.Fprintln(out, "    //", context.Remark)
	}
}
