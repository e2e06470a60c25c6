package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// outline writes each call as a dot for each level and its name, with a ? if it did not return.
func outline(rows toolRows) string {
	var calls []string
	for _, row := range rows {
		call := fmt.Sprint(strings.Repeat(".", int(row.number("depth"))), row["function"])
		if row["ns"] == nil {
			call += "?"
		}
		calls = append(calls, call)
	}
	return strings.Join(calls, " ")
}

func TestToolFuncgraph(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		program, path := buildToolProgram(t, "g++", "graph.cc", "-O2", "-g"), filepath.Join(t.TempDir(), "trace.json")
		rows := traceCommand(t, "funcgraph uprobe:"+program+":root --output "+path, program)
		const want = "root .leaf .recurse ..recurse ...recurse .tail ..recurse root .thrower? .leaf root? .jumper? root? .quitter?"
		if got := outline(rows); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}

		var trace struct{ TraceEvents toolRows }
		succeed(json.Unmarshal(must(os.ReadFile(path)), &trace))
		spans := trace.TraceEvents.expect(t, len(rows), "ph", "X")
		if spans[0]["name"] != "root" || spans[0].number("dur") != rows[0].number("ns")/1000 {
			t.Errorf("the timeline starts with %v, and the tree with %v", spans[0], rows[0])
		}

		if got := outline(traceCommand(t, "funcgraph u:"+program+":recurse --depth 1", program)); got != "recurse .recurse recurse recurse .recurse" {
			t.Error(got)
		}
	})
}

func TestToolFuncgraphIntoLibrary(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		program := buildToolProgram(t, "g++", "graph.cc", "-O0", "-fno-builtin")
		tool, twice := "funcgraph --json u:"+program+":copier --follow ", []string{"sh", "-c", "$0; $0; true", program}

		stdout, _ := runTool(t, tool+"u:libc:strdup,u:libc:memcpy", twice, 0)
		if got, once := outline(parseJSONLines(t, stdout)), "copier .strdup ..memcpy"; got != once+" "+once {
			t.Error(got)
		}
		stdout, _ = runTool(t, tool+"u:libc:*strdup", []string{program}, 0)
		if got := outline(parseJSONLines(t, stdout)); got != "copier .strdup" {
			t.Error(got)
		}
		if stdout, stderr := runTool(t, tool+"u:libc:*strdup", twice, 0); stdout != "" || !strings.Contains(stderr, "2 processes that the command started were not traced") {
			t.Error(stdout, stderr)
		}
	})
}

// The file system is reached through a pointer.
func TestGuestToolFuncgraph(t *testing.T) {
	testenv.RequireGuest(t)
	folder := must(os.MkdirTemp("/dev/shm", ""))
	defer os.RemoveAll(folder)
	rows := traceCommand(t, "funcgraph vfs_mkdir --depth 2", "mkdir", folder+"/a", folder+"/b", folder+"/c")
	rows.expect(t, 3, "depth", 0).expect(t, 3, "function", "vfs_mkdir")
	rows.expect(t, 3, "function", "shmem_mkdir", "depth", 1)
	rows.expect(t, 3, "function", "shmem_mknod", "depth", 2)
	rows.expect(t, 0, "depth", 3)
	rows.expect(t, 0, "ns", nil)
	rows.expect(t, 0, "function", "irq_exit_rcu")

	// Each call lies within its caller.
	var left [3]float64
	for _, row := range rows {
		depth := int(row.number("depth"))
		if left[depth] = row.number("ns"); depth > 0 {
			if left[depth-1] -= left[depth]; left[depth-1] < 0 {
				t.Fatalf("%v outlasts its caller:\n%s", row, rows)
			}
		}
	}
}

func TestGuestToolFuncgraphByKprobes(t *testing.T) {
	testenv.RequireGuest(t)
	folder := must(os.MkdirTemp("/dev/shm", ""))
	defer os.RemoveAll(folder)
	rows := traceCommand(t, "funcgraph vfs_mkdir --only shmem_mk*,d_instantiate", "mkdir", folder+"/a", folder+"/b")
	if got, once := outline(rows), "vfs_mkdir .shmem_mkdir ..shmem_mknod ...d_instantiate"; got != once+" "+once {
		t.Error(got)
	}
}

// The heading is a write of the tool's own, and each line would be another.
func TestGuestToolFuncgraphLeavesItselfOut(t *testing.T) {
	testenv.RequireGuest(t)
	pid, finish := startPaused(t, "pause", "known file")
	tracer := filepath.Join(t.TempDir(), "tracer") // the guest has another bpfsh, which runs the tests
	succeed(os.Symlink(bpfsh, tracer))
	rows := parseColumns(watchTextOf(t, tracer, "funcgraph vfs_write --only shmem_write_end --depth 0", finish))
	rows.expect(t, 0, "comm", "tracer")
	rows.expect(t, 3, "tid", fmt.Sprint(pid), "comm", "filer")
}
