// Package bench measures what variants of a set of probes add to a workload.
package bench

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bench/workload"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

// turnLength is short, so that the turns of a round meet the same machine.
const turnLength = 10 * time.Millisecond

// Variant is one column of the experiment, and what it has measured.
type Variant struct {
	Name        string
	Setup       starlark.Callable    // nil for the baseline
	Samples     []float64            // nanoseconds an operation, by round
	Counts      map[string][]float64 // of each event for an operation, by round
	batch       int                  // operations timed in a turn
	Calls       int                  // operations made while it was set up
	Unsupported string
	warnings    repeatedWarnings
}

// Experiment is a finished comparison.
type Experiment struct {
	Load     *Workload
	Variants []*Variant
	Events   Events
	Rounds   int
	Emulated bool
}

// Compare gives each variant a turn in each round, and times calls operations in it.
// If calls is 0, it chooses how many.
func Compare(call *api.Call, load *Workload, variants []*Variant, events Events, rounds, calls int) (_ *Experiment, err error) {
	calibrated := calls == 0
	if calibrated {
		calls, err = workload.Calibrate(func(n int) (time.Duration, error) { return load.Run(call, n) }, turnLength)
		if err != nil {
			return nil, err
		}
	}
	defer func() {
		for _, variant := range variants {
			variant.warnings.report(call.State, variant.Name)
		}
	}()
	progress := newRoundProgress(call)
	defer progress.clear()
	order := slices.Clone(variants)
	for _, variant := range order {
		variant.batch, variant.Counts = calls, map[string][]float64{}
	}
	for round := range rounds {
		progress.show(round, rounds)
		// A turn can leave after-effects. Shuffled, they fall on every variant alike.
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, variant := range order {
			if err := variant.takeTurn(call, load, events); err != nil {
				return nil, err
			}
			if round == 0 && calibrated && load.Clock == CPUClock {
				variant.shortenTurns()
			}
		}
	}
	return &Experiment{Load: load, Variants: variants, Events: events, Rounds: rounds, Emulated: emulator.Emulated()}, nil
}

func (v *Variant) takeTurn(call *api.Call, load *Workload, events Events) (err error) {
	if v.Unsupported != "" {
		return nil
	}
	defer call.DivertWarnings(v.warnings.add)()
	mark := call.Mark()
	defer func() {
		if err == nil {
			err = call.ReleaseSince(call.Thread, mark)
		} else if failure := call.ReleaseSince(nil, mark); failure != nil {
			call.Warnf("%v", failure)
		}
	}()
	if v.Setup != nil {
		_, err := api.Attempt(call, v.Setup)
		if errors.Is(err, fault.ErrUnsupported) && api.Catchable(call, err) && len(v.Samples) == 0 {
			v.Unsupported = source.Message(err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if _, err := load.Run(call, v.batch/2); err != nil {
		return err
	}
	var took time.Duration
	counts, err := events.count(load, func() (err error) {
		took, err = load.Run(call, v.batch)
		return err
	})
	for name, count := range counts {
		v.Counts[name] = append(v.Counts[name], count/float64(v.batch))
	}
	v.Calls += v.batch/2 + v.batch
	v.Samples = append(v.Samples, float64(took)/float64(v.batch))
	return err
}

// shortenTurns is for a variant that is many times slower than the baseline, as
// a uprobe is. The others keep one batch size, so that noise meets them alike.
func (v *Variant) shortenTurns() {
	if len(v.Samples) > 0 && v.Samples[0]*float64(v.batch) > float64(5*turnLength) {
		v.batch = max(1, int(float64(turnLength)/v.Samples[0]))
	}
}
