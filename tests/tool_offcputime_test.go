package tests

import (
	"testing"
)

func TestToolOffcputime(t *testing.T)      { onThisKernel(t, checkOffcputime) }
func TestGuestToolOffcputime(t *testing.T) { onGuestKernel(t, checkOffcputime) }

func checkOffcputime(t *testing.T) {
	rows := traceWorkload(t, "offcputime --top 0 --blocked", "sleep")
	// The kernel never ends a sleep early, but the thread is still on the CPU for a part of each.
	if ns := rows.through("tests.sleepWorkload").through("nanosleep").sum("ns"); ns < 100e6 {
		t.Errorf("found %v ns of 10 sleeps of 20 ms:\n%s", ns, rows)
	}
}
