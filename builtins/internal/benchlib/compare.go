package benchlib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bench"
	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const (
	baselineName  = "baseline"
	defaultRounds = 30
	mostRounds    = 1000000
)

const exampleComparison = `workload = bench.syscall("getuid")
calls = maps.counter()
result = bench.compare(workload, {
    "count": lambda: attach("rawtracepoint:sys_enter", lambda ctx: calls.add(1), pid = workload.pid),
}, rounds = 6)
`

func declareCompare() {
	benchModule.Func(api.Doc{
		Signature: "compare(workload, variants, rounds=30, calls=None, events=None)",
		Text: "Measures what each variant adds to one operation of the workload. `variants` is `{name: setup}`. In each round the variants and " +
			"an unprobed baseline take a turn, in shuffled order: `setup()` is called, the workload warms up for half of `calls` and is timed for `calls`, " +
			"and all that `setup` made is released. `calls` is by default what takes 10 ms unprobed, and fewer for a far slower variant. " +
			"`events` names perf events, as for `perf.open`, to count in the workload beside its time. " +
			"A variant that this kernel lacks becomes a row that says so. Warnings come at the end, once each.",
		Example: exampleComparison + "print(result)",
	}, compareVariants)
}

// variantsArg is a dict of set-up functions, after the baseline.
type variantsArg []*bench.Variant

func (a *variantsArg) Unpack(value starlark.Value) error {
	setups, ok := value.(*starlark.Dict)
	if !ok {
		return fmt.Errorf("got %s, want a dict of {name: setup}", value.Type())
	}
	*a = variantsArg{{Name: baselineName}}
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
		*a = append(*a, &bench.Variant{Name: name, Setup: setup})
	}
	return nil
}

func compareVariants(call *api.Call) (starlark.Value, error) {
	var load *workloadValue
	var variants variantsArg
	var fixedCalls starlark.Value
	var events eventsArg
	rounds := defaultRounds
	if err := call.Unpack(&load, &variants, &rounds, &fixedCalls, &events); err != nil {
		return nil, err
	}
	if err := checkBetween("rounds", rounds, stats.FewestSamples, mostRounds); err != nil {
		return nil, fmt.Errorf("%w; fewer give no 95%% interval", err)
	}
	calls, err := callsPerTurn(fixedCalls)
	if err != nil {
		return nil, err
	}
	experiment, err := bench.Compare(call, load.Workload, variants, events.Events, rounds, calls)
	if err != nil {
		return nil, err
	}
	return newComparison(experiment, variants[0]), nil
}

// callsPerTurn reads the calls argument. It gives 0 if there is none.
func callsPerTurn(fixed starlark.Value) (calls int, err error) {
	if fixed == nil {
		return 0, nil
	}
	if err := starlark.AsInt(fixed, &calls); err != nil {
		return 0, fmt.Errorf("calls: %w", err)
	}
	return calls, checkBetween("calls", calls, 1, mostBenchCalls)
}
