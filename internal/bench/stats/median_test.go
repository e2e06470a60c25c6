package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestIntervalHasTheSignTestsRanks(t *testing.T) {
	for n, rank := range map[int]int{6: 1, 8: 1, 9: 2, 20: 6, 30: 10, 100: 40, 1000: 469, 10000: 4902} {
		samples := make([]float64, n)
		for i, value := range rand.Perm(n) {
			samples[i] = float64(value + 1)
		}
		want := Estimate{float64(n+1) / 2, float64(rank), float64(n + 1 - rank)}
		if got := Summarize(samples); got != want {
			t.Errorf("1 to %d: got %v, want %v", n, got, want)
		}
	}
}

func TestTooFewSamplesAreNeverSignificant(t *testing.T) {
	for n := range FewestSamples {
		if e := Summarize([]float64{1, 2, 3, 4, 5}[:n]); e.Significant() || !math.IsInf(e.High, 1) {
			t.Errorf("%d samples gave %v", n, e)
		}
	}
}

// The simulated machine drifts by far more than the effect, and has long stalls.
func TestNoiseIsNotSignificantAndAnEffectIs(t *testing.T) {
	const trials, rounds = 4000, 30
	random := rand.New(rand.NewPCG(1, 2))
	noise := func() float64 {
		if random.IntN(20) == 0 {
			return 1000 * random.ExpFloat64()
		}
		return random.ExpFloat64()
	}
	falseAlarms, found := 0, 0
	for range trials {
		var baseline, same, slower []float64
		for range rounds {
			drift := 100 + 50*random.Float64()
			baseline, same, slower = append(baseline, drift+noise()), append(same, drift+noise()), append(slower, drift+noise()+3)
		}
		if Difference(same, baseline).Significant() {
			falseAlarms++
		}
		if Difference(slower, baseline).Low > 0 {
			found++
		}
	}
	if falseAlarms > trials/20 || found < trials*99/100 {
		t.Errorf("of %d trials, %d were false alarms and %d found the effect", trials, falseAlarms, found)
	}
}
