package tracer

import (
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// A LossWatch looks, while the script waits, for the cause of a loss that the
// kernel does not count. A nil one watches nothing.
type LossWatch struct {
	state  *script.State
	check  func()
	period time.Duration
	looked time.Time
}

var _ script.Consumer = (*LossWatch)(nil)

// newLossWatch calls check until end is called or the scope ends.
func newLossWatch(call *api.Call, period time.Duration, check func()) *LossWatch {
	w := &LossWatch{call.State, check, period, time.Now()}
	call.Own(w)
	return w
}

// WatchHotplug warns once of each of these CPUs, or of any if ids is nil, that
// comes online after perf events were opened. Loss says what is missed there.
func WatchHotplug(call *api.Call, ids []int, loss string) *LossWatch {
	state, at, census := call.State, call.Caller(), cpus.TakeCensus(ids)
	return newLossWatch(call, time.Second, func() {
		for _, id := range census.Arrived() {
			delete(census, id)
			state.Warnf("%s:%d: %s on CPU %d, which came online later; make it again to include that CPU", at.File, at.Line, loss, id)
		}
	})
}

func (w *LossWatch) Look() {
	if w != nil && w.check != nil {
		w.looked = time.Now()
		w.check()
	}
}

// Unhurried implements script.Unhurried.
func (w *LossWatch) Unhurried() bool { return true }

// Deliver implements script.Consumer.
func (w *LossWatch) Deliver(*starlark.Thread) error {
	if time.Since(w.looked) > w.period {
		w.Look()
	}
	return nil
}

func (w *LossWatch) Close() error {
	w.Look()
	w.check = nil
	return nil
}

func (w *LossWatch) End() {
	if w != nil {
		_ = w.state.Release(w) // Close cannot fail
	}
}
