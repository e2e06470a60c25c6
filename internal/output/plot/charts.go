package plot

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const chartWidth = 760

// Bar is one value, perhaps with an interval.
type Bar struct {
	Label       string
	Value       float64
	Low, High   float64
	HasInterval bool
	// Text goes beside the bar.
	Text string
	// Faint marks a value that may be noise, and Missing a row without a value.
	Faint, Missing bool
}

const mostBars = 60

// Bars draws a horizontal bar for each row, from zero.
func Bars(bars []Bar, axisName string, caption Caption) string {
	c := newCanvas(chartWidth, caption)
	if len(bars) == 0 {
		return c.empty()
	}
	if len(bars) > mostBars {
		c.Notes = append(slices.Clip(c.Notes), fmt.Sprintf("Only the first %d of %d rows are drawn.", mostBars, len(bars)))
		bars = bars[:mostBars]
	}
	var low, high, labels, texts float64
	whole := true
	for _, b := range bars {
		low, high = min(low, b.Value, b.Low), max(high, b.Value, b.High)
		labels, texts = max(labels, min(textWidth(b.Label), 240)), max(texts, min(textWidth(b.Text), 240))
		whole = whole && b.Value == math.Trunc(b.Value) && !b.HasInterval
	}
	const rowHeight = 24
	scale := newAxis(low, high, whole)
	in := area{margin + labels + 12, c.y, chartWidth - margin - texts - 16, c.y + float64(rowHeight*len(bars))}
	c.horizontalAxis(scale, in, axisName)
	x := func(value float64) float64 { return scale.place(value, in.left, in.right) }
	for i, b := range bars {
		middle := in.top + rowHeight*(float64(i)+0.5)
		c.text(in.left-8, middle+4, toRight, clip(b.Label, labels))
		c.text(chartWidth-margin, middle+4, toRight, clip(b.Text, texts))
		if b.Missing {
			continue
		}
		colour := "#4a9bd1"
		if b.Faint {
			colour = "#c3ccd4"
		}
		c.box(min(x(0), x(b.Value)), middle-8, visible(math.Abs(x(b.Value)-x(0))), 16, colour, b.Label+": "+b.Text)
		if b.HasInterval {
			c.add(`<path class="interval" d="M%.1f %gv10m0 -5H%.1fm0 -5v10" fill="none" stroke="%s" stroke-width="1.5"/>`, x(b.Low), middle-5, x(b.High), ink)
		}
	}
	return c.finish()
}

// visible keeps a small value from looking like none.
func visible(length float64) float64 {
	if length == 0 {
		return 0
	}
	return max(length, 1.5)
}

// Point is a point of a line. A Y that is NaN breaks the line.
type Point struct{ X, Y float64 }

// Series is one line.
type Series struct {
	Name   string
	Points []Point
}

// Lines draws each series in the order of its points. The vertical axis includes zero.
func Lines(series []Series, xName, yName string, caption Caption) string {
	c := newCanvas(chartWidth, caption)
	low, high, wholeX, wholeY := Point{math.Inf(1), 0}, Point{math.Inf(-1), 0}, true, true
	var names []string
	for _, s := range series {
		names = append(names, s.Name)
		for _, p := range s.Points {
			if !math.IsNaN(p.Y) {
				low, high = Point{min(low.X, p.X), min(low.Y, p.Y)}, Point{max(high.X, p.X), max(high.Y, p.Y)}
				wholeX, wholeY = wholeX && p.X == math.Trunc(p.X), wholeY && p.Y == math.Trunc(p.Y)
			}
		}
	}
	if low.X > high.X {
		return c.empty()
	}
	if len(names) > 1 || names[0] != "" {
		c.legend(names, palette)
	}
	if len(series) > len(palette) {
		c.Notes = append(slices.Clip(c.Notes), fmt.Sprintf("Colours repeat after %d lines, with dashes; hover over a line for its name.", len(palette)))
	}
	across, up := newAxis(low.X, high.X, wholeX), newAxis(low.Y, high.Y, wholeY)
	in := area{margin + 26 + up.labelWidth(), c.y + 6, chartWidth - margin - across.labelWidth()/2, c.y + 286}
	c.verticalAxis(up, in, yName)
	c.horizontalAxis(across, in, xName)
	for i, s := range series {
		var path strings.Builder
		colour, command := palette[i%len(palette)], "M"
		for j, p := range s.Points {
			if math.IsNaN(p.Y) {
				command = "M"
				continue
			}
			x, y := across.place(p.X, in.left, in.right), up.place(p.Y, in.bottom, in.top)
			alone := command == "M" && (j+1 == len(s.Points) || math.IsNaN(s.Points[j+1].Y))
			if alone || len(s.Points) <= 60 {
				c.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%s (%s, %s)</title></circle>`, x, y, colour, inert(s.Name), Number(p.X), Number(p.Y))
			}
			fmt.Fprintf(&path, "%s%.1f %.1f", command, x, y)
			command = "L"
		}
		c.add(`<path d="%s" fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" stroke-dasharray="%d"><title>%s</title></path>`,
			path.String(), colour, i/len(palette)*4, inert(s.Name))
	}
	return c.finish()
}
