package perfevent

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"

	"golang.org/x/sys/unix"
)

// Reading is the count of one CPU or thread, with the nanoseconds for which it
// was wanted and for which it had a counter.
type Reading struct{ Value, Enabled, Running uint64 }

// Scaled estimates the count had it run whenever it was enabled. There is no
// estimate for an event that was wanted and never ran.
func (r Reading) Scaled() (uint64, bool) {
	if r.Running >= r.Enabled || r.Running == 0 {
		return r.Value, r.Running >= r.Enabled
	}
	hi, lo := bits.Mul64(r.Value, r.Enabled)
	if hi >= r.Running {
		return math.MaxUint64, true
	}
	scaled, _ := bits.Div64(hi, lo, r.Running)
	return scaled, true
}

// Total is the sum of the readings of several CPUs or threads.
type Total struct {
	Value, Enabled, Running uint64
	// Estimate allows for multiplexing. It means nothing unless Known.
	Estimate uint64
	Known    bool
}

// Sum scales each reading before it adds them, since a busy CPU and an idle one
// differ in both rate and share. One that never ran goes by the rate of the rest.
func Sum(readings []Reading) (total Total) {
	var estimated Reading // Running is the time that the estimates cover
	for _, r := range readings {
		total.Value += r.Value
		total.Enabled += r.Enabled
		total.Running += r.Running
		if scaled, known := r.Scaled(); known {
			estimated.Value += min(scaled, math.MaxUint64-estimated.Value)
			estimated.Running += r.Enabled
		}
	}
	estimated.Enabled = total.Enabled
	total.Estimate, total.Known = estimated.Scaled()
	return total
}

// onOtherCores joins a thread's readings on two kinds of core. Each was enabled
// all the while, and could run only while the thread was on its kind.
func (r Reading) onOtherCores(other Reading) Reading {
	joined := Reading{r.Value + other.Value, max(r.Enabled, other.Enabled), r.Running + other.Running}
	joined.Running = min(joined.Running, joined.Enabled)
	return joined
}

// read goes around file.Read, which would queue behind a Sampler's wait for records.
func (e Event) read(file *os.File) (Reading, error) {
	var raw [24]byte
	var n int
	var readErr error
	conn, _ := file.SyscallConn() // the file is not nil
	err := conn.Control(func(fd uintptr) { n, readErr = unix.Read(int(fd), raw[:]) })
	if err = cmp.Or(err, readErr); err != nil {
		return Reading{}, fmt.Errorf("read the %s counter: %w", e.Name, err)
	}
	if n == 0 {
		return Reading{}, fmt.Errorf("the pinned event %s found no free hardware counter; leave out its D modifier", e.Name)
	}
	word := func(at int) uint64 { return binary.NativeEndian.Uint64(raw[at:]) }
	return Reading{Value: word(0), Enabled: word(8), Running: word(16)}, nil
}
