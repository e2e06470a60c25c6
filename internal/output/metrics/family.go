package metrics

import (
	"maps"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

// Series is what one key of an aggregation holds.
type Series struct {
	Labels  Labels
	Summary *aggregate.Summary
}

// Family is one aggregation as metrics. It remembers what was taken out of the
// aggregation, so that its series never go back.
type Family struct {
	Name, Help string
	Layout     aggregate.Layout
	// Scale, unless it is zero, multiplies amounts and samples.
	Scale float64
	// Limit is the most keys that get a series of their own.
	Limit int

	kept map[Labels]*aggregate.Summary
	keys int
}

// Names lists every name that the family writes.
func (f *Family) Names() []string {
	switch n := f.Name; f.Layout.Kind {
	case aggregate.Stats:
		return []string{n, n + "_sum", n + "_count", n + "_min", n + "_max"}
	case aggregate.Hist:
		return []string{n, n + "_sum", n + "_count", n + "_bucket"}
	default:
		return []string{n}
	}
}

// place returns the series that labels count in, which never changes.
func (f *Family) place(labels Labels) Labels {
	if f.kept[labels] == nil && labels != "" {
		if f.keys >= f.Limit {
			labels = otherKeys
		} else {
			f.keys++
		}
	}
	if f.kept == nil {
		f.kept = map[Labels]*aggregate.Summary{}
	}
	if f.kept[labels] == nil {
		f.kept[labels] = &aggregate.Summary{Layout: f.Layout}
	}
	return labels
}

// Keep takes over series that the aggregation no longer holds.
func (f *Family) Keep(removed []Series) {
	for _, series := range removed {
		labels := f.place(series.Labels)
		f.kept[labels].Merge(series.Summary)
	}
}

// totals adds what was kept to live, in order of labels.
func (f *Family) totals(live []Series) []Series {
	sums := map[Labels]*aggregate.Summary{}
	add := func(labels Labels, summary *aggregate.Summary) {
		if sums[labels] == nil {
			sums[labels] = &aggregate.Summary{Layout: f.Layout}
		}
		sums[labels].Merge(summary)
	}
	for _, series := range live {
		add(f.place(series.Labels), series.Summary)
	}
	var all []Series
	for _, labels := range slices.Sorted(maps.Keys(f.kept)) {
		add(labels, f.kept[labels])
		all = append(all, Series{labels, sums[labels]})
	}
	return all
}

// Write adds the family to a page, given what the aggregation holds now.
func (f *Family) Write(p *Page, live []Series) {
	all := f.totals(live)
	switch f.Layout.Kind {
	case aggregate.Counter:
		f.writeCounter(p, all)
	case aggregate.Stats:
		f.writeStats(p, all)
	case aggregate.Hist:
		f.writeHist(p, all)
	}
}

// Tally is a counter that user space adds to.
type Tally struct {
	Name, Help string
	counts     map[Labels]uint64
}

// Add makes the series exist, even if n is zero.
func (t *Tally) Add(labels Labels, n uint64) {
	if t.counts == nil {
		t.counts = map[Labels]uint64{}
	}
	t.counts[labels] += n
}

// Write adds the tally to a page, unless it has no series.
func (t *Tally) Write(p *Page) {
	var list []*dto.Metric
	for _, labels := range slices.Sorted(maps.Keys(t.counts)) {
		list = append(list, scalar(dto.MetricType_COUNTER, labels, float64(t.counts[labels])))
	}
	if len(list) > 0 {
		p.add(t.Name, t.Help, dto.MetricType_COUNTER, list)
	}
}
