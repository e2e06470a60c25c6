package bench

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
)

// Events are what to count beside the time, in groups that are scheduled together.
type Events [][]perfevent.Event

// Names lists the events in order.
func (e Events) Names() (names []string) {
	for _, group := range e {
		for _, event := range group {
			names = append(names, event.Name)
		}
	}
	return names
}

// count gives how often each event happened in the workload during run. The
// counters are opened for each run, so that multiplexing is scaled by its own times.
func (e Events) count(load *Workload, run func() error) (_ map[string]float64, err error) {
	if len(e) == 0 {
		return nil, run()
	}
	scopes, err := load.Work.Scopes()
	if err != nil {
		return nil, err
	}
	var counters []*perfevent.Counter
	for _, scope := range scopes {
		for _, events := range e {
			group, openErr := perfevent.OpenGroup(events, scope)
			if openErr != nil {
				return nil, openErr
			}
			defer func() { err = errors.Join(err, group.Close()) }()
			counters = append(counters, group.Counters...)
		}
	}
	if err := run(); err != nil {
		return nil, err
	}
	counts := map[string]float64{}
	for _, counter := range counters {
		event := counter.Event()
		total, err := counter.Read()
		if err != nil {
			return nil, err
		}
		if !total.Known {
			return nil, fmt.Errorf("%s got no hardware counter in a whole turn; name fewer events, or raise calls=", event.Name)
		}
		counts[event.Name] += float64(total.Estimate) * cmp.Or(event.Unit.Scale, 1)
	}
	return counts, nil
}
