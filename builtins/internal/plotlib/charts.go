package plotlib

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/benchlib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/exportlib"
	"github.com/bpfsh/bpfsh/builtins/internal/tablelib"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/plot"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

func declareCharts() {
	plotModule.Func(api.Doc{
		Signature: "hist(h, title=None, unit=None)",
		Text:      "Draws a histogram. For `maps.hist` with keys, or a dict of histograms, it draws one for each key over the same buckets. `unit` names the samples' axis.",
		Example:   agglib.Example("hist()", `plot.hist(a, unit = "bytes").save("sizes.svg")`),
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
	entries, notes := entrylist.List{{Key: starlark.None, Value: h}}, []string(nil)
	if _, many := h.(starlark.Iterable); many {
		var err error
		if entries, notes, err = exportlib.PairsOf(call, h); err != nil {
			return nil, err
		}
	}
	for _, entry := range entries {
		if s, ok := entry.Value.(*agglib.Summary); !ok || s.Data.Layout.Kind.Form() != aggregate.Distribution {
			return nil, fmt.Errorf("got %s, want a histogram from maps.hist; plot.bars draws numbers", entry.Value.Type())
		} else if s.Data.Layout != agglib.SummaryOf(entries[0]).Layout {
			return nil, errors.New("the histograms have different buckets; plot each alone")
		}
	}
	if _, unordered := h.(*agglib.Aggregation); unordered {
		agglib.HeaviestFirst(entries)
	}
	return newPicture(agglib.DrawHistograms(entries, unit, plot.Caption{Title: title, Notes: notes})), nil
}

func plotBars(call *api.Call) (starlark.Value, error) {
	var input starlark.Value
	var title, unit string
	if err := call.Unpack(&input, &title, &unit); err != nil {
		return nil, err
	}
	if table, ok := input.(*tablelib.Table); ok {
		input, _ = table.Plain() // it cannot fail
	}
	rows, ok := input.(starlark.Iterable)
	if !ok {
		return nil, fmt.Errorf("got %s, want a counter, a dict, a list of rows, a table or a comparison", input.Type())
	}
	if c, ok := rows.(*benchlib.Comparison); ok {
		return newPicture(c.Draw(title)), nil
	}
	var notes []string
	list := slices.Collect(starlark.Elements(rows))
	if _, keyed := rows.(starlark.IterableMapping); keyed {
		entries, lost, err := exportlib.PairsOf(call, rows)
		if err != nil {
			return nil, err
		}
		list, notes = entries.ItemList(), lost
	}
	bars := make([]plot.Bar, len(list))
	for i, row := range list {
		var err error
		if bars[i], err = barOf(row); err != nil {
			return nil, fmt.Errorf("row %d: %w", i, err)
		}
	}
	if _, unordered := rows.(*agglib.Aggregation); unordered {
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
	bar.Label, bar.HasInterval = agglib.OneLineLabel(cells[0]), len(cells) == 4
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
			series[i].Name = agglib.OneLineLabel(line[0])
		}
		var err error
		if series[i].Points, err = pointsOf(line[1]); err != nil {
			return nil, fmt.Errorf("line %s: %w", cmp.Or(series[i].Name, "1"), err)
		}
	}
	caption := plot.Caption{Title: title}
	if a, ok := input.(*agglib.Aggregation); ok {
		caption.Notes = a.LossNotes()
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
