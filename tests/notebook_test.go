package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// debianPython is the interpreter that sees Debian's python3-* packages.
const debianPython = "/usr/bin/python3"

func TestNotebooks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const find = `import importlib.util as u; assert all(map(u.find_spec, ["nbclient", "ipykernel", "pandas"]))`
	if exec.Command(debianPython, "-c", find).Run() != nil {
		testenv.Missing(t, "python3-nbclient, python3-ipykernel and python3-pandas")
	}
	for _, name := range []string{"cells", "interrupts_need_no_signal", "example"} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), debianPython, "-B", "-m", "unittest", "-v", "test_notebooks.Notebooks.test_"+name)
			cmd.Dir = t.TempDir()
			cmd.Env = append(os.Environ(), "BPFSH="+bpfsh, "PYTHONPATH="+testenv.Root(t)+"/notebook", "HOME="+cmd.Dir, "PATH=/usr/bin:/bin")
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			} else if strings.Contains(string(output), "skipped") {
				t.Skipf("%s", output)
			}
		})
	}
}
