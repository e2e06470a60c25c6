package perfevent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
)

// Scope is what a counter covers. The zero Scope is everything on every CPU.
type Scope struct {
	CPUs   []int
	PID    int // a process, with the threads that it has and will have
	Cgroup *cgroup.Cgroup
}

// check refuses a group that cannot be counted in the scope as its names say.
func (s Scope) check(events []Event) error {
	if s.PID != 0 && s.Cgroup != nil {
		return errors.New("a counter takes pid= or cgroup=, not both")
	}
	takesTurns, anchor := slices.ContainsFunc(events, Event.IsHardware), anchorOf(events)
	for i, e := range events {
		switch {
		case s.PID != 0 && s.CPUs != nil && e.IsHardware():
			return errors.New("a hardware counter takes pid= or cpus=, not both: time spent on other CPUs could not be told from multiplexing")
		case e.isShared() && (s.PID != 0 || s.Cgroup != nil):
			return fault.Unsupportedf("%s counts for several CPUs at once, so it cannot tell processes or cgroups apart", e.Name)
		case slices.ContainsFunc(s.CPUs, func(cpu int) bool { return !e.Covers(cpu) }):
			return fault.Unsupportedf("%s cannot be counted on each of the CPUs %s: its PMU lacks some; leave out cpus=", e.Name, cpus.Format(s.CPUs))
		case i > 0 && e.Bits&leaderBits != 0:
			return fmt.Errorf("%s: only the first event of a group takes the modifiers D and e", e.Name)
		case (e.isConfined() || anchor.isShared()) && !slices.EqualFunc(e.Encodings, anchor.Encodings, func(a, b Encoding) bool { return a.PMU == b.PMU }):
			return fmt.Errorf("%s and %s cannot be in one group, as different PMUs count them", anchor.Name, e.Name)
		}
		if err := e.checkModifiers(false, takesTurns); err != nil {
			return err
		}
	}
	return nil
}

// isConfined reports whether the event's PMUs count only on some CPUs each.
func (e Event) isConfined() bool {
	return e.isShared() || e.Encodings[0].PMU != "" && e.pmus.isCore(e.Encodings[0].PMU) && len(e.pmus.cores()) > 1
}

// missesCores reports whether a hybrid processor has cores that do not count the event.
func (e Event) missesCores() bool {
	return e.isConfined() && !e.isShared() && len(e.Encodings) < len(e.pmus.cores())
}

// anchorOf is the event whose PMUs decide where a group opens.
func anchorOf(events []Event) Event {
	return events[max(slices.IndexFunc(events, Event.isConfined), 0)]
}

// A place is where a group opens once: a CPU, and an index in its anchor's Encodings.
type place struct{ cpu, encoding int }

// placesOn pairs each of these CPUs with each of the event's PMUs that counts on it.
func (e Event) placesOn(ids []int) (places []place) {
	for _, cpu := range ids {
		for i, encoding := range e.Encodings {
			if e.pmus.covers(encoding.PMU, cpu) {
				places = append(places, place{cpu, i})
			}
		}
	}
	return places
}
