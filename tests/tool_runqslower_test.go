package tests

import (
	"fmt"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// A real-time shell keeps one of lower priority waiting five times. Once that one is asleep for good,
// the first reports how many turns the kernel has counted for it.
func TestGuestToolRunqslower(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `cd "$0"; mkfifo ask answer; exec 3<>ask 4<>answer; printf hog >/proc/self/comm
		chrt -f 1 sh -c 'while read _ <&3; do echo >&4; done' >/dev/null 2>&1 &
		for _ in 1 2 3 4 5; do echo >&3; read _ <&4; done
		until read _ _ state _ </proc/$!/stat && [ $state = S ]; do sleep 0.01; done
		read _ _ turns </proc/$!/schedstat; echo $! $turns >&2`
	command := []string{"taskset", "-c", "0", "chrt", "-f", "2", "sh", "-c", script, t.TempDir()}
	stdout, stderr := runTool(t, "runqslower --json --min-us 0", command, 0)
	var pid, turns int
	must(fmt.Sscan(stderr, &pid, &turns))
	rows := parseJSONLines(t, stdout).expect(t, turns, "pid", pid, "tid", pid, "cpu", 0)
	if len(rows.where("prev_comm", "hog")) < 4 {
		t.Errorf("the hog was not the one before:\n%s", rows)
	}
}
