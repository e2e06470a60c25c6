package aggregate

import "math/big"

// Summary is any number of cells of one layout, merged.
type Summary struct {
	Layout Layout
	Count  uint64 // of samples; a counter has none
	Sum    Int    // or the value of a counter

	min, max Int
	bounded  bool
	buckets  []uint64 // by index; nil while all are zero
}

// AddCell merges in one cell. With unsigned, no probe has added a negative amount to it.
func (s *Summary) AddCell(cell []byte, unsigned bool) { s.Layout.Kind.addCell(s, cell, unsigned) }

// Merge adds in another summary of the same layout.
func (s *Summary) Merge(other *Summary) { s.Layout.Kind.merge(s, other) }

// String shows a counter as its value, statistics on one line and a histogram as bars.
func (s *Summary) String() string { return s.Layout.Kind.text(s) }

func (s *Summary) include(v Int) {
	if !s.bounded {
		s.min, s.max, s.bounded = v, v, true
	}
	s.min, s.max = minInt(s.min, v), maxInt(s.max, v)
}

// Empty reports whether there is no sample, or a counter is zero.
func (s *Summary) Empty() bool { return s.Count == 0 && s.Sum == Int{} }

// Value is the summary as one number, by which keys are ranked: a counter's sum, or a count of samples.
func (s *Summary) Value() Int { return s.Layout.Kind.value(s) }

// Min returns the least sample, if there is one.
func (s *Summary) Min() (Int, bool) { return s.min, s.bounded }

// Max returns the greatest sample, if there is one.
func (s *Summary) Max() (Int, bool) { return s.max, s.bounded }

// Mean returns the mean of the samples, if there is one.
func (s *Summary) Mean() (float64, bool) {
	if s.Count == 0 {
		return 0, false
	}
	mean, _ := new(big.Rat).SetFrac(s.Sum.Big(), new(big.Int).SetUint64(s.Count)).Float64()
	return mean, true
}
