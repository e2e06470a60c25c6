package plot

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/internal/aggregate"
)

const mostPanels = 12

// Hist draws histograms of one layout, one under another over the same buckets.
func Hist(rows []aggregate.Row, unit string, caption Caption) string {
	c := newCanvas(chartWidth, caption)
	rows = slices.DeleteFunc(slices.Clone(rows), func(row aggregate.Row) bool { return row.Summary.Count == 0 })
	if len(rows) == 0 {
		return c.empty()
	}
	if len(rows) > mostPanels {
		c.Notes = append(slices.Clip(c.Notes), fmt.Sprintf("Only the first %d of %d keys are drawn.", mostPanels, len(rows)))
		rows = rows[:mostPanels]
	}
	all := aggregate.Summary{Layout: rows[0].Summary.Layout}
	scales, labels := make([]axis, len(rows)), 0.0
	for i, row := range rows {
		all.Merge(row.Summary)
		var tallest uint64
		for _, b := range row.Summary.Buckets() {
			tallest = max(tallest, b.Count)
		}
		scales[i] = newAxis(0, float64(tallest), true)
		labels = max(labels, scales[i].labelWidth())
	}
	buckets, height := all.Buckets(), 240.0
	if len(rows) > 1 {
		height = 110
	}
	var in area
	for i, row := range rows {
		in = area{margin + 26 + labels, c.y + 26, chartWidth - margin - 24, c.y + 26 + height}
		c.heading(row, in)
		c.verticalAxis(scales[i], in, "count")
		width := (in.right - in.left) / float64(len(buckets))
		own := row.Summary.Buckets()
		first := slices.IndexFunc(buckets, func(b aggregate.Bucket) bool { return b.Low == own[0].Low && b.NoLow == own[0].NoLow })
		for j, b := range own {
			if tall := visible(scales[i].place(float64(b.Count), 0, height)); tall > 0 {
				gap := min(width/8, 1)
				tip := fmt.Sprintf("%s: %s", strings.TrimSpace(all.Layout.Label(b)+" "+unit), grouped(strconv.FormatUint(b.Count, 10)))
				c.box(in.left+float64(first+j)*width+gap, in.bottom-tall, max(width-2*gap, 1), tall, "#4a9bd1", tip)
			}
		}
		c.edges(all.Layout, buckets, in)
		c.y = in.bottom + 30
	}
	name := unit
	if name == "" {
		name = "value"
	}
	switch {
	case all.Layout.Linear():
	case all.Layout.Precision == 0:
		name += " (log scale; K is 1024)"
	default:
		name += " (log scale)"
	}
	c.underAxis(in, name)
	return c.finish()
}

func (c *canvas) heading(row aggregate.Row, in area) {
	s := row.Summary
	figures := "count " + grouped(strconv.FormatUint(s.Count, 10))
	if least, ok := s.Min(); ok {
		mean, _ := s.Mean()
		most, _ := s.Max()
		figures += fmt.Sprintf(", min %s, mean %s, max %s", grouped(least.String()), Number(mean), grouped(most.String()))
	}
	label := clip(row.Label, 200)
	c.text(in.left, in.top-12, `font-weight="bold"`, label)
	c.text(in.right, in.top-12, toRight+faint, clip(figures, in.right-in.left-textWidth(label)-8))
}

// edges labels as many of the bounds between buckets as fit.
func (c *canvas) edges(layout aggregate.Layout, buckets []aggregate.Bucket, in area) {
	labels, widest := make([]string, len(buckets)+1), 0.0
	for i, b := range buckets {
		if labels[i], labels[i+1] = layout.Bound(b.Low), layout.Bound(b.High); b.NoLow {
			labels[i] = "-∞"
		} else if b.NoHigh {
			labels[i+1] = "∞"
		}
		widest = max(widest, textWidth(labels[i]), textWidth(labels[i+1]))
	}
	width := (in.right - in.left) / float64(len(buckets))
	for i := 0; i < len(labels); i += int(math.Ceil((widest + 10) / width)) {
		x := in.left + float64(i)*width
		c.line(x, in.bottom, x, in.bottom+4, faintInk)
		c.text(min(x, c.width-textWidth(labels[i])/2-2), in.bottom+17, centred+faint, labels[i])
	}
}
