package plot

import (
	"cmp"
	_ "embed"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/bpfsh/bpfsh/internal/output/profile"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

//go:embed flame.js
var flameScript string

const (
	flameWidth = 1200
	flameLeft  = 64
	flameSpan  = flameWidth - flameLeft - 24
	// mostBoxes keeps a browser quick.
	mostBoxes = 20000
)

type frameKind int

const (
	labelFrame frameKind = iota
	userFrame
	inlinedFrame
	generatedFrame
	pythonFrame
	kernelFrame
	unknownFrame
)

var frameKinds = [...]struct {
	name             string
	red, green, blue uint32
}{
	{"label", 205, 210, 216}, {"user", 250, 165, 90}, {"inlined", 250, 205, 115}, {"made at run time", 185, 165, 225},
	{"Python", 135, 200, 135}, {"kernel", 125, 185, 235}, {"no symbol", 222, 208, 185},
}

type frameKey struct {
	name string
	kind frameKind
}

// colour varies with the name, so that neighbours differ and a function looks the same everywhere.
func (k frameKey) colour() string {
	base, shade := frameKinds[k.kind], crc32.ChecksumIEEE([]byte(k.name))%40
	if k.kind == labelFrame || k.kind == unknownFrame {
		shade /= 4
	}
	return fmt.Sprintf("#%02x%02x%02x", min(base.red+shade/2, 255), base.green+shade, min(base.blue+shade, 255))
}

type flameNode struct {
	weight   int64
	sides    [2]int64 // of a comparison
	children map[frameKey]*flameNode
}

type flameBox struct {
	frameKey
	start, weight int64
	sides         [2]int64
	depth         int
}

func kindOf(frame symbolize.Frame) frameKind {
	switch {
	case frame.Function == "":
		return unknownFrame
	case frame.Kernel:
		return kernelFrame
	}
	return [...]frameKind{
		symbolize.Compiled: userFrame, symbolize.Inlined: inlinedFrame, symbolize.Generated: generatedFrame, symbolize.Python: pythonFrame,
	}[frame.Origin]
}

// path gives this node, and then that of each of a sample's names, which it makes as needed.
func (n *flameNode) path(sample profile.Sample) iter.Seq[*flameNode] {
	return func(yield func(*flameNode) bool) {
		node := n
		for i, name := range sample.Names() {
			if !yield(node) {
				return
			}
			key := frameKey{name: name}
			if i -= len(sample.Labels); i >= 0 && i < len(sample.Frames) {
				key.kind = kindOf(sample.Frames[i])
			}
			if node.children == nil {
				node.children = map[frameKey]*flameNode{}
			}
			if node.children[key] == nil {
				node.children[key] = &flameNode{}
			}
			node = node.children[key]
		}
		yield(node)
	}
}

// boxes appends the box of this node and those of all above it, in order of name.
func (n *flameNode) boxes(all []flameBox, key frameKey, start int64, depth int) []flameBox {
	if n.weight == 0 {
		return all
	}
	all = append(all, flameBox{key, start, n.weight, n.sides, depth})
	byName := func(a, b frameKey) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind)) }
	for _, child := range slices.SortedFunc(maps.Keys(n.children), byName) {
		all = n.children[child].boxes(all, child, start, depth+1)
		start += n.children[child].weight
	}
	return all
}

// Flame draws a flame graph, which a browser can zoom and search.
func Flame(p *profile.Profile, title string) string {
	root := &flameNode{}
	for _, sample := range p.Samples {
		for node := range root.path(sample) {
			node.weight += sample.Weight
		}
	}
	boxes := root.boxes(nil, frameKey{name: "all"}, 0, 0)
	style := flameStyle{axis: "share of " + amount(root.weight, p.Unit), describe: func(b flameBox) (string, string) {
		return fmt.Sprintf("%s, %.3g%%", amount(b.weight, p.Unit), 100*float64(b.weight)/float64(root.weight)), b.colour()
	}}
	for kind, look := range frameKinds {
		if slices.ContainsFunc(boxes, func(b flameBox) bool { return b.kind == frameKind(kind) && b.kind != labelFrame }) {
			style.names, style.colours = append(style.names, look.name), append(style.colours, frameKey{kind: frameKind(kind)}.colour())
		}
	}
	return drawFlame(Caption{title, p.Notes}, boxes, style)
}

// flameStyle is what a flame graph says of its boxes.
type flameStyle struct {
	names, colours []string // of the legend
	axis           string
	describe       func(flameBox) (figures, colour string)
}

// drawFlame takes boxes that start with the root.
func drawFlame(caption Caption, boxes []flameBox, style flameStyle) string {
	c := newCanvas(flameWidth, caption)
	if len(boxes) == 0 {
		return c.empty()
	}
	if len(boxes) > mostBoxes {
		slices.SortStableFunc(boxes, func(a, b flameBox) int { return cmp.Compare(b.weight, a.weight) })
		c.Notes = append(slices.Clip(c.Notes), fmt.Sprintf("The %d narrowest frames are not drawn; their callers include them, and a search does not.", len(boxes)-mostBoxes))
		boxes = boxes[:mostBoxes]
	}
	depth := slices.MaxFunc(boxes, func(a, b flameBox) int { return a.depth - b.depth }).depth
	c.legend(style.names, style.colours)
	bottom := c.y + float64(max(depth+1, 5)*lineHeight)
	c.upright(c.y, bottom, "stack depth")
	for level := 0; level <= depth; level += 5 {
		c.text(flameLeft-6, bottom-float64(level*lineHeight)-4, toRight+faint, strconv.Itoa(level))
	}
	c.add(`<g class="frames" data-left="%d" data-span="%d" data-char="%g" cursor="pointer">`, flameLeft, flameSpan, charWidth)
	for _, b := range boxes {
		c.flameBox(b, bottom, boxes[0].weight, style)
	}
	c.add(`</g>`)
	c.line(flameLeft, bottom+2, flameLeft+flameSpan, bottom+2, faintInk)
	for percent := 0; percent <= 100; percent += 10 {
		x := flameLeft + flameSpan*float64(percent)/100
		c.line(x, bottom+2, x, bottom+6, faintInk)
		c.text(x, bottom+19, centred+faint, fmt.Sprint(percent, "%"))
	}
	c.text(flameLeft+flameSpan/2, bottom+38, centred+` class="axis"`, style.axis)
	c.text(flameLeft, bottom+58, `class="status"`, "")
	c.add("<script><![CDATA[\n%s]]></script>", flameScript)
	c.y = bottom + 62
	return c.finish()
}

func amount(n int64, unit string) string { return grouped(strconv.FormatInt(n, 10)) + " " + unit }

func (c *canvas) flameBox(b flameBox, bottom float64, total int64, style flameStyle) {
	figures, colour := style.describe(b)
	scale := flameSpan / float64(total)
	x, y, width := flameLeft+float64(b.start)*scale, bottom-float64((b.depth+1)*lineHeight), float64(b.weight)*scale
	label := ""
	if width-6 >= 3*charWidth {
		label = clip(b.name, width-6)
	}
	c.add(`<g data-at="%d %d %d"><title>%s (%s)</title><rect x="%.2f" y="%g" width="%.2f" height="%d" fill="%s"/><text x="%.2f" y="%g">%s</text></g>`,
		b.start, b.weight, b.depth, inert(b.name), inert(figures),
		x, y, max(width-0.5, width/2), lineHeight-1, colour, x+3, y+11.5, inert(label))
}

func (c *canvas) empty() string {
	c.text(c.width/2, c.y+24, centred+faint, "no data")
	c.y += 48
	return c.finish()
}
