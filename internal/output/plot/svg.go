// Package plot draws pictures as self-contained SVG. All text that it is given
// stays text.
package plot

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

const (
	// charWidth is that of the 12-pixel monospace font, which makes widths known without a browser.
	charWidth  = 7.25
	lineHeight = 16
	margin     = 16
	ink        = "#1f2933"
	faintInk   = "#5f6b76"
	gridInk    = "#e1e5e9"
)

// palette can be told apart with the common kinds of colour blindness.
var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"}

// Caption is the text around a picture.
type Caption struct {
	Title string
	// Notes go underneath: what was lost, left out or assumed.
	Notes []string
}

// canvas is a picture that grows downwards.
type canvas struct {
	strings.Builder
	Caption
	width, y float64
}

func newCanvas(width float64, caption Caption) *canvas {
	c := &canvas{Caption: caption, width: width, y: margin}
	if c.Title != "" {
		c.text(margin, c.y+12, `font-size="15" font-weight="bold"`, clip(c.Title, (width-2*margin)*12/15))
		c.y += 28
	}
	return c
}

// inert makes text safe between tags and in attributes. XML forbids two characters that terminals allow.
func inert(text string) string {
	return html.EscapeString(strings.NewReplacer("\ufffe", `\ufffe`, "\uffff", `\uffff`).Replace(render.Escape(text)))
}

func textWidth(text string) float64 { return float64(render.Width(render.Escape(text))) * charWidth }

// clip shortens text to fit a width.
func clip(text string, width float64) string {
	if textWidth(text) <= width {
		return text
	}
	used, text := charWidth, render.Escape(text)
	for i, r := range text {
		if used += textWidth(string(r)); used > width {
			return text[:i] + "…"
		}
	}
	return text
}

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

const (
	centred = `text-anchor="middle"`
	toRight = `text-anchor="end"`
	faint   = ` fill="` + faintInk + `"`
)

func (c *canvas) text(x, y float64, attributes, text string) {
	c.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, inert(text))
}

// upright writes the name of a vertical axis that runs from top to bottom.
func (c *canvas) upright(top, bottom float64, text string) {
	c.add(`<text transform="translate(%d %.1f) rotate(-90)" %s>%s</text>`, margin+8, (top+bottom)/2, centred, inert(clip(text, bottom-top+2*margin)))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour string) {
	c.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s"/>`, x1, y1, x2, y2, colour)
}

func (c *canvas) box(x, y, width, height float64, colour, tip string) {
	c.add(`<rect x="%.2f" y="%.2f" width="%.2f" height="%.2f" fill="%s"><title>%s</title></rect>`, x, y, width, height, colour, inert(tip))
}

// legend writes names beside their colours, on as many lines as they need.
func (c *canvas) legend(names, colours []string) {
	x := float64(margin)
	for i, name := range names {
		shown := clip(name, c.width/2)
		if x+16+textWidth(shown) > c.width-margin {
			x, c.y = margin, c.y+lineHeight
		}
		c.box(x, c.y+1, 11, 11, colours[i%len(colours)], name)
		c.text(x+16, c.y+11, "", shown)
		x += 34 + textWidth(shown)
	}
	c.y += lineHeight + 8
}

// finish adds the notes and returns the whole document.
func (c *canvas) finish() string {
	for _, note := range c.Notes {
		line := ""
		for word := range strings.FieldsSeq(note) {
			if line != "" && textWidth(line+word) > c.width-2*margin {
				c.text(margin, c.y+12, faint, line)
				line, c.y = "", c.y+lineHeight
			}
			line += word + " "
		}
		c.text(margin, c.y+12, faint, line)
		c.y += lineHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" `+
		`font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" fill="%s" role="img" aria-label="%s">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", c.width, math.Ceil(c.y+margin/2), ink, inert(c.Title), c.String())
}

// Number writes a value in full if it is whole, and else to four significant digits.
func Number(x float64) string {
	if x != math.Trunc(x) && math.Abs(x) < 1000 || math.Abs(x) >= 1<<53 {
		return strconv.FormatFloat(x, 'g', 4, 64)
	}
	return grouped(strconv.FormatFloat(x+0, 'f', 0, 64)) // -0 + 0 is 0
}

// grouped puts commas between the thousands of a decimal number.
func grouped(number string) string {
	whole, _, _ := strings.Cut(number, ".")
	for i := len(whole) - 3; i > 0 && whole[i-1] != '-'; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}
