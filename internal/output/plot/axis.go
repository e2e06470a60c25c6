package plot

import (
	"math"
	"strconv"
)

// axis is a linear scale between round numbers.
type axis struct {
	low, step float64
	steps     int
}

// Largest bounds the values that can be plotted, so that differences stay finite.
const Largest = 1e300

// newAxis covers low to high. If whole is set, no tick is a fraction.
func newAxis(low, high float64, whole bool) axis {
	if low == high {
		high++
	}
	rough := max((high-low)/6, math.Abs(low)*1e-12, 1/Largest)
	if whole {
		rough = max(rough, 1)
	}
	step := math.Pow10(int(math.Floor(math.Log10(rough))))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	first := math.Floor(low / step)
	return axis{first * step, step, max(int(math.Ceil(high/step)-first), 1)}
}

// place maps a value onto the pixels from one end to the other.
func (a axis) place(value, from, to float64) float64 {
	return from + (value-a.low)/(a.step*float64(a.steps))*(to-from)
}

func (a axis) tick(i int) (value float64, label string) {
	value = (math.Round(a.low/a.step) + float64(i)) * a.step
	if value == 0 {
		return 0, "0"
	}
	if a.step >= 1e15 || a.step < 1e-6 {
		return value, strconv.FormatFloat(value, 'g', 13, 64)
	}
	step, shown, suffix := a.step, value, ""
	for _, prefix := range []string{"k", "M", "G", "T"} {
		if step < 1000 || suffix == "" && step < 10000 {
			break
		}
		step, shown, suffix = step/1000, shown/1000, prefix
	}
	decimals := max(0, -int(math.Floor(math.Log10(step)+1e-9)))
	return value, grouped(strconv.FormatFloat(shown, 'f', decimals, 64)) + suffix
}

func (a axis) labelWidth() (width float64) {
	for i := 0; i <= a.steps; i++ {
		_, label := a.tick(i)
		width = max(width, textWidth(label))
	}
	return width
}

// area is where data is drawn.
type area struct{ left, top, right, bottom float64 }

func gridColour(value float64) string {
	if value == 0 {
		return faintInk
	}
	return gridInk
}

func (c *canvas) verticalAxis(a axis, in area, name string) {
	for i := 0; i <= a.steps; i++ {
		value, label := a.tick(i)
		y := a.place(value, in.bottom, in.top)
		c.line(in.left, y, in.right, y, gridColour(value))
		c.text(in.left-6, y+4, toRight+faint, label)
	}
	c.upright(in.top, in.bottom, name)
}

func (c *canvas) horizontalAxis(a axis, in area, name string) {
	every := int(math.Ceil((a.labelWidth() + 12) * float64(a.steps) / (in.right - in.left)))
	for i := 0; i <= a.steps; i++ {
		value, label := a.tick(i)
		x := a.place(value, in.left, in.right)
		if c.line(x, in.top, x, in.bottom, gridColour(value)); i%every == 0 {
			c.text(x, in.bottom+16, centred+faint, label)
		}
	}
	c.underAxis(in, name)
}

func (c *canvas) underAxis(in area, name string) {
	c.text((in.left+in.right)/2, in.bottom+36, centred, clip(name, in.right-in.left))
	c.y = in.bottom + 46
}
