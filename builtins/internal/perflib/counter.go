package perflib

import (
	"fmt"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var counterClass = api.NewClass[*Counter](api.Doc{
	Signature: "perf.counter",
	Text:      "An open counter. In assembly it is a perf event array indexed by CPU.",
	Example:   perfExample + "print(faults.read())",
})

func declareCounter() {
	counterClass.Method(api.Doc{
		Signature: "read()",
		Text:      "The reading since the counter was opened: in the script over all its CPUs, in a probe for this CPU.",
		Example:   perfExample + "print(faults.read().value)",
	}, func(c *Counter, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return c.read()
	})
	counterClass.Method(api.Doc{
		Signature: "total(counts)",
		Text:      "The reading for counts that probes gathered: a `(value, enabled, running)` for each CPU. Each is scaled before they are added.",
		Example:   perfExample + "assert.eq(faults.total([(1000, 100, 50), (0, 100, 100)]).scaled, 2000)",
	}, (*Counter).total)
	counterClass.Method(api.Doc{Signature: "close()", Text: "Stops counting, and stops the rest of its group.", Example: perfExample + "faults.close()"},
		func(c *Counter, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return nil, call.Release(c.group.ownedGroup)
		})
	counterClass.Attr(api.Doc{Signature: "event", Text: "The name of the event.", Example: perfExample + "print(faults.event)"},
		func(c *Counter) (starlark.Value, error) { return c.name(), nil })
	counterClass.Attr(api.Doc{
		Signature: "cpus",
		Text:      "The CPUs on which it has counted. It is empty for a counter that follows a process to any CPU.",
		Example:   perfExample + "print(faults.cpus)",
	}, func(c *Counter) (starlark.Value, error) {
		var ids []starlark.Value
		for _, id := range c.Counter.CPUs() {
			ids = append(ids, starlark.MakeInt(id))
		}
		return starlark.NewList(ids), nil
	})
	counterClass.Attr(api.Doc{
		Signature: "hardware",
		Text:      "Whether the event needs a hardware counter, for which it may have to take turns.",
		Example:   perfExample + "assert.eq(faults.hardware, False)",
	}, func(c *Counter) (starlark.Value, error) { return starlark.Bool(c.Counter.Event().IsHardware()), nil })
}

// Counter is a perf.counter.
type Counter struct {
	api.Object
	Counter *perfevent.Counter
	group   *heldGroup
}

// heldGroup keeps a group open for as long as the script holds any of its counters.
type heldGroup struct{ *ownedGroup }

// ownedGroup is the part of a group that the session owns.
type ownedGroup struct {
	events  *perfevent.Group
	hotplug *tracer.LossWatch
}

func (g *ownedGroup) Close() error {
	g.hotplug.End()
	return g.events.Close()
}

func openGroup(call *api.Call, names []string, scope perfevent.Scope) (members []*Counter, err error) {
	events := make([]perfevent.Event, len(names))
	for i, name := range names {
		if events[i], err = perfevent.Lookup(name); err != nil {
			return nil, err
		}
	}
	tracer.StartWatcherUnseen(call.State)
	opened, err := perfevent.OpenGroup(events, scope)
	if err != nil {
		return nil, err
	}
	owned := &ownedGroup{events: opened}
	group := &heldGroup{owned}
	script.OwnWhileHeld(call.State, owned, group)
	call.IfFails(func() error { return call.Release(owned) })
	if opened.MayMissThreads {
		call.Warnf("%s: process %d kept starting threads while its counter opened, so some may not be counted; cgroup= counts all", call.Caller(), scope.PID)
	}
	if opened.MissesLaterCPUs {
		owned.hotplug = tracer.WatchHotplug(call, scope.CPUs, "this counter counts nothing")
	}
	for _, counter := range opened.Counters {
		c := &Counter{Counter: counter, group: group}
		c.Object = counterClass.Of(c)
		members = append(members, c)
	}
	return members, nil
}

func (c *Counter) name() starlark.String { return starlark.String(c.Counter.Event().Name) }

func (c *Counter) read() (starlark.Value, error) {
	c.group.hotplug.Look()
	total, err := c.Counter.Read()
	return newReading(total, c.Counter.Event().Unit), err
}

func (c *Counter) total(call *api.Call) (starlark.Value, error) {
	var counts starlark.Iterable
	if err := call.Unpack(&counts); err != nil {
		return nil, err
	}
	var readings []perfevent.Reading
	for count := range starlark.Elements(counts) {
		var r perfevent.Reading
		triple, _ := count.(starlark.Tuple)
		if starlark.UnpackPositionalArgs("", triple, nil, 3, &r.Value, &r.Enabled, &r.Running) != nil {
			return nil, fmt.Errorf("counts has %s, want (value, enabled, running), none of them negative", count)
		}
		readings = append(readings, r)
	}
	return newReading(perfevent.Sum(readings), c.Counter.Event().Unit), nil
}

// Kernel returns the *perfevent.Counter, for the compiler.
func (c *Counter) Kernel() any { return c.Counter }

// Handle makes the counter an operand of assembly.
func (c *Counter) Handle() (*ebpf.Map, error) { return c.Counter.Handle() }

func (c *Counter) String() string { return "<perf counter of " + c.Counter.Event().Name + ">" }
