package benchlib

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"go.starlark.net/starlark"
	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/bench/workload"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

const (
	baselineName  = "baseline"
	defaultRounds = 30
	mostRounds    = 1000000
	// turnLength is short, so that the turns of a round meet the same machine.
	turnLength = 10 * time.Millisecond
)

const exampleComparison = `workload = bench.syscall("getuid")
calls = maps.counter()
result = bench.compare(workload, {
    "count": lambda: attach("rawtracepoint:sys_enter", lambda ctx: calls.add(1), pid = workload.pid),
}, rounds = 6)
`

func declareCompare() {
	benchModule.Func(api.Doc{
		Signature: "compare(workload, variants, rounds=30, calls=None)",
		Text: "Measures what each variant adds to one operation of the workload. `variants` is `{name: setup}`. In each round the variants and " +
			"an unprobed baseline take a turn, in shuffled order: `setup()` is called, the workload warms up for half of `calls` and is timed for `calls`, " +
			"and all that `setup` made is released. `calls` is by default what takes 10 ms unprobed, and fewer for a far slower variant. " +
			"A variant that this kernel lacks becomes a row that says so. Warnings come at the end, once each.",
		Example: exampleComparison + "print(result)",
	}, compareVariants)
}

// benchVariant is one column of the experiment, and what it has measured.
type benchVariant struct {
	name        string
	setup       starlark.Callable // nil for the baseline
	samples     []float64         // nanoseconds an operation, by round
	batch       int               // operations timed in a turn
	calls       int               // operations made while it was set up
	unsupported string
	warnings    repeatedWarnings
}

// variantsArg is a dict of set-up functions, after the baseline.
type variantsArg []*benchVariant

func (a *variantsArg) Unpack(value starlark.Value) error {
	setups, ok := value.(*starlark.Dict)
	if !ok {
		return fmt.Errorf("got %s, want a dict of {name: setup}", value.Type())
	}
	*a = variantsArg{{name: baselineName}}
	for key, value := range setups.Entries() {
		name, named := starlark.AsString(key)
		setup, callable := value.(starlark.Callable)
		switch {
		case !named:
			return fmt.Errorf("the name %s is a %s, want a string", key, key.Type())
		case name == baselineName:
			return fmt.Errorf("%s is the name of the unprobed row; choose another", key)
		case !callable:
			return fmt.Errorf("%s is a %s, want a function that makes it, such as lambda: attach(...)", key, value.Type())
		}
		*a = append(*a, &benchVariant{name: name, setup: setup})
	}
	return nil
}

func compareVariants(call *api.Call) (starlark.Value, error) {
	var load *workloadValue
	var variants variantsArg
	var fixedCalls starlark.Value
	rounds := defaultRounds
	if err := call.Unpack(&load, &variants, &rounds, &fixedCalls); err != nil {
		return nil, err
	}
	if err := checkBetween("rounds", rounds, stats.FewestSamples, mostRounds); err != nil {
		return nil, fmt.Errorf("%w; fewer give no 95%% interval", err)
	}
	calls, err := callsPerTurn(call, load, fixedCalls)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, variant := range variants {
			variant.warnings.report(call.State, variant.name)
		}
	}()
	progress := newRoundProgress(call)
	defer progress.clear()
	order := slices.Clone(variants)
	for _, variant := range order {
		variant.batch = calls
	}
	for round := range rounds {
		progress.show(round, rounds)
		// A turn can leave after-effects. Shuffled, they fall on every variant alike.
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, variant := range order {
			if err := variant.takeTurn(call, load); err != nil {
				return nil, err
			}
			if round == 0 && fixedCalls == nil && load.clock == cpuClock {
				variant.shortenTurns()
			}
		}
	}
	experiment := &benchExperiment{load: load, variants: variants, rounds: rounds, emulated: emulator.Emulated()}
	return experiment.against(variants[0]), nil
}

func callsPerTurn(call *api.Call, load *workloadValue, fixed starlark.Value) (calls int, err error) {
	if fixed == nil {
		return workload.Calibrate(func(n int) (time.Duration, error) { return load.run(call, n) }, turnLength)
	}
	if err := starlark.AsInt(fixed, &calls); err != nil {
		return 0, fmt.Errorf("calls: %w", err)
	}
	return calls, checkBetween("calls", calls, 1, mostBenchCalls)
}

func (v *benchVariant) takeTurn(call *api.Call, load *workloadValue) (err error) {
	if v.unsupported != "" {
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
	if v.setup != nil {
		_, err := api.Attempt(call, v.setup)
		if errors.Is(err, fault.ErrUnsupported) && api.Catchable(call, err) && len(v.samples) == 0 {
			v.unsupported = source.Message(err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if _, err := load.run(call, v.batch/2); err != nil {
		return err
	}
	took, err := load.run(call, v.batch)
	v.calls += v.batch/2 + v.batch
	v.samples = append(v.samples, float64(took)/float64(v.batch))
	return err
}

// shortenTurns is for a variant that is many times slower than the baseline, as
// a uprobe is. The others keep one batch size, so that noise meets them alike.
func (v *benchVariant) shortenTurns() {
	if len(v.samples) > 0 && v.samples[0]*float64(v.batch) > float64(5*turnLength) {
		v.batch = max(1, int(float64(turnLength)/v.samples[0]))
	}
}

// roundProgress is a line on the terminal, for a run that has turned out long.
type roundProgress struct {
	terminal    io.Writer // nil if there is none
	start, last time.Time
}

func newRoundProgress(call *api.Call) *roundProgress {
	p := &roundProgress{start: time.Now()}
	_, stderr := call.ChildOutput()
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	return p
}

func (p *roundProgress) show(done, rounds int) {
	spent := time.Since(p.start)
	if p.terminal == nil || done == 0 || spent < time.Second || time.Since(p.last) < time.Second/4 {
		return
	}
	p.last = time.Now()
	left := spent / time.Duration(done) * time.Duration(rounds-done)
	fmt.Fprintf(p.terminal, "round %d of %d, about %s left\x1b[K\r", done+1, rounds, left.Round(time.Second))
}

func (p *roundProgress) clear() {
	if !p.last.IsZero() {
		fmt.Fprint(p.terminal, "\x1b[K")
	}
}
