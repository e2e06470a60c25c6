package tests

import "testing"

func TestToolThreadsnoop(t *testing.T)      { onThisKernel(t, checkThreadsnoop) }
func TestGuestToolThreadsnoop(t *testing.T) { onGuestKernel(t, checkThreadsnoop) }

func checkThreadsnoop(t *testing.T) {
	rows := traceCommand(t, "threadsnoop", buildToolProgram(t, "gcc", "threads.c")).expect(t, 4).expect(t, 4, "comm", "threads")
	rows.expect(t, 3, "function", "worker")
	rows.expect(t, 1, "function", nil)
}
