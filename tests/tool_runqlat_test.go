package tests

import (
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func TestToolRunqlat(t *testing.T)      { onThisKernel(t, checkRunqlat) }
func TestGuestToolRunqlat(t *testing.T) { onGuestKernel(t, checkRunqlat) }

// Two shells share a CPU and never sleep, until the kernel has counted 20 turns for the first.
func checkRunqlat(t *testing.T) {
	const script = `while :; do :; done &
		read _ _ before </proc/$$/schedstat; now=$before
		while [ $((now - before)) -lt 20 ]; do read _ _ now </proc/$$/schedstat; done
		kill $!; printf '%d %d' $$ $((now - before)) >&2`
	var allowed unix.CPUSet
	succeed(unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	stdout, stderr := runTool(t, "runqlat --by-process --json", []string{"taskset", "-c", strconv.Itoa(cpu), "sh", "-c", script}, 0)
	var pid, turns int
	must(fmt.Sscan(stderr, &pid, &turns))
	rows := parseJSONLines(t, stdout)
	if waits := rows.where("pid", pid, "comm", "sh").sum("count"); waits < float64(turns) {
		t.Errorf("%v waits for %d turns:\n%s", waits, turns, rows)
	}
	rows.expect(t, len(rows.where("pid", pid))+1)
}
