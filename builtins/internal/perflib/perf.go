// Package perflib declares the perf module.
package perflib

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const perfExample = `faults = perf.open("page-faults")
run(["true"])
`

var (
	perfModule = api.NewModule(api.Doc{
		Signature: "perf",
		Text:      "The kernel's event counters.",
		Example:   perfExample + "print(faults.read())",
	})
	perfCounterClass = api.NewClass[*Counter](api.Doc{
		Signature: "perf.counter",
		Text:      "An open counter. In assembly it is a perf event array indexed by CPU.",
		Example:   perfExample + "print(faults.read())",
	})
	perfReadingClass = api.NewClass[*perfReadingValue](api.Doc{
		Signature: "perf.reading",
		Text:      "A count, with what is needed to correct it when events take turns on the hardware.",
		Example:   perfExample + "print(faults.read())",
	})
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(perfModule)
	globals.AddClasses(perfCounterClass.Kind, perfReadingClass.Kind)
	perfModule.Func(api.Doc{
		Signature: "open(event, cpus=None, pid=None, cgroup=None)",
		Text: "Starts counting an event, by perf's name for it, on every online CPU or on `cpus`. `pid` restricts it to the threads of " +
			"a process, and `cgroup` to a cgroup and its descendants. Probes cannot read a counter that has a `pid`.\n\n" +
			"Names are software (`cpu-clock`), hardware (`cycles`), cache (`LLC-load-misses`), raw (`r1a8`), tracepoints (`sched:sched_switch`) " +
			"or `pmu/event/` (`msr/tsc/`, `cpu/event=0xa8,umask=1/`), with any of the modifiers `ukhIGHpDe`, as in `cycles:u`.",
		Example: perfExample + "print(faults.read().value)",
	}, openPerfCounter)
	perfCounterClass.Method(api.Doc{
		Signature: "read()",
		Text:      "The reading since the counter was opened: in the script over all its CPUs, in a probe for this CPU.",
		Example:   perfExample + "print(faults.read().value)",
	}, func(c *Counter, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		c.hotplug.Look()
		reading, err := c.Counter.Read()
		return newPerfReading(reading), err
	})
	perfCounterClass.Method(api.Doc{Signature: "close()", Text: "Stops counting.", Example: perfExample + "faults.close()"},
		func(c *Counter, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return nil, call.Release(c.openCounter)
		})
	perfCounterClass.Attr(api.Doc{Signature: "event", Text: "The name of the event.", Example: perfExample + "print(faults.event)"},
		func(c *Counter) (starlark.Value, error) { return starlark.String(c.Counter.Event().Name), nil })

	attr := func(name, text string, get func(perfevent.Reading) (uint64, bool)) {
		perfReadingClass.Attr(api.Doc{Signature: name, Text: text, Example: perfExample + "print(faults.read()." + name + ")"},
			func(r *perfReadingValue) (starlark.Value, error) {
				if n, known := get(r.reading); known {
					return starlark.MakeUint64(n), nil
				}
				return starlark.None, nil
			})
	}
	attr("value", "What was counted.", func(r perfevent.Reading) (uint64, bool) { return r.Value, true })
	attr("enabled", "The nanoseconds for which the count was wanted.", func(r perfevent.Reading) (uint64, bool) { return r.Enabled, true })
	attr("running", "The nanoseconds for which it was counted.", func(r perfevent.Reading) (uint64, bool) { return r.Running, true })
	attr("scaled", "The estimate `value * enabled / running`, or None if the event never had its turn.", perfevent.Reading.Scaled)
}

func openPerfCounter(call *api.Call) (starlark.Value, error) {
	var name string
	var cpus unpack.CPUs
	var pid starlark.Value
	var group cgrouplib.Arg
	if err := call.Unpack(&name, &cpus, &pid, &group); err != nil {
		return nil, err
	}
	scope := perfevent.Scope{CPUs: cpus, Cgroup: group.Cgroup}
	if pid != nil && (starlark.AsInt(pid, &scope.PID) != nil || scope.PID <= 0 || scope.PID > math.MaxInt32) {
		return nil, fmt.Errorf("pid is %s, want the id of a process", pid)
	}
	event, err := perfevent.Lookup(name)
	if err != nil {
		return nil, err
	}
	tracer.StartWatcherUnseen(call.State)
	c := &Counter{openCounter: new(openCounter)}
	c.Object = perfCounterClass.Of(c)
	if c.Counter, err = event.Count(scope); err != nil {
		return nil, err
	}
	script.OwnWhileHeld(call.State, c.openCounter, c)
	if c.Counter.MayMissThreads() {
		call.Warnf("%s: process %d kept starting threads while its counter opened, so some may not be counted; cgroup= counts all", call.Caller(), scope.PID)
	}
	if scope.PID == 0 && (cpus != nil || event.CPUs == "") { // the others follow their task or their PMU
		c.hotplug = tracer.WatchHotplug(call, cpus, "this counter counts nothing")
	}
	return c, nil
}

type Counter struct {
	api.Object
	*openCounter
}

// openCounter is the part of a counter that the session owns.
type openCounter struct {
	Counter *perfevent.Counter
	hotplug *tracer.LossWatch
}

func (c *openCounter) Close() error {
	c.hotplug.End()
	return c.Counter.Close()
}

// Kernel returns the *perfevent.Counter, for the compiler.
func (c *Counter) Kernel() any { return c.Counter }

// Handle makes the counter an operand of assembly.
func (c *Counter) Handle() (*ebpf.Map, error) { return c.Counter.Handle() }

func (c *Counter) String() string { return "<perf counter of " + c.Counter.Event().Name + ">" }

type perfReadingValue struct {
	api.Object
	reading perfevent.Reading
}

func newPerfReading(reading perfevent.Reading) *perfReadingValue {
	r := &perfReadingValue{reading: reading}
	r.Object = perfReadingClass.Of(r)
	return r
}

func (r *perfReadingValue) String() string {
	scaled, _ := r.Attr("scaled")
	return fmt.Sprintf("reading(value=%d, enabled=%d, running=%d, scaled=%s)", r.reading.Value, r.reading.Enabled, r.reading.Running, scaled)
}
