// Package perflib declares the perf module.
package perflib

import (
	"fmt"
	"math"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const perfExample = `faults = perf.open("page-faults")
run(["true"])
`

var perfModule = api.NewModule(api.Doc{
	Signature: "perf",
	Text:      "The kernel's event counters.",
	Example:   perfExample + "print(faults.read())",
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(perfModule)
	globals.AddClasses(counterClass.Kind, countersClass.Kind, readingClass.Kind)
	declareCounter()
	declareCounters()
	declareReading()
	perfModule.Func(api.Doc{
		Signature: "open(event, cpus=None, pid=None, cgroup=None)",
		Text: "Starts counting an event, by perf's name for it, on every CPU or on `cpus`. `pid` restricts it to the threads of " +
			"a process, and `cgroup` to a cgroup and its descendants. Probes cannot read a counter that has a `pid`.\n\n" +
			"Names are software (`cpu-clock`), hardware (`cycles`), cache (`LLC-load-misses`), raw (`r1a8`), tracepoints (`sched:sched_switch`) " +
			"or `pmu/event/` (`power/energy-pkg/`, `cpu/event=0xa8,umask=1/`), with any of the modifiers `ukhIGHDe`, as in `cycles:u`.\n\n" +
			"One name gives a `perf.counter`. A list, names with commas between them, or a group such as `{cycles,instructions}` gives " +
			"`perf.counters`. The events of a group are on the hardware at the same times.",
		Example: perfExample + "print(faults.read().value)",
	}, open)
	perfModule.Func(api.Doc{
		Signature: "groups(events)",
		Text:      "The names in each group of a list of events, as `perf.open` reads it. An event outside braces is a group of one.",
		Example:   `assert.eq(perf.groups("{cycles,instructions}:u,cs"), [["cycles:u", "instructions:u"], ["cs"]])`,
	}, listGroups)
	perfModule.Func(api.Doc{
		Signature: "derive(counts, elapsed=None)",
		Text: "The figures that follow from `{event: reading or number}`, by name: `ipc` (instructions per cycle), `branch_miss_ratio`, " +
			"`cache_miss_ratio` and the like of `llc_load_miss_ratio`. With the nanoseconds that `elapsed`, a clock gives `cpus_used`.\n\n" +
			"Only events with the same modifiers are divided, and those end the name, as in `ipc:u`. " +
			"A figure is None if a count is None or its divisor is 0.",
		Example: `assert.eq(perf.derive({"cycles": 200, "instructions": 300, "cpu-clock": 50}, 100), {"cpus_used": 0.5, "ipc": 1.5})`,
	}, deriveFromCounts)
}

// eventsArg is a list as perf's -e takes it, or the pieces of one. They are
// joined again, as flags() cuts at every comma.
type eventsArg struct {
	groups [][]string
	// single is set for a string that names one event.
	single bool
}

func (a *eventsArg) Unpack(value starlark.Value) (err error) {
	text, isString := starlark.AsString(value)
	if !isString {
		list, ok := value.(starlark.Iterable)
		if !ok {
			return fmt.Errorf("got %s, want the name of an event or a list of them", value.Type())
		}
		var pieces []string
		for item := range starlark.Elements(list) {
			piece, ok := starlark.AsString(item)
			if !ok {
				return fmt.Errorf("got %s in the list, want the name of an event", item.Type())
			}
			pieces = append(pieces, piece)
		}
		if len(pieces) == 0 {
			return nil
		}
		text = strings.Join(pieces, ",")
	}
	a.groups, err = perfevent.SplitGroups(text)
	a.single = isString && len(a.groups) == 1 && a.groups[0][0] == strings.TrimSpace(text)
	return err
}

// EventGroups reads an argument that names events, and gives the names in each group.
func EventGroups(value starlark.Value) ([][]string, error) {
	var events eventsArg
	err := events.Unpack(value)
	return events.groups, err
}

func open(call *api.Call) (starlark.Value, error) {
	var events eventsArg
	var cpus unpack.CPUs
	var pid starlark.Value
	var cgroup cgrouplib.Arg
	if err := call.Unpack(&events, &cpus, &pid, &cgroup); err != nil {
		return nil, err
	}
	scope := perfevent.Scope{CPUs: cpus, Cgroup: cgroup.Cgroup}
	if pid != nil && (starlark.AsInt(pid, &scope.PID) != nil || scope.PID <= 0 || scope.PID > math.MaxInt32) {
		return nil, fmt.Errorf("pid is %s, want the id of a process", pid)
	}
	all := &counters{countsIdleTime: scope.PID == 0 && scope.Cgroup == nil}
	all.Object = countersClass.Of(all)
	for _, names := range events.groups {
		members, err := openGroup(call, names, scope)
		if err != nil {
			return nil, err
		}
		all.members = append(all.members, members...)
	}
	if events.single {
		return all.members[0], nil
	}
	all.opened = time.Now()
	return all, nil
}

func listGroups(call *api.Call) (starlark.Value, error) {
	var events eventsArg
	if err := call.Unpack(&events); err != nil {
		return nil, err
	}
	var groups []starlark.Value
	for _, names := range events.groups {
		var group []starlark.Value
		for _, name := range names {
			group = append(group, starlark.String(name))
		}
		groups = append(groups, starlark.NewList(group))
	}
	return starlark.NewList(groups), nil
}

func deriveFromCounts(call *api.Call) (starlark.Value, error) {
	var counts *starlark.Dict
	var elapsed starlark.Value
	if err := call.Unpack(&counts, &elapsed); err != nil {
		return nil, err
	}
	if elapsed == nil || elapsed == starlark.None {
		return derive(counts, 0)
	}
	nanoseconds, isNumber := starlark.AsFloat(elapsed)
	if !isNumber || !(nanoseconds > 0) {
		return nil, fmt.Errorf("elapsed is %s, want a positive number of nanoseconds", elapsed)
	}
	return derive(counts, nanoseconds)
}

func derive(amounts *starlark.Dict, elapsed float64) (starlark.Value, error) {
	var counts []perfevent.Count
	for key, value := range amounts.Entries() {
		if reading, ok := value.(starlark.HasAttrs); ok {
			if scaled, err := reading.Attr("scaled"); err == nil && scaled != nil {
				value = scaled
			}
		}
		event, isName := starlark.AsString(key)
		amount, known := starlark.AsFloat(value)
		if !isName || !known && value != starlark.None {
			return nil, fmt.Errorf("counts has a %s for %s, want a reading or a number for the name of an event", value.Type(), key)
		}
		counts = append(counts, perfevent.Count{Event: event, Amount: amount, Known: known})
	}
	figures := new(starlark.Dict)
	for _, figure := range perfevent.Derive(counts, elapsed) {
		var value starlark.Value = starlark.None
		if figure.Known {
			value = starlark.Float(figure.Value)
		}
		if err := figures.SetKey(starlark.String(figure.Name), value); err != nil {
			return nil, err
		}
	}
	return figures, nil
}
