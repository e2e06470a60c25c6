package aggregate

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// Hist keeps statistics, and a count of the samples in each bucket.
var Hist Kind = hist{}

const (
	// BucketsOffset is where a histogram's buckets follow a cell of statistics.
	// The count in that stays zero: it is the sum of the buckets.
	BucketsOffset = statsSize
	// MaxPrecision gives 32 buckets to each power of two.
	MaxPrecision = 5
)

type hist struct{ stats }

func (hist) String() string { return "hist" }

func (hist) Doc() Doc {
	return Doc{
		Parameters: []Parameter{{Name: "precision"}, {Name: "linear", Parts: []string{"low", "high", "step"}}},
		Text: "Statistics with buckets and percentiles. In a probe: `h[key].add(v)`, or `h.add(v)`. Each power of two has " +
			"2^`precision` buckets (0 to 5). `linear=(low, high, step)` gives even buckets instead, and one beyond each end.",
		SummaryType: "histogram",
		SummaryText: "The exact statistics of some samples, and their buckets, as they were when read. It prints as bars.",
	}
}

func (hist) Layout(arguments Arguments) (Layout, error) {
	precision, linear := int(arguments["precision"][0]), arguments["linear"]
	switch {
	case linear == nil:
		return LogHist(precision)
	case precision != 0:
		return Layout{}, errors.New("a histogram takes precision= or linear=, not both")
	}
	return LinearHist(linear[0], linear[1], linear[2])
}

// LogHist is the layout of a logarithmic histogram.
func LogHist(precision int) (Layout, error) {
	if precision < 0 || precision > MaxPrecision {
		return Layout{}, fmt.Errorf("precision is %d, and must be from 0 to %d", precision, MaxPrecision)
	}
	return Layout{Kind: Hist, Precision: precision}, nil
}

// LinearHist is the layout of a linear histogram.
func LinearHist(low, high, step int64) (Layout, error) {
	const mostSteps = (MaxCellSize-BucketsOffset)/8 - 2
	l := Layout{Kind: Hist, Low: low, High: high, Step: step}
	switch {
	case high <= low:
		return Layout{}, fmt.Errorf("high (%d) must be above low (%d)", high, low)
	case step <= 0:
		return Layout{}, fmt.Errorf("step is %d, and must be positive", step)
	case l.steps() > mostSteps:
		return Layout{}, fmt.Errorf("that makes %d buckets, and at most %d fit; use a larger step", l.steps(), mostSteps)
	}
	return l, nil
}

func (hist) Form() Form { return Distribution }

func (h hist) Fields() []Field {
	return append(h.stats.Fields(), Field{
		Name: "buckets",
		Text: "`(low, high, count)` for each bucket from the first with a sample to the last, with `high` excluded. " +
			"The open ends of a linear histogram have None for a bound.",
		Get: func(s *Summary) any { return s.Buckets() },
	})
}

func (hist) cellSize(l Layout) int { return BucketsOffset + 8*l.Buckets() }

func (hist) cellType(l Layout) btf.Type {
	buckets := &btf.Array{Index: &btf.Int{Name: "u32", Size: 4}, Type: unsignedWord(), Nelems: uint32(l.Buckets())}
	typ := statsType()
	typ.Size = uint32(l.CellSize())
	typ.Members = append(typ.Members, btf.Member{Name: "buckets", Type: buckets, Offset: 8 * BucketsOffset})
	return typ
}

func (hist) record(l Layout, c cell, v Int) {
	c.add(BucketsOffset+8*l.Index(v), 1)
	recordSumAndExtremes(c, v)
}

func (h hist) addCell(into *Summary, c cell, unsigned bool) {
	h.stats.addCell(into, c, unsigned)
	for i := range into.Layout.Buckets() {
		if n := c.get(BucketsOffset + 8*i); n != 0 {
			into.addToBucket(i, n)
			into.Count += n
		}
	}
}

func (h hist) merge(into, from *Summary) {
	h.stats.merge(into, from)
	for i, n := range from.buckets {
		into.addToBucket(i, n)
	}
}

func (hist) text(s *Summary) string {
	if s.Count == 0 {
		return noSamples
	}
	return s.bars() + s.statisticsLine()
}

func (hist) columns(*Summary) (header, values []string) { return nil, nil }
