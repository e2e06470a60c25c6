package plot

import (
	"errors"
	"fmt"
	"math"

	"github.com/bpfsh/bpfsh/internal/output/profile"
)

// FlameDiff draws how each frame's share has changed from one profile to another. A frame is as
// wide as the mean of its two shares, so that one which has gone is drawn too.
func FlameDiff(before, after *profile.Profile, title string) (string, error) {
	totals := [2]int64{before.Total(), after.Total()}
	if totals[0] == 0 || totals[1] == 0 {
		return "", errors.New("an empty profile has no shares to compare")
	}
	root := &flameNode{}
	for side, p := range []*profile.Profile{before, after} {
		for _, sample := range p.Samples {
			const resolution = 1 << 40
			width := int64(math.Ceil(resolution * float64(sample.Weight) / float64(totals[side])))
			// By name alone, as a profile that was saved as text has nothing else.
			for node := range root.path(profile.Sample{Labels: sample.Names()}) {
				node.weight += width
				node.sides[side] += sample.Weight
			}
		}
	}
	percent := func(b flameBox, side int) float64 { return 100 * float64(b.sides[side]) / float64(totals[side]) }
	change := func(b flameBox) float64 { return percent(b, 1) - percent(b, 0) }
	boxes := root.boxes(nil, frameKey{name: "all"}, 0, 0)
	greatest := 5.0 // so that noise stays pale
	for _, b := range boxes {
		greatest = max(greatest, math.Abs(change(b)))
	}
	colour := func(points float64) string {
		full, strength := [3]float64{240, 95, 75}, math.Sqrt(math.Abs(points)/greatest)
		if points < 0 {
			full = [3]float64{80, 150, 235}
		}
		mix := func(i int) int { return int(math.Round(228 + strength*(full[i]-228))) }
		return fmt.Sprintf("#%02x%02x%02x", mix(0), mix(1), mix(2))
	}
	caption := Caption{Title: title}
	for _, note := range before.Notes {
		caption.Notes = append(caption.Notes, "Baseline: "+note)
	}
	caption.Notes = append(caption.Notes, after.Notes...)
	return drawFlame(caption, boxes, flameStyle{
		names:   []string{fmt.Sprintf("share fell by %.3g points", greatest), "no change", fmt.Sprintf("share rose by %.3g points", greatest)},
		colours: []string{colour(-greatest), colour(0), colour(greatest)},
		axis:    fmt.Sprintf("mean of the shares of %s before and %s after", amount(totals[0], before.Unit), amount(totals[1], after.Unit)),
		describe: func(b flameBox) (string, string) {
			return fmt.Sprintf("%.3g%% to %.3g%%, %+.3g points; %s to %s", percent(b, 0), percent(b, 1), change(b),
				Number(float64(b.sides[0])), amount(b.sides[1], after.Unit)), colour(change(b))
		},
	}), nil
}
