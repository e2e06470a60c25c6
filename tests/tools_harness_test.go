package tests

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// onThisKernel runs a check that traces only its own command, and needs no
// kprobes, devices, cgroups or fixed ports.
func onThisKernel(t *testing.T, check func(*testing.T)) {
	testenv.RequireRoot(t)
	t.Parallel()
	check(t)
}

func onGuestKernel(t *testing.T, check func(*testing.T)) {
	testenv.RequireGuest(t)
	check(t)
}

// loadToolDisk makes toolDisk. Its completions come from a timer, in the context of some other task.
func loadToolDisk(t *testing.T) {
	if output, err := exec.Command("modprobe", "null_blk", "irqmode=2", "completion_nsec=2000000").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// hostileInJSON is hostileName once its invalid byte is spelled out.
var hostileInJSON = strings.ReplaceAll(hostileName, "\xff", `\xff`)

// toolRow is one line of a tool's output, by column.
type toolRow map[string]any

func (r toolRow) number(column string) float64 { return r[column].(float64) }

type toolRows []toolRow

// where keeps the rows that have these values, given as column, value, column, value...
func (rows toolRows) where(pairs ...any) toolRows {
	return slices.DeleteFunc(slices.Clone(rows), func(row toolRow) bool {
		for pair := range slices.Chunk(pairs, 2) {
			got := row[pair[0].(string)]
			if n, ok := got.(float64); ok && n == float64(int64(n)) {
				got = int64(n)
			}
			if fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", pair[1]) {
				return true
			}
		}
		return false
	})
}

// through keeps the stacks that have a frame whose name contains part.
func (rows toolRows) through(part string) toolRows {
	return slices.DeleteFunc(slices.Clone(rows), func(row toolRow) bool { return !strings.Contains(fmt.Sprint(row["frames"]), part) })
}

// expect checks how many rows match, and returns them.
func (rows toolRows) expect(t *testing.T, count int, pairs ...any) toolRows {
	t.Helper()
	found := rows.where(pairs...)
	if len(found) != count {
		t.Fatalf("%d rows with %#v, want %d, in:\n%s", len(found), pairs, count, rows)
	}
	return found
}

func (rows toolRows) sum(column string) (total float64) {
	for _, row := range rows {
		total += row.number(column)
	}
	return total
}

func (rows toolRows) String() string {
	var text strings.Builder
	for _, row := range rows[:min(len(rows), 50)] {
		fmt.Fprintf(&text, "%.400s\n", must(json.Marshal(row)))
	}
	return text.String()
}

// runTool traces a command. The tool's name and flags are split at spaces.
func runTool(t *testing.T, tool string, command []string, wantStatus int) (stdout, stderr string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), bpfsh, slices.Concat([]string{"tool"}, strings.Fields(tool), []string{"--"}, command)...)
	var out, errOut bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%s: %v, want status %d\n%s", tool, err, wantStatus, &errOut)
	}
	return out.String(), errOut.String()
}

func parseJSONLines(t *testing.T, text string) (rows toolRows) {
	t.Helper()
	for line := range strings.Lines(text) {
		var row toolRow
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatalf("%v: %q", err, line)
		}
		rows = append(rows, row)
	}
	return rows
}

// traceWorkload fails on any warning, as that means a loss.
func traceWorkload(t *testing.T, tool string, names ...string) toolRows {
	t.Helper()
	return traceCommand(t, tool, workload(names...)...)
}

func traceCommand(t *testing.T, tool string, command ...string) toolRows {
	t.Helper()
	stdout, stderr := runTool(t, tool+" --json", command, 0)
	if stderr != "" {
		t.Errorf("%s warned: %s", tool, stderr)
	}
	return parseJSONLines(t, stdout)
}

// startPaused starts workloads that run up to "pause", and go on when finish is called.
func startPaused(t *testing.T, names ...string) (pid int, finish func()) {
	words := workload(names...)
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	succeed(cmd.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	return cmd.Process.Pid, func() {
		succeed(input.Close())
		succeed(cmd.Wait())
	}
}

// watch runs a tool that prints columns, from its heading until during has
// returned and Ctrl-C, or the end of its --pid, has ended it. Every value is a string.
func watch(t *testing.T, tool string, during func()) toolRows {
	t.Helper()
	return parseColumns(watchText(t, tool, during))
}

// watchTable is watch for a tool that prints one table, as it ends.
func watchTable(t *testing.T, tool string, during func()) toolRows {
	t.Helper()
	_, table, _ := strings.Cut(watchText(t, tool, during), " s\n")
	return parseColumns(table)
}

func watchText(t *testing.T, tool string, during func()) string {
	t.Helper()
	return watchTextOf(t, bpfsh, tool, during)
}

func watchTextOf(t *testing.T, program, tool string, during func()) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, append([]string{"tool"}, strings.Fields(tool)...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output := bufio.NewReader(must(cmd.StdoutPipe()))
	succeed(cmd.Start())
	heading, err := output.ReadString('\n')
	if err == nil {
		during()
		if !strings.Contains(tool, "--pid") {
			succeed(cmd.Process.Signal(unix.SIGINT))
		}
	}
	rest := must(io.ReadAll(output))
	if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
		t.Fatalf("%s: %v\n%s", tool, err, &stderr)
	}
	return heading + string(rest)
}

func parseColumns(text string) (rows toolRows) {
	heading, rest, _ := strings.Cut(text, "\n")
	columns := strings.Fields(strings.ToLower(heading))
	for line := range strings.Lines(rest) {
		row, cells := toolRow{}, strings.Fields(line)
		for i := range min(len(columns), len(cells)) {
			row[columns[i]] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func inGuest() bool { return os.Getenv("BPFSH_GUEST") != "" }

// makeCgroup makes a cgroup in a guest, and writes to its files: name, text, name, text...
func makeCgroup(t *testing.T, path string, settings ...string) {
	folder := "/sys/fs/cgroup" + path
	succeed(os.Mkdir(folder, 0o755))
	t.Cleanup(func() { os.Remove(folder) })
	for pair := range slices.Chunk(settings, 2) {
		succeed(os.WriteFile(folder+"/"+pair[0], []byte(pair[1]), 0))
	}
}
