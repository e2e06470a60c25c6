package metrics

import (
	"math/big"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

func (f *Family) writeCounter(p *Page, all []Series) {
	kind := dto.MetricType_GAUGE // probes may subtract, and only the name tells that they do not
	if strings.HasSuffix(f.Name, "_total") {
		kind = dto.MetricType_COUNTER
	}
	var list []*dto.Metric
	for _, series := range all {
		list = append(list, scalar(kind, series.Labels, f.scaled(series.Summary.Sum)))
	}
	p.add(f.Name, f.Help, kind, list)
}

func (f *Family) writeStats(p *Page, all []Series) {
	var summaries, minima, maxima []*dto.Metric
	for _, series := range all {
		s := series.Summary
		summary := &dto.Summary{SampleCount: &s.Count, SampleSum: new(f.scaled(s.Sum))}
		summaries = append(summaries, &dto.Metric{Label: series.Labels.pairs(), Summary: summary})
		if least, ok := s.Min(); ok {
			minima = append(minima, scalar(dto.MetricType_GAUGE, series.Labels, f.scaled(least)))
		}
		if greatest, ok := s.Max(); ok {
			maxima = append(maxima, scalar(dto.MetricType_GAUGE, series.Labels, f.scaled(greatest)))
		}
	}
	p.add(f.Name, f.Help, dto.MetricType_SUMMARY, summaries)
	p.add(f.Name+"_min", "The least sample of "+f.Name+" so far.", dto.MetricType_GAUGE, minima)
	p.add(f.Name+"_max", "The greatest sample of "+f.Name+" so far.", dto.MetricType_GAUGE, maxima)
}

func (f *Family) writeHist(p *Page, all []Series) {
	bounds := f.bounds()
	var list []*dto.Metric
	for _, series := range all {
		s := series.Summary
		histogram := &dto.Histogram{SampleCount: &s.Count, SampleSum: new(f.scaled(s.Sum)), Bucket: cumulative(s, bounds)}
		list = append(list, &dto.Metric{Label: series.Labels.pairs(), Histogram: histogram})
	}
	p.add(f.Name, f.Help, dto.MetricType_HISTOGRAM, list)
}

// scaled is n in the metric's unit. The scale counts as the decimal that was
// written, so that 15 times 1e-9 is 1.5e-08 with no stray digits.
func (f *Family) scaled(n aggregate.Int) float64 {
	exact := new(big.Rat).SetInt(n.Big())
	if f.Scale != 0 {
		scale, _ := new(big.Rat).SetString(strconv.FormatFloat(f.Scale, 'g', -1, 64))
		exact.Mul(exact, scale)
	}
	nearest, _ := exact.Float64()
	return nearest
}

// A bound is the largest integer in a bucket, and the le label that stands for it.
type bound struct {
	largest aggregate.Int
	le      float64
}

// bounds depends on the layout alone, so that every scrape of every machine
// has the same buckets. Samples are integers, so a bucket that excludes High
// holds those up to High-1.
func (f *Family) bounds() []bound {
	var list []bound
	for _, high := range f.Layout.Edges() {
		if high.Negative() && !f.Layout.Linear() {
			continue // all negative samples share le="-1"
		}
		largest := high.Add(aggregate.Signed(-1))
		le := f.scaled(largest)
		if last := len(list) - 1; last >= 0 && list[last].le == le {
			list = list[:last] // two bounds that round to one float would collide
		}
		list = append(list, bound{largest, le})
	}
	return list
}

// cumulative counts the samples up to each bound. expfmt adds the bucket of +Inf.
func cumulative(s *aggregate.Summary, bounds []bound) []*dto.Bucket {
	buckets := make([]*dto.Bucket, len(bounds))
	rest, count := s.Buckets(), uint64(0)
	for i, b := range bounds {
		for len(rest) > 0 && !rest[0].NoHigh && rest[0].High.Add(aggregate.Signed(-1)).Cmp(b.largest) <= 0 {
			count, rest = count+rest[0].Count, rest[1:]
		}
		buckets[i] = &dto.Bucket{UpperBound: &bounds[i].le, CumulativeCount: new(count)}
	}
	return buckets
}
