package tests

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestGuestToolErrsnoop(t *testing.T) {
	testenv.RequireGuest(t)
	testenv.RequireProgram(t, "busybox")
	before := tracerSettings()
	stdout, stderr := runTool(t, "errsnoop --json", []string{"busybox", "mount", "-t", "tmpfs", "-o", "size=lots", "none", t.TempDir()}, 255)
	if strings.Contains(stderr, "warning") {
		t.Error(stderr)
	}
	rows := parseJSONLines(t, stdout)
	rows.expect(t, 0, "origin", nil)
	failed := rows.expect(t, 1, "call", "mount", "error", "EINVAL", "origin", "shmem_parse_one")
	if path := fmt.Sprint(failed[0]["path"]); !strings.Contains(path, "sys_mount path_mount") || !strings.HasSuffix(path, "vfs_parse_fs_param shmem_parse_one]") {
		t.Error(path)
	}
	if settings := tracerSettings(); settings != before {
		t.Errorf("the tracer is left with %q, and had %q", settings, before)
	}
}

// Where the graph tracer cannot be used, the default is the same with the pattern *, which an emulated machine is too slow for.
func TestGuestToolErrsnoopByKprobes(t *testing.T) {
	testenv.RequireGuest(t)
	testenv.RequireProgram(t, "busybox")
	command := []string{"busybox", "mount", "-t", "tmpfs", "-o", "size=lots", "none", t.TempDir()}
	stdout, stderr := runTool(t, "errsnoop --json --calls mount --only shmem_*,vfs_parse_*,path_mount", command, 255)
	if strings.Contains(stderr, "warning") {
		t.Error(stderr)
	}
	failed := parseJSONLines(t, stdout).expect(t, 1).expect(t, 1, "error", "EINVAL", "origin", "shmem_parse_one")
	if path := fmt.Sprint(failed[0]["path"]); !strings.Contains(path, "sys_mount path_mount") || !strings.HasSuffix(path, "vfs_parse_fs_param shmem_parse_one]") {
		t.Error(path)
	}
}

func tracerSettings() (all string) {
	for _, name := range []string{"current_tracer", "tracing_thresh", "set_ftrace_pid", "set_graph_function", "options/function-fork", "options/funcgraph-irqs"} {
		all += string(must(os.ReadFile("/sys/kernel/tracing/" + name)))
	}
	return all
}

func TestGuestGraphTracerIsGivenBackAfterKill(t *testing.T) {
	testenv.RequireGuest(t)
	before := tracerSettings()
	const script = `
kernel.divert_returns(["vfs_mkdir"], pid = os.pid)
assert.fails(lambda: kernel.divert_returns(["vfs_rmdir"]), "another bpfsh is using")
print(os.read_file("/sys/kernel/tracing/current_tracer"))
run(["sh", "-c", "kill -9 $PPID"])`
	output, _ := exec.CommandContext(t.Context(), bpfsh, "-e", script).CombinedOutput()
	for killed := time.Now(); tracerSettings() != before && time.Since(killed) < 2*time.Minute; {
		time.Sleep(100 * time.Millisecond) // for the watcher
	}
	if settings := tracerSettings(); strings.TrimSpace(string(output)) != "function_graph" || settings != before {
		t.Errorf("the tracer is left with %q, and had %q: %s", settings, before, output)
	}
}
