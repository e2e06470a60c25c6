package aggregate

import (
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var samples = rapid.OneOf(
	rapid.Map(rapid.Int64(), Signed),
	rapid.Map(rapid.Uint64(), Unsigned),
	rapid.Map(rapid.Int64Range(-40, 40), Signed),
	rapid.SampledFrom([]Int{Signed(math.MinInt64), Signed(math.MaxInt64), Unsigned(1 << 63), Unsigned(math.MaxUint64)}),
)

var histograms = rapid.SampledFrom([]Layout{
	{Kind: Hist}, {Kind: Hist, Precision: 2}, {Kind: Hist, Precision: MaxPrecision},
	{Kind: Hist, Low: -20, High: 25, Step: 10},
	{Kind: Hist, Low: math.MinInt64, High: math.MaxInt64, Step: math.MaxInt64},
})

// summarize spreads the samples over three CPUs, and leaves a fourth idle.
func summarize(l Layout, values ...Int) *Summary {
	size := l.CellSize()
	cells := make([]byte, 4*size)
	for i, v := range values {
		l.Record(cells[i%3*size:], v)
	}
	s := &Summary{Layout: l}
	for cell := range slices.Chunk(cells, size) {
		s.AddCell(cell, false)
	}
	return s
}

func (b Bucket) holds(v Int) bool {
	return (b.NoLow || b.Low.Cmp(v) <= 0) && (b.NoHigh || v.Cmp(b.High) < 0)
}

func TestSummariesAgreeWithTheSamples(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, values := histograms.Draw(t, "layout"), rapid.SliceOfN(samples, 1, 30).Draw(t, "samples")
		cut := rapid.IntRange(0, len(values)).Draw(t, "cut")
		s := summarize(l, values[:cut]...)
		s.Merge(summarize(l, values[cut:]...))
		stats := summarize(Layout{Kind: Stats}, values...)
		slices.SortFunc(values, Int.Cmp)
		sum := new(big.Int)
		for _, v := range values {
			sum.Add(sum, v.Big())
		}
		for _, s := range []*Summary{s, stats} {
			if s.Count != uint64(len(values)) || s.Sum.Big().Cmp(sum) != 0 || s.min != values[0] || s.max != values[len(values)-1] {
				t.Fatalf("wrong statistics: %v", s)
			}
		}
		rank := rapid.IntRange(1, len(values)).Draw(t, "rank")
		estimate, _ := s.Percentile(100 * (float64(rank) - 0.5) / float64(len(values)))
		if estimate.Cmp(s.min.Big()) < 0 || estimate.Cmp(s.max.Big()) > 0 {
			t.Fatalf("the percentile %v is beyond the samples", estimate)
		}
		var listed uint64
		for _, b := range s.Buckets() {
			inside := slices.DeleteFunc(slices.Clone(values), func(v Int) bool { return !b.holds(v) })
			if listed += b.Count; uint64(len(inside)) != b.Count {
				t.Fatalf("%s counts %d, and holds %v", l.Label(b), b.Count, inside)
			}
			outside := !b.NoLow && estimate.Cmp(b.Low.Big()) < 0 || !b.NoHigh && estimate.Cmp(b.High.Big()) >= 0
			if b.holds(values[rank-1]) && outside {
				t.Fatalf("the percentile %v is not in %s", estimate, l.Label(b))
			}
		}
		if listed != s.Count {
			t.Fatalf("the buckets hold %d of %d", listed, s.Count)
		}
	})
}

func TestLogBucketsTileEveryValue(t *testing.T) {
	for precision := range MaxPrecision + 1 {
		l, _ := LogHist(precision)
		next := Signed(-1).Add(Unsigned(math.MaxUint64).neg())
		for rank := range l.Buckets() {
			b, _ := l.bucketAt(rank)
			if b.Low != next || b.High.Cmp(b.Low) <= 0 {
				t.Fatalf("precision %d: %s follows %v", precision, l.Label(b), next)
			}
			next = b.High
		}
		if next != (Int{hi: 1}) || l.CellSize() > MaxCellSize {
			t.Errorf("precision %d ends at %v, in %d bytes", precision, next, l.CellSize())
		}
	}
}

func TestRanksAreDecimal(t *testing.T) {
	for p, want := range map[float64]uint64{0: 0, 0.1: 1, 7: 70, 99.9: 999, 99.91: 1000, 100: 1000} {
		if got := nearestRank(p, 1000); got != want {
			t.Errorf("the rank of p%v is %d, want %d", p, got, want)
		}
	}
}

func TestCountersAddExactlyAcrossCPUs(t *testing.T) {
	cell := slices.Repeat([]byte{0xff}, 8)
	for unsigned, want := range map[bool]string{false: "-2", true: "36893488147419103230"} {
		s := Summary{Layout: Layout{Kind: Counter}}
		s.AddCell(cell, unsigned)
		if s.AddCell(cell, unsigned); s.String() != want {
			t.Errorf("got %v, want %s", s.Sum, want)
		}
	}
}

func TestBadLayouts(t *testing.T) {
	for _, bounds := range [][3]int64{{0, 0, 1}, {5, 1, 1}, {0, 9, 0}, {0, 9, -1}, {0, 4088, 1}, {math.MinInt64, math.MaxInt64, 1}} {
		if _, err := LinearHist(bounds[0], bounds[1], bounds[2]); err == nil {
			t.Errorf("%v was accepted", bounds)
		}
	}
	if l, err := LinearHist(0, 4087, 1); err != nil || l.CellSize() != MaxCellSize {
		t.Errorf("the largest layout has %d bytes: %v", l.CellSize(), err)
	}
}

func TestText(t *testing.T) {
	log, linear := Layout{Kind: Hist}, Layout{Kind: Hist, Low: 0, High: 10, Step: 5}
	full, half := "|"+strings.Repeat("#", 40)+"|\n", "|"+strings.Repeat("#", 20)+strings.Repeat(" ", 20)+"|\n"
	for want, s := range map[string]*Summary{
		"(no samples)": summarize(log),
		">= 10  1 " + full + "count 1, min 99, mean 99.00, max 99, sum 99": summarize(linear, Signed(99)),
		"[-1]      1 " + half + "[0]       2 " + full + "...\n[1K, 2K)  1 " + half +
			"count 4, min -1, mean 256.00, max 1025, sum 1024": summarize(log, Signed(-1), Signed(0), Signed(0), Signed(1025)),
	} {
		if got := s.String(); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
