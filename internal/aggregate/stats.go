package aggregate

import (
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// Stats keeps the exact count, sum and extremes of samples.
var Stats Kind = stats{}

// The byte offsets of the words of a cell of statistics.
const (
	CountOffset = 0
	// The true sum is int64(sum) + int64(wraps) * 2^64.
	SumOffset   = 8
	WrapsOffset = 16
	// For samples v that fit in an int64, these hold the unsigned maxima of
	// ^(v ^ SignBit) and of v ^ SignBit. Both zero means no such sample.
	MinOffset = 24
	MaxOffset = 32
	// For samples of 2^63 or more, these hold the unsigned maxima of ^v and of
	// v. A zero maximum means no such sample.
	HugeMinOffset = 40
	HugeMaxOffset = 48

	statsSize = 56
)

type stats struct{}

func (stats) String() string { return "stats" }

func (stats) Doc() Doc {
	return Doc{
		Text:        "The count, sum, minimum, maximum and mean of samples. In a probe: `s[key].add(v)`, or `s.add(v)`.",
		SummaryType: "summary",
		SummaryText: "The exact statistics of some samples, as they were when read.",
	}
}

func (k stats) Layout(Arguments) (Layout, error) { return Layout{Kind: k}, nil }
func (stats) Form() Form                         { return Statistics }

func (stats) Fields() []Field {
	return []Field{
		{"count", "The number of samples.", func(s *Summary) any { return Unsigned(s.Count) }},
		{"sum", "Their sum, which never overflows.", func(s *Summary) any { return s.Sum }},
		{"min", "The least sample, or None.", func(s *Summary) any { return ifKnown(s.Min()) }},
		{"max", "The greatest sample, or None.", func(s *Summary) any { return ifKnown(s.Max()) }},
		{"mean", "Their mean as a float, or None.", func(s *Summary) any { return ifKnown(s.Mean()) }},
	}
}

func ifKnown[T any](value T, known bool) any {
	if !known {
		return nil
	}
	return value
}

func (stats) cellSize(Layout) int      { return statsSize }
func (stats) cellType(Layout) btf.Type { return statsType() }

func statsType() *btf.Struct {
	u64, s64 := unsignedWord(), signedWord()
	return &btf.Struct{Name: "bpfsh_cell", Size: statsSize, Members: []btf.Member{
		{Name: "count", Type: u64, Offset: 8 * CountOffset},
		{Name: "sum", Type: s64, Offset: 8 * SumOffset},
		{Name: "wraps", Type: s64, Offset: 8 * WrapsOffset},
		{Name: "min_code", Type: u64, Offset: 8 * MinOffset},
		{Name: "max_code", Type: u64, Offset: 8 * MaxOffset},
		{Name: "huge_min_code", Type: u64, Offset: 8 * HugeMinOffset},
		{Name: "huge_max", Type: u64, Offset: 8 * HugeMaxOffset},
	}}
}

func (stats) record(_ Layout, c cell, v Int) {
	c.add(CountOffset, 1)
	recordSumAndExtremes(c, v)
}

func recordSumAndExtremes(c cell, v Int) {
	sum := Signed(int64(c.get(SumOffset))).Add(v)
	c.set(SumOffset, sum.lo)
	c.add(WrapsOffset, uint64(sum.hi-Signed(int64(sum.lo)).hi))
	if _, fits := v.Int64(); fits {
		c.raise(MinOffset, ^(v.lo ^ SignBit))
		c.raise(MaxOffset, v.lo^SignBit)
	} else {
		c.raise(HugeMinOffset, ^v.lo)
		c.raise(HugeMaxOffset, v.lo)
	}
}

func (stats) addCell(into *Summary, c cell, _ bool) {
	into.Count += c.get(CountOffset)
	into.Sum = into.Sum.Add(Signed(int64(c.get(SumOffset)))).Add(Int{hi: int64(c.get(WrapsOffset))})
	// A zero word is either unwritten or an extreme that the other word of its pair holds too.
	// Skipping it keeps a read that races the first sample from inventing one.
	if w := c.get(MinOffset); w != 0 {
		into.include(Signed(int64(^w ^ SignBit)))
	}
	if w := c.get(MaxOffset); w != 0 {
		into.include(Signed(int64(w ^ SignBit)))
	}
	if w := c.get(HugeMinOffset); w != 0 {
		into.include(Unsigned(^w))
	}
	if w := c.get(HugeMaxOffset); w != 0 {
		into.include(Unsigned(w))
	}
}

func (stats) merge(into, from *Summary) {
	into.Count += from.Count
	into.Sum = into.Sum.Add(from.Sum)
	if from.bounded {
		into.include(from.min)
		into.include(from.max)
	}
}

func (stats) value(s *Summary) Int { return Unsigned(s.Count) }

const noSamples = "(no samples)"

func (stats) text(s *Summary) string {
	if s.Count == 0 {
		return noSamples
	}
	return "(" + s.statisticsLine() + ")"
}

func (stats) columns(s *Summary) (header, values []string) { return statisticNames, s.statistics() }

var statisticNames = []string{"count", "min", "mean", "max", "sum"}

func (s *Summary) statistics() []string {
	mean, ok := s.Mean()
	if !ok || !s.bounded {
		return []string{strconv.FormatUint(s.Count, 10), "-", "-", "-", s.Sum.String()}
	}
	meanText := strconv.FormatFloat(mean, 'f', 2, 64)
	if mean >= 1e15 || mean <= -1e15 { // further digits would be the float's, not the mean's
		meanText = strconv.FormatFloat(mean, 'e', 6, 64)
	}
	return []string{strconv.FormatUint(s.Count, 10), s.min.String(), meanText, s.max.String(), s.Sum.String()}
}

func (s *Summary) statisticsLine() string {
	var line []string
	for i, value := range s.statistics() {
		line = append(line, statisticNames[i]+" "+value)
	}
	return strings.Join(line, ", ")
}
