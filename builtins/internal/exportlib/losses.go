package exportlib

import (
	"context"
	"io"
	"slices"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/streamlib"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/output/metrics"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// The kinds of loss, as indexes of lossMetrics.
const (
	lostUpdates = iota
	lostRecords
	evictedKeys
	missedEvents
	probeErrors
)

var lossMetrics = [...]metrics.Tally{
	lostUpdates:  {Name: metrics.Reserved + "lost_updates_total", Help: "Updates dropped because an aggregation could not add their key."},
	lostRecords:  {Name: metrics.Reserved + "lost_records_total", Help: "Records that a stream dropped."},
	evictedKeys:  {Name: metrics.Reserved + "evicted_keys_total", Help: "Keys that the kernel evicted from an LRU map."},
	missedEvents: {Name: metrics.Reserved + "missed_events_total", Help: "Events that the kernel did not run a probe for."},
	probeErrors:  {Name: metrics.Reserved + "probe_errors_total", Help: "Failed reads, full maps and other faults inside probes."},
}

func isLossMetric(name string) bool {
	return slices.ContainsFunc(lossMetrics[:], func(t metrics.Tally) bool { return t.Name == name })
}

type lossSeries struct {
	kind   int
	labels metrics.Labels
}

// exportedLosses counts what everything in the session has lost, exported or
// not: a missed event or a full scratch map makes an exported number wrong too.
type exportedLosses struct {
	tallies  [len(lossMetrics)]metrics.Tally
	exported []*exportedMetric
	counted  map[io.Closer]map[lossSeries]uint64 // what each resource has added to the tallies
}

func newExportedLosses(exported []*exportedMetric) *exportedLosses {
	return &exportedLosses{lossMetrics, exported, map[io.Closer]map[lossSeries]uint64{}}
}

// read leaves out a count that cannot be read, rather than call it zero.
func (l *exportedLosses) read(resource io.Closer) map[lossSeries]uint64 {
	counts := map[lossSeries]uint64{}
	source := func(text string) metrics.Labels { return metrics.Labels("").With("source", text) }
	switch r := resource.(type) {
	case *agglib.Storage:
		labels := source(r.Losses.What)
		if i := slices.IndexFunc(l.exported, func(m *exportedMetric) bool { return m.source.Storage == r }); i >= 0 {
			labels = labels.With("metric", l.exported[i].family.Name)
		}
		if lost, err := r.Cells.Lost(); err == nil {
			counts[lossSeries{lostUpdates, labels}] = lost
		}
	case *streamlib.Queue:
		if lost, err := r.Lost(); err == nil && (lost > 0 || r.Stream.CountsAll()) {
			counts[lossSeries{lostRecords, source(r.Losses.What)}] = lost
		}
	case *bpfmap.Map:
		if evicted, complete, err := r.Evicted(context.Background()); err == nil && r.Evicts() && (complete || evicted > 0) {
			counts[lossSeries{evictedKeys, source(r.Introduction())}] = evicted
		}
	case *tracer.Link:
		if missed, complete := r.Link.Missed(); missed > 0 || complete {
			counts[lossSeries{missedEvents, source(r.Place()).With("hook", r.Summary())}] = missed
		}
	case *tracer.CompiledRuntime:
		r.Refresh()
		for i, count := range r.Counts[:min(len(r.Counts), len(r.Faults))] {
			counts[lossSeries{probeErrors, source(r.Faults[i].At.String()).With("reason", r.Faults[i].Reason)}] += count
		}
	}
	return counts
}

func (l *exportedLosses) update(resource io.Closer) {
	for series, count := range l.read(resource) {
		if l.counted[resource] == nil {
			l.counted[resource] = map[lossSeries]uint64{}
		}
		if before := l.counted[resource][series]; count >= before {
			l.tallies[series.kind].Add(series.labels, count-before)
			l.counted[resource][series] = count
		}
	}
}

func (l *exportedLosses) retire(resource io.Closer) {
	l.update(resource)
	delete(l.counted, resource)
}

func (l *exportedLosses) write(page *metrics.Page) {
	for i := range l.tallies {
		l.tallies[i].Write(page)
	}
}
