package tests

import (
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// One program is gone before the interval ends, and the other goes with its process.
func TestGuestToolBpftop(t *testing.T) {
	testenv.RequireGuest(t)
	stdout, stderr := runTool(t, "bpftop --json --interval 1000", workload("bpf"), 0)
	rows := parseJSONLines(t, stdout)
	rows.expect(t, 1, "name", "brief", "runs", 30, "type", "socket_filter")
	rows.expect(t, 1, "name", "lasting", "runs", 500)
	rows.expect(t, len(rows), "pid", int(rows[0].number("pid")))
	if strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "statistics are on") {
		t.Errorf("it warned: %s", stderr)
	}
}

func bpfWorkload() {
	run := func(name string, times int) *ebpf.Program {
		code := asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
		program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.SocketFilter, Instructions: code}))
		for range times {
			must(program.Run(&ebpf.RunOptions{Data: make([]byte, 14)}))
		}
		return program
	}
	succeed(run("brief", 30).Close())
	pinned = append(pinned, run("lasting", 500))
}
