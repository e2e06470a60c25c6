package tests

import (
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// Three shells share a CPU, and the tool samples it only while one of them runs. Other threads may
// join the queue for a moment, and the last two shells start and end a little apart from the first.
func TestGuestToolRunqlen(t *testing.T) {
	testenv.RequireGuest(t)
	const script = `while :; do :; done & a=$!; while :; do :; done & b=$!
		read _ _ before </proc/$$/schedstat; now=$before
		while [ $((now - before)) -lt 40 ]; do read _ _ now </proc/$$/schedstat; done; kill $a $b`
	row := traceCommand(t, "runqlen --by-cpu", "taskset", "-c", "0", "sh", "-c", script).expect(t, 1, "cpu", 0)[0]
	var commonest, most float64
	for _, bucket := range row["buckets"].([]any) {
		if parts := bucket.([]any); parts[2].(float64) > most {
			commonest, most = parts[0].(float64), parts[2].(float64)
		}
	}
	if commonest != 2 {
		t.Errorf("the commonest length is %v, want 2: %v", commonest, row)
	}
}
