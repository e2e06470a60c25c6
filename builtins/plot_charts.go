package builtins

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/plot"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

var _, _ api.Rich = (*aggregationValue)(nil), (*summaryValue)(nil)

func init() {
	plotModule.Func(api.Doc{
		Signature: "hist(h, title=None, unit=None)",
		Text:      "Draws a histogram. For `maps.hist` with keys, or a dict of histograms, it draws one for each key over the same buckets. `unit` names the samples' axis.",
		Example:   aggregationExample("hist()", `plot.hist(a, unit = "bytes").save("sizes.svg")`),
	}, plotHist)
	plotModule.Func(api.Doc{
		Signature: "bars(rows, title=None, unit=None)",
		Text: "Draws a bar for each key of a counter (largest first) or a dict, or for each row `(label, value)` or `(label, value, low, high)` " +
			"of a list or a table. For a result of `bench.compare` it draws what each variant adds, with its interval.",
		Example: `plot.bars({"read": 12, "write": 34}, unit = "calls").save("calls.svg")`,
	}, plotBars)
	plotModule.Func(api.Doc{
		Signature: "lines(series, title=None, unit=None, x_label=None)",
		Text: "Draws a line, or one for each name in a dict. A line is a list of values, a list of `(x, y)` or a dict of them; " +
			"a value of None leaves a gap. `unit` names the vertical axis.",
		Example: `plot.lines({"reads": [3, 5, 4], "writes": [1, 2, 6]}, unit = "calls", x_label = "seconds").save("calls.svg")`,
	}, plotLines)
}

// plotLabel is a key on one line.
func plotLabel(key starlark.Value) string {
	switch key := key.(type) {
	case *stackValue:
		return key.OneLine()
	case starlark.Tuple:
		parts := make([]string, len(key))
		for i, part := range key {
			parts[i] = plotLabel(part)
		}
		return strings.Join(parts, ", ")
	}
	return aggregationLabel(key)
}

func plotNumber(value starlark.Value) (float64, error) {
	x, ok := starlark.AsFloat(value)
	if !ok {
		return 0, fmt.Errorf("got %s, want an int or a float", value.Type())
	}
	if finite := math.Abs(x) <= plot.Largest; !finite {
		return 0, fmt.Errorf("%g cannot be drawn", x)
	}
	return x, nil
}

func plotHist(call *api.Call) (starlark.Value, error) {
	var h starlark.Value
	var title, unit string
	if err := call.Unpack(&h, &title, &unit); err != nil {
		return nil, err
	}
	entries, notes := mapEntries{{starlark.None, h}}, []string(nil)
	if _, many := h.(starlark.Iterable); many {
		var err error
		if entries, notes, err = pairsOf(call, h); err != nil {
			return nil, err
		}
	}
	for _, entry := range entries {
		if s, ok := entry.value.(*summaryValue); !ok || s.summary.Layout.Kind != aggregate.Hist {
			return nil, fmt.Errorf("got %s, want a histogram from maps.hist; plot.bars draws numbers", entry.value.Type())
		} else if s.summary.Layout != summaryOf(entries[0]).Layout {
			return nil, errors.New("the histograms have different buckets; plot each alone")
		}
	}
	if _, unordered := h.(*aggregationValue); unordered {
		heaviestFirst(entries)
	}
	return newPicture(drawHistograms(entries, unit, plot.Caption{Title: title, Notes: notes})), nil
}

func drawHistograms(entries mapEntries, unit string, caption plot.Caption) string {
	rows := make([]aggregate.Row, len(entries))
	for i, entry := range entries {
		if rows[i].Summary = summaryOf(entry); len(entries) > 1 || entry.key != starlark.None {
			rows[i].Label = plotLabel(entry.key)
		}
	}
	return plot.Hist(rows, unit, caption)
}

func plotBars(call *api.Call) (starlark.Value, error) {
	var input starlark.Value
	var title, unit string
	if err := call.Unpack(&input, &title, &unit); err != nil {
		return nil, err
	}
	if table, ok := input.(*tableValue); ok {
		input, _ = table.Plain() // it cannot fail
	}
	rows, ok := input.(starlark.Iterable)
	if !ok {
		return nil, fmt.Errorf("got %s, want a counter, a dict, a list of rows, a table or a comparison", input.Type())
	}
	if c, ok := rows.(*comparisonValue); ok {
		return newPicture(c.draw(title)), nil
	}
	var notes []string
	list := slices.Collect(starlark.Elements(rows))
	if _, keyed := rows.(starlark.IterableMapping); keyed {
		entries, lost, err := pairsOf(call, rows)
		if err != nil {
			return nil, err
		}
		list, notes = entries.itemList(), lost
	}
	bars := make([]plot.Bar, len(list))
	for i, row := range list {
		var err error
		if bars[i], err = barOf(row); err != nil {
			return nil, fmt.Errorf("row %d: %w", i, err)
		}
	}
	if _, unordered := rows.(*aggregationValue); unordered {
		slices.SortStableFunc(bars, func(a, b plot.Bar) int { return cmp.Compare(b.Value, a.Value) })
		unit = cmp.Or(unit, "count")
	}
	return newPicture(plot.Bars(bars, cmp.Or(unit, "value"), plot.Caption{Title: title, Notes: notes})), nil
}

func barOf(row starlark.Value) (bar plot.Bar, err error) {
	var cells []starlark.Value
	switch row := row.(type) {
	case starlark.IterableMapping:
		for _, item := range row.Items() {
			cells = append(cells, item[1])
		}
	case starlark.Iterable:
		cells = slices.Collect(starlark.Elements(row))
	}
	if len(cells) != 2 && len(cells) != 4 {
		return bar, errors.New("want (label, value) or (label, value, low, high); table(rows, columns=[...]) picks fields")
	}
	bar.Label, bar.HasInterval = plotLabel(cells[0]), len(cells) == 4
	if cells[1] == starlark.None {
		return plot.Bar{Label: bar.Label, Text: "-", Missing: true}, nil
	}
	for i, field := range []*float64{&bar.Value, &bar.Low, &bar.High}[:len(cells)-1] {
		if *field, err = plotNumber(cells[i+1]); err != nil {
			return bar, err
		}
	}
	if bar.Text = plot.Number(bar.Value); bar.HasInterval {
		bar.Text += fmt.Sprintf(" (%s to %s)", plot.Number(bar.Low), plot.Number(bar.High))
	}
	return bar, nil
}

func (c *comparisonValue) draw(title string) string {
	var bars []plot.Bar
	axis, noise := "", false
	for _, row := range c.rows {
		switch added := row.added; {
		case row.benchVariant == c.reference:
			axis = fmt.Sprintf("ns added to %s (%.1f ns)", row.name, row.ns)
		case row.unsupported != "":
			bars = append(bars, plot.Bar{Label: row.name, Text: "unsupported", Missing: true})
		default:
			bar := plot.Bar{Label: row.name, Value: added.Median, Faint: !added.Significant()}
			bar.Text = fmt.Sprintf("%+.1f (%.1f to %.1f)", added.Median, added.Low, added.High)
			if bar.HasInterval = added.High-added.Low <= plot.Largest; bar.HasInterval {
				bar.Low, bar.High = added.Low, added.High
			}
			bars, noise = append(bars, bar), noise || bar.Faint
		}
	}
	notes := c.notes()
	if noise {
		notes = append(notes, "A grey bar is within noise.")
	}
	return plot.Bars(bars, axis, plot.Caption{Title: title, Notes: notes})
}

func plotLines(call *api.Call) (starlark.Value, error) {
	var input starlark.Iterable
	title, unit, xLabel := "", "value", "x"
	if err := call.Unpack(&input, &title, &unit, &xLabel); err != nil {
		return nil, err
	}
	lines := []starlark.Tuple{{nil, input}}
	if mapping, ok := input.(starlark.IterableMapping); ok {
		if items := mapping.Items(); len(items) > 0 {
			if _, named := items[0][1].(starlark.Iterable); named {
				lines = items
			}
		}
	}
	series := make([]plot.Series, len(lines))
	for i, line := range lines {
		if line[0] != nil {
			series[i].Name = plotLabel(line[0])
		}
		var err error
		if series[i].Points, err = pointsOf(line[1]); err != nil {
			return nil, fmt.Errorf("line %s: %w", cmp.Or(series[i].Name, "1"), err)
		}
	}
	caption := plot.Caption{Title: title}
	if a, ok := input.(*aggregationValue); ok {
		caption.Notes = a.lossNotes()
	}
	return newPicture(plot.Lines(series, xLabel, unit, caption)), nil
}

func pointsOf(line starlark.Value) ([]plot.Point, error) {
	var values []starlark.Value
	switch line := line.(type) {
	case starlark.IterableMapping:
		for _, item := range line.Items() {
			values = append(values, item)
		}
	case starlark.Iterable:
		values = slices.Collect(starlark.Elements(line))
	default:
		return nil, fmt.Errorf("got %s, want a list or a dict of points", line.Type())
	}
	points := make([]plot.Point, len(values))
	for i, y := range values {
		var xErr, yErr error
		points[i] = plot.Point{X: float64(i), Y: math.NaN()}
		if pair, ok := y.(starlark.Sequence); ok && pair.Len() == 2 {
			cells := slices.Collect(starlark.Elements(pair))
			points[i].X, xErr = plotNumber(cells[0])
			y = cells[1]
		}
		if y != starlark.None {
			points[i].Y, yErr = plotNumber(y)
		}
		if err := cmp.Or(xErr, yErr); err != nil {
			return nil, fmt.Errorf("point %d: %w", i, err)
		}
	}
	return points, nil
}

// Rich draws a histogram.
func (v *summaryValue) Rich() (map[string]string, error) {
	if v.summary.Layout.Kind != aggregate.Hist {
		return nil, nil
	}
	return map[string]string{"image/svg+xml": plot.Hist([]aggregate.Row{{Summary: v.summary}}, "", plot.Caption{})}, nil
}

// Rich draws histograms, and makes a table of anything else.
func (a *aggregationValue) Rich() (map[string]string, error) {
	entries, err := a.summaries(a.context())
	if err != nil {
		return nil, err
	}
	kind, notes := a.storage.Layout().Kind, a.lossNotes()
	if heaviestFirst(entries); kind == aggregate.Hist {
		return map[string]string{"image/svg+xml": drawHistograms(entries, "", plot.Caption{Notes: notes})}, nil
	}
	const mostRows = 1000
	if len(entries) > mostRows {
		notes, entries = append(notes, fmt.Sprintf("Only the largest %d of %d keys are shown.", mostRows, len(entries))), entries[:mostRows]
	}
	header, fields := []string{"key"}, summaryFields
	if kind == aggregate.Counter {
		header, fields = append(header, "value"), nil
	}
	for _, field := range fields {
		header = append(header, field.name)
	}
	rows := make([][]starlark.Value, len(entries))
	for i, entry := range entries {
		if rows[i] = []starlark.Value{starlark.String(plotLabel(entry.key))}; kind == aggregate.Counter {
			rows[i] = append(rows[i], aggregatedValue(summaryOf(entry)))
		}
		for _, field := range fields {
			rows[i] = append(rows[i], field.get(summaryOf(entry)))
		}
	}
	page := render.NewTable(header, rows).HTML()
	for _, note := range notes {
		page += "\n<p>" + html.EscapeString(note) + "</p>"
	}
	return map[string]string{"text/html": page}, nil
}
