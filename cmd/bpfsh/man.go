package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// newManCommand is for packaging. Cobra's own generator would link a Markdown
// renderer and a YAML library into bpfsh.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use: "man-page", Short: "Print the manual page", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var page strings.Builder
			root := cmd.Root()
			fmt.Fprintf(&page, ".TH BPFSH 1 \"\" \"bpfsh %s\"\n.SH NAME\nbpfsh \\- %s\n.SH DESCRIPTION\n", versionText(), root.Short)
			describeCommand(&page, root)
			page.WriteString(".SH COMMANDS\n")
			describeSubcommands(&page, root)
			page.WriteString(manPageEnd)
			_, err := io.WriteString(cmd.OutOrStdout(), page.String())
			return err
		},
	}
}

const manPageEnd = `.SH EXIT STATUS
0 success; 1 the script or a test failed; 2 bad usage or a syntax error;
3 this kernel or these privileges lack something that the script needs;
124 time-out; 125 the guest failed; 130 interrupted; 141 stdout was closed;
or the script's own exit(n).
.SH FILES
.TP
.I /usr/share/doc/bpfsh
The manual and the examples.
.TP
.I ~/.local/state/bpfsh/history
The REPL's history.
.SH SEE ALSO
.BR bpf (2),
.BR perf_event_open (2)
`

func describeSubcommands(page *strings.Builder, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(page, ".SS %s\n", cmd.CommandPath())
			describeCommand(page, cmd)
			if cmd.Name() != "completion" { // the package has set that up
				describeSubcommands(page, cmd)
			}
		}
	}
}

func describeCommand(page *strings.Builder, cmd *cobra.Command) {
	const width = 72
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "\n.", "\n\\&.").Replace
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	fmt.Fprintf(page, "\\fB%s\\fR\n.PP\n%s\n", escape(cmd.UseLine()), escape(about))
	for _, block := range [][2]string{{"Options", cmd.LocalFlags().FlagUsagesWrapped(width)}, {"Examples", cmd.Example}} {
		if block[1] != "" {
			fmt.Fprintf(page, ".PP\n%s:\n.EX\n%s\n.EE\n", block[0], escape(strings.TrimRight(block[1], "\n")))
		}
	}
}
