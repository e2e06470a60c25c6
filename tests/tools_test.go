package tests

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/examples/tools"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// Each tool's own tests are in tool_NAME_test.go. These are of what the tools share.

func TestEveryToolIsCheckedAndDocumented(t *testing.T) {
	manual := string(must(os.ReadFile("../docs/tools.md")))
	list := string(must(exec.Command(bpfsh, "tool").Output()))
	for _, script := range must(fs.Glob(tools.Scripts, "*.star")) {
		name := strings.TrimSuffix(script, ".star")
		if strings.Count(list, "\n  "+name+" ") != 1 {
			t.Errorf("%s needs one place in Subjects, in examples/tools/tools.go", name)
		}
		tests, _ := os.ReadFile("tool_" + name + "_test.go")
		if !strings.Contains(string(tests), "\nfunc TestGuestTool") || !strings.Contains(manual, "| `"+name) {
			t.Errorf("%s needs a TestGuestTool... in tests/tool_%[1]s_test.go, and a row in docs/tools.md", name)
		}
	}
}

func TestToolProgramsHaveTheirProbesNames(t *testing.T) {
	testenv.RequireRoot(t)
	script := filepath.Join(t.TempDir(), "mine.star")
	succeed(os.WriteFile(script, []byte(`
load("@bpfsh/tool.star", "setup")
tool = setup()
def on_rename(ctx):
    pass
print([tool.attach("rawtracepoint:task_rename", probe).programs[0].name for probe in (on_rename, lambda ctx: None)])
`), 0o600))
	if output, err := exec.Command(bpfsh, script).CombinedOutput(); string(output) != `["on_rename", "mine"]`+"\n" {
		t.Errorf("%v: %s", err, output)
	}
}

// The command waits for the first line, which a long interval would hold back.
func TestToolHoldsFewEvents(t *testing.T) {
	testenv.RequireRoot(t)
	const script = `i=0; while [ $i -lt 5000 ]; do true </dev/zero; i=$((i + 1)); done; read _; true`
	cmd := exec.CommandContext(t.Context(), bpfsh, "tool", "opensnoop", "--json", "--interval", "100000", "--", "sh", "-c", script)
	input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
	succeed(cmd.Start())
	var rows toolRows
	for output.Scan() {
		input.Close()
		rows = append(rows, parseJSONLines(t, output.Text())...)
	}
	succeed(cmd.Wait())
	rows.expect(t, 5000, "path", "/dev/zero")
}

// The command stops the tool while it makes more events than fit in the buffer.
func TestToolCountsWhatItLoses(t *testing.T) {
	testenv.RequireRoot(t)
	const script = `kill -STOP $PPID; i=0; while [ $i -lt 25000 ]; do true </dev/zero; i=$((i + 1)); done; kill -CONT $PPID`
	stdout, stderr := runTool(t, "opensnoop", []string{"sh", "-c", script}, 0)
	var lost int
	if _, err := fmt.Sscanf(stderr, "warning: %d events were lost", &lost); err != nil || lost+strings.Count(stdout, "/dev/zero") != 25000 {
		t.Errorf("printed %d of 25000, and: %s", strings.Count(stdout, "/dev/zero"), stderr)
	}
}
