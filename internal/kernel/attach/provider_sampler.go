package attach

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// samplers provides profile, software and hardware: a perf event on each online CPU.
type samplers struct{}

// shortestInterval is where the kernel's timer would silently take over.
const shortestInterval = 10 * time.Microsecond

// tryEvent opens an event that is never enabled.
func tryEvent(event perfevent.Event) error {
	online, err := cpus.Online()
	if err != nil {
		return err
	}
	first := max(slices.IndexFunc(online, event.Covers), 0)
	file, err := event.Open(perfevent.Options{CPU: online[first], Period: 1 << 30})
	if err != nil {
		return err
	}
	return file.Close()
}

func (samplers) check(kind hook.Kind) error {
	name := "cpu-clock"
	if kind == hook.Hardware {
		name = "cycles"
	}
	event, err := perfevent.Lookup(name)
	if err != nil {
		return err
	}
	return tryEvent(event)
}

func (samplers) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	names := perfevent.SoftwareNames()
	switch pattern.Kind {
	case hook.Hardware:
		names = perfevent.HardwareNames()
	case hook.Profile:
		names = []string{"hz", "ms", "s", "us"}
	}
	var hooks []hook.Hook
	for _, name := range names {
		h := hook.Hook{Kind: pattern.Kind, Name: name, Period: pattern.Period}
		if event, err := sampledEvent(h); err == nil && hook.Match(pattern.Name, name) && tryEvent(event) == nil {
			hooks = append(hooks, h)
		}
	}
	return hooks, nil
}

func sampledEvent(h hook.Hook) (perfevent.Event, error) {
	if h.Kind == hook.Profile {
		return perfevent.Lookup("cpu-clock")
	}
	event, err := perfevent.Lookup(h.Name)
	if errors.Is(err, perfevent.ErrUnknown) {
		return event, fmt.Errorf("%s: no such event%s", h, fault.Suggest(h.Name, slices.Concat(perfevent.SoftwareNames(), perfevent.HardwareNames())))
	}
	if err != nil {
		return event, fmt.Errorf("%s: %w", h, err)
	}
	if event.IsSoftware() != (h.Kind == hook.Software) {
		other := h
		if other.Kind = hook.Hardware; event.IsSoftware() {
			other.Kind = hook.Software
		}
		return event, fmt.Errorf("%s: no such %s event; use %s", h, h.Kind, other)
	}
	if err := event.CheckSampling(); err != nil {
		return event, fmt.Errorf("%s: %w", h, err)
	}
	return event, nil
}

// periodOf is in the event's own unit: nanoseconds for a clock.
func periodOf(h hook.Hook) uint64 {
	if h.Kind == hook.Profile {
		return uint64(h.Interval())
	}
	if h.Kind == hook.Watchpoint {
		return 1
	}
	return h.Period
}

func samplingOptions(h hook.Hook, cpu int) perfevent.Options {
	options := perfevent.Options{CPU: cpu, Period: periodOf(h)}
	if h.Kind == hook.Profile && h.Name == "hz" {
		options.Frequency = h.Period // so that the kernel checks its limit
	}
	return options
}

func (samplers) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	event, err := sampledEvent(h)
	if err == nil && event.IsClock() && h.Period != 0 && periodOf(h) < uint64(shortestInterval) {
		err = fmt.Errorf("%s asks for a sample every %d ns; the kernel's shortest interval is %d ns", h, periodOf(h), shortestInterval.Nanoseconds())
	}
	type place struct {
		event  string
		period uint64
	}
	return resolved{Hook: h, place: place{event.Identity(), periodOf(h)}}, err
}

func (samplers) context(h hook.Hook) (hook.Context, error) {
	return hook.SampleContext(hook.Native(), h), nil
}

func (samplers) attach(link *Link, s site, program *ebpf.Program) error {
	if s.Period == 0 {
		return fmt.Errorf("%s needs a number that says how often to fire; write it as %s", s, s.Kind.Usage())
	}
	event, err := sampledEvent(s.Hook)
	if err != nil {
		return err
	}
	if err := link.sampleOnEachCPU(s, event, program); err != nil {
		return err
	}
	// Only a clock's samples pass a raw tracepoint on their way.
	if !event.IsClock() {
		link.blind = true
	} else if err := link.countNestedSamples(program); err != nil {
		link.blind = true
		return onlyExhaustion(err)
	}
	return nil
}
