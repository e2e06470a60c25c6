package perfevent

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestPausesAddUp(t *testing.T) {
	var p pauses
	p.note(unix.PERF_RECORD_THROTTLE, 100)
	p.note(unix.PERF_RECORD_SAMPLE, 0)
	p.note(unix.PERF_RECORD_UNTHROTTLE, 130)
	p.note(unix.PERF_RECORD_UNTHROTTLE, 150)
	if got := p.until(1000); got != 30 {
		t.Errorf("one pause lasted %d, want 30", got)
	}
	p.note(unix.PERF_RECORD_THROTTLE, 200)
	if got := p.until(207); got != 37 {
		t.Errorf("with one going on, pauses lasted %d, want 37", got)
	}
}

func TestUncountedEventsGoByTheRate(t *testing.T) {
	for _, c := range []struct {
		reading      Reading
		paused, want uint64
	}{
		{Reading{Value: 500, Enabled: 100, Running: 100}, 0, 0},
		{Reading{Value: 500, Enabled: 100, Running: 100}, 75, 1500},
		{Reading{Value: 500, Enabled: 100, Running: 50}, 0, 500},
		{Reading{Enabled: 100}, 0, 0},
	} {
		if got := c.reading.uncounted(c.paused); got != c.want {
			t.Errorf("%+v, paused for %d: got %d, want %d", c.reading, c.paused, got, c.want)
		}
	}
}
