package tests

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolProfile(t *testing.T)      { onThisKernel(t, checkProfile) }
func TestGuestToolProfile(t *testing.T) { onGuestKernel(t, checkProfile) }

func checkProfile(t *testing.T) {
	folded := filepath.Join(testenv.OutputDir(t), "cpu.folded")
	rows := traceWorkload(t, "profile --top 0 --output "+folded, "spin")
	if rows.through("tests.spinWorkload").sum("samples") == 0 {
		t.Errorf("no sample in the loop:\n%s", rows)
	}
	saved := 0
	for line := range strings.Lines(string(must(os.ReadFile(folded)))) {
		saved += must(strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):])))
	}
	if float64(saved) != rows.sum("samples") {
		t.Errorf("saved %d samples, and printed %v", saved, rows.sum("samples"))
	}
}

// secondCPU is the first that is online after CPU 0.
func secondCPU() int {
	var allowed unix.CPUSet
	succeed(unix.SchedGetaffinity(0, &allowed))
	cpu := 1
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return cpu
}

// Packets from CPU 0 are steered to an idle CPU, until an interval has a sample of its work on them.
func TestGuestToolProfileOfIdleCPU(t *testing.T) {
	testenv.RequireGuest(t)
	idle := secondCPU()
	const steering = "/sys/class/net/lo/queues/rx-0/rps_cpus"
	succeed(os.WriteFile(steering, fmt.Appendf(nil, "%x", 1<<idle), 0))
	defer func() { succeed(os.WriteFile(steering, []byte("0"), 0)) }()
	start := func(words ...string) *bufio.Scanner {
		cmd := exec.CommandContext(t.Context(), "taskset", append([]string{"-c", "0"}, words...)...)
		output := bufio.NewScanner(must(cmd.StdoutPipe()))
		succeed(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
		return output
	}
	output := start(bpfsh, "tool", "profile", "--json", "--top", "0", "--hz", "499", "--interval", "0.5", "--duration", "120")
	start(workload("flood")...)
	for output.Scan() {
		if len(parseJSONLines(t, output.Text()).where("comm", fmt.Sprint("swapper/", idle)).through("net_rx_action")) > 0 {
			return
		}
	}
	t.Error("no sample of the idle CPU's work")
}
