// Package stats compares timings taken on a noisy machine. It assumes nothing
// about their distribution.
package stats

import (
	"math"
	"slices"
)

// FewestSamples is the least for which a 95% interval of the median exists.
const FewestSamples = 6

// Estimate is a median with its 95% confidence interval.
type Estimate struct{ Median, Low, High float64 }

// Significant reports whether the interval excludes zero.
func (e Estimate) Significant() bool { return e.Low > 0 || e.High < 0 }

// Summarize estimates the median of what samples were drawn from. The interval
// runs between two of the samples, as the sign test has it: it covers the true
// median at least 95 times in 100, however wild the outliers. With too few
// samples it is unbounded.
func Summarize(samples []float64) Estimate {
	e := Estimate{math.NaN(), math.Inf(-1), math.Inf(1)}
	sorted, n := slices.Sorted(slices.Values(samples)), len(samples)
	if n > 0 {
		e.Median = (sorted[(n-1)/2] + sorted[n/2]) / 2
	}
	if k := boundingRank(n); k > 0 {
		e.Low, e.High = sorted[k-1], sorted[n-k]
	}
	return e
}

// Difference estimates a[i] - b[i], for samples that were taken in pairs.
// Pairing removes the drift that both share.
func Difference(a, b []float64) Estimate {
	differences := make([]float64, len(a))
	for i := range a {
		differences[i] = a[i] - b[i]
	}
	return Summarize(differences)
}

// boundingRank is the greatest k such that fewer than k of n fair coins come
// up heads no more than 2.5% of the time.
func boundingRank(n int) int {
	logChance, below := -float64(n)*math.Ln2, 0.0 // 2^-n itself would underflow
	for k := 0; ; k++ {
		if below += math.Exp(logChance); below > 0.025 {
			return k
		}
		logChance += math.Log(float64(n-k) / float64(k+1))
	}
}
