package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// A shell wakes another five times through a pipe. Their priorities put the other back to sleep each time.
func TestGuestToolWakeuptime(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `cd "$0"; mkfifo ask ready; exec 3<>ask 4<>ready
		chrt -f 2 sh -c 'printf sleeper >/proc/self/comm; echo >&4; while read _ <&3; do :; done' &
		read _ <&4; printf waker >/proc/self/comm
		for _ in 1 2 3 4 5; do echo >&3; done
		sleep 0.05; kill $!`
	rows := traceCommand(t, "wakeuptime --count --top 0", "taskset", "-c", "0", "chrt", "-f", "1", "sh", "-c", script, t.TempDir())
	if wakeups := rows.where("comm", "sleeper woken by waker").through("pipe_write").sum("wakeups"); wakeups != 5 {
		t.Errorf("%v wake-ups through the pipe, want 5:\n%s", wakeups, rows)
	}
	rows.through("hrtimer_wakeup").expect(t, 1, "comm", "sleep woken by an interrupt", "wakeups", 1)
}

func TestToolWakeuptime(t *testing.T) {
	onThisKernel(t, func(t *testing.T) {
		rows := traceCommand(t, "wakeuptime --min-us 100000", "sleep", "0.3").through("hrtimer_wakeup")
		rows.expect(t, 1, "comm", "sleep woken by an interrupt")
	})
}
