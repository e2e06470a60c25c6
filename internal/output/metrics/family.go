package metrics

import (
	"maps"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

const (
	// EmptyKey marks a key whose labels are all empty, which Prometheus would
	// take for no labels.
	EmptyKey Labels = Reserved + `key="empty"`
	// otherKeys is the series of the keys that came after the limit.
	otherKeys Labels = Reserved + `key="other"`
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
		kind := "gauge" // probes may subtract, and only the name tells that they do not
		if strings.HasSuffix(f.Name, "_total") {
			kind = "counter"
		}
		p.header(f.Name, kind, f.Help)
		for _, series := range all {
			p.sample(f.Name, series.Labels, f.number(series.Summary.Sum))
		}
	case aggregate.Stats:
		p.header(f.Name, "summary", f.Help)
		for _, series := range all {
			f.writeSumAndCount(p, series)
		}
		f.writeExtreme(p, all, "_min", "The least sample of ", (*aggregate.Summary).Min)
		f.writeExtreme(p, all, "_max", "The greatest sample of ", (*aggregate.Summary).Max)
	case aggregate.Hist:
		p.header(f.Name, "histogram", f.Help)
		bounds := f.bounds()
		for _, series := range all {
			p.buckets(f.Name+"_bucket", series.Labels, bounds, series.Summary)
			f.writeSumAndCount(p, series)
		}
	}
}

func (f *Family) writeSumAndCount(p *Page, series Series) {
	p.sample(f.Name+"_sum", series.Labels, f.number(series.Summary.Sum))
	p.sample(f.Name+"_count", series.Labels, series.Summary.Count)
}

func (f *Family) writeExtreme(p *Page, all []Series, suffix, help string, get func(*aggregate.Summary) (aggregate.Int, bool)) {
	p.header(f.Name+suffix, "gauge", help+f.Name+" so far.")
	for _, series := range all {
		if value, ok := get(series.Summary); ok {
			p.sample(f.Name+suffix, series.Labels, f.number(value))
		}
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
	if len(t.counts) > 0 {
		p.header(t.Name, "counter", t.Help)
	}
	for _, labels := range slices.Sorted(maps.Keys(t.counts)) {
		p.sample(t.Name, labels, t.counts[labels])
	}
}
