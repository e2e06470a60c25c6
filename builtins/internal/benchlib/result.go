package benchlib

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bench"
	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/output/plot"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

var comparisonClass = api.NewClass[*Comparison](api.Doc{
	Signature: "comparison",
	Text: "What `bench.compare` measured. It prints as a table. `result[name]` is the timing of a variant or of `\"baseline\"`, " +
		"and iteration gives the names.",
	Example: exampleComparison + "for name in result:\n    print(name, result[name].ns)",
})

var timingClass = api.NewClass[*timingValue](api.Doc{
	Signature: "timing",
	Text:      "One row of a comparison, in nanoseconds for one operation. The figures are None for a variant that is unsupported.",
	Example:   exampleComparison + "row = result[\"count\"]\nprint(row.added_ns, row.low, row.high, row.significant)",
})

func declareResult() {
	comparisonClass.Attr(api.Doc{Signature: "emulated", Text: "Whether the CPU was emulated, so that the times say nothing of a real one."},
		func(c *Comparison) (starlark.Value, error) { return starlark.Bool(c.Emulated), nil })
	comparisonClass.Method(api.Doc{
		Signature: "against(name)",
		Text:      "The same measurements, with what each row adds reckoned from this variant instead of the baseline.",
		Example:   exampleComparison + `print(result.against("count")["baseline"].added_ns)`,
	}, func(c *Comparison, call *api.Call) (starlark.Value, error) {
		var name string
		if err := call.Unpack(&name); err != nil {
			return nil, err
		}
		row, err := c.row(name)
		if err != nil {
			return nil, err
		}
		if row.Unsupported != "" {
			return nil, fault.Unsupportedf("%q was not measured: %s", name, row.Unsupported)
		}
		return newComparison(c.Experiment, row.Variant), nil
	})

	attr := func(name, text string, get func(*timingValue) starlark.Value) {
		timingClass.Attr(api.Doc{Signature: name, Text: text}, func(t *timingValue) (starlark.Value, error) { return get(t), nil })
	}
	figure := func(name, text string, get func(*timingValue) float64) {
		attr(name, text, func(t *timingValue) starlark.Value {
			if t.Unsupported != "" {
				return starlark.None
			}
			return starlark.Float(get(t))
		})
	}
	figure("ns", "The median over the rounds.", func(t *timingValue) float64 { return t.ns })
	figure("added_ns", "The median over the rounds of the difference from that round's baseline.", func(t *timingValue) float64 { return t.added.Median })
	figure("low", "The low end of the 95% confidence interval of `added_ns`.", func(t *timingValue) float64 { return t.added.Low })
	figure("high", "The high end of that interval.", func(t *timingValue) float64 { return t.added.High })
	attr("name", "The variant's name.", func(t *timingValue) starlark.Value { return starlark.String(t.Name) })
	attr("significant", "Whether the interval excludes zero. For a variant that does nothing, that happens at most 1 time in 20.",
		func(t *timingValue) starlark.Value { return starlark.Bool(t.added.Significant()) })
	attr("calls", "How many operations ran while the variant was set up, warm-up included: what its probes should have seen.",
		func(t *timingValue) starlark.Value { return starlark.MakeInt(t.Calls) })
	attr("samples", "The time of one operation in each round.", func(t *timingValue) starlark.Value {
		samples := make([]starlark.Value, len(t.Samples))
		for i, sample := range t.Samples {
			samples[i] = starlark.Float(sample)
		}
		return starlark.NewList(samples)
	})
	timingClass.Attr(api.Doc{Signature: "events", Text: "`{name: cost}` for the `events` of the comparison."}, func(t *timingValue) (starlark.Value, error) {
		costs := starlark.NewDict(len(t.costs))
		for i, cost := range t.costs {
			if err := costs.SetKey(starlark.String(t.events[i]), cost); err != nil {
				return nil, err
			}
		}
		return costs, nil
	})
	attr("unsupported", "What this kernel or these privileges lack for the variant, or None.", func(t *timingValue) starlark.Value {
		if t.Unsupported == "" {
			return starlark.None
		}
		return starlark.String(t.Unsupported)
	})
}

type Comparison struct {
	api.Object
	*bench.Experiment
	reference *bench.Variant
	rows      []*timingValue
}

type timingValue struct {
	api.Object
	*bench.Variant
	ns     float64
	added  stats.Estimate
	events []string
	costs  []*costValue // of each event
}

var (
	_ starlark.IterableMapping = (*Comparison)(nil)
	_ api.Plain                = (*Comparison)(nil)
	_ api.Rich                 = (*Comparison)(nil)
)

func newComparison(e *bench.Experiment, reference *bench.Variant) *Comparison {
	c := &Comparison{Experiment: e, reference: reference}
	c.Object = comparisonClass.Of(c)
	for _, variant := range e.Variants {
		row := &timingValue{Variant: variant, events: e.Events.Names()}
		row.Object = timingClass.Of(row)
		if variant.Unsupported == "" {
			row.ns, row.added = stats.Summarize(variant.Samples).Median, stats.Difference(variant.Samples, reference.Samples)
			for _, event := range row.events {
				row.costs = append(row.costs, newCost(variant.Counts[event], reference.Counts[event]))
			}
		}
		c.rows = append(c.rows, row)
	}
	return c
}

// Interval is what a baseline keeps of it.
func (t *timingValue) Interval() (stats.Estimate, error) {
	if t.Unsupported != "" {
		return t.added, fault.Unsupportedf("%q was not measured: %s", t.Name, t.Unsupported)
	}
	return t.added, nil
}

func (t *timingValue) String() string {
	if t.Unsupported != "" {
		return fmt.Sprintf("<timing %q: unsupported>", t.Name)
	}
	return fmt.Sprintf("<timing %q: %.1f ns, %+.1f (%+.1f to %+.1f)>", t.Name, t.ns, t.added.Median, t.added.Low, t.added.High)
}

func (c *Comparison) row(name string) (*timingValue, error) {
	var names []string
	for _, row := range c.rows {
		if row.Name == name {
			return row, nil
		}
		names = append(names, row.Name)
	}
	return nil, fmt.Errorf("no variant %q%s", name, fault.Suggest(name, names))
}

func (c *Comparison) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, ok := starlark.AsString(key)
	if !ok {
		return nil, false, nil
	}
	row, err := c.row(name)
	return row, err == nil, err
}

func (c *Comparison) Len() int { return len(c.rows) }

func (c *Comparison) Items() (items []starlark.Tuple) {
	for _, row := range c.rows {
		items = append(items, starlark.Tuple{starlark.String(row.Name), row})
	}
	return items
}

func (c *Comparison) Iterate() starlark.Iterator {
	var names starlark.Tuple
	for _, row := range c.rows {
		names = append(names, starlark.String(row.Name))
	}
	return names.Iterate()
}

func (c *Comparison) table() *render.Table {
	rounded := func(x float64) starlark.Value { return starlark.Float(math.Round(x*100)/100 + 0) } // -0 + 0 is 0
	columns := []string{"variant", "ns", "added", "low", "high", "verdict"}
	firstEvent := len(columns)
	for _, event := range c.Events.Names() {
		columns = append(columns, event, "added "+event)
	}
	var lines [][]starlark.Value
	for _, row := range c.rows {
		line := make([]starlark.Value, len(columns))
		line[0] = starlark.String(row.Name)
		switch {
		case row.Unsupported != "":
			line[5] = starlark.String("unsupported")
		case row.Variant == c.reference:
			line[1] = rounded(row.ns)
		default:
			line[1], line[2], line[3], line[4] = rounded(row.ns), rounded(row.added.Median), rounded(row.added.Low), rounded(row.added.High)
			if line[5] = starlark.String("within noise"); row.added.Significant() {
				line[5] = starlark.String("significant")
			}
		}
		for i, cost := range row.costs {
			if line[firstEvent+2*i] = rounded(cost.count); row.Variant != c.reference {
				line[firstEvent+2*i+1] = rounded(cost.added.Median)
			}
		}
		lines = append(lines, line)
	}
	return render.NewTable(columns, lines)
}

// notes are the lines that go under the table.
func (c *Comparison) notes() []string {
	notes := []string{fmt.Sprintf("Medians of %d rounds, in %s time for one %s; low to high is the 95%% interval of added.",
		c.Rounds, c.Load.Clock, c.Load.Operation)}
	if c.Emulated {
		notes = append(notes, "These times are emulated, and say nothing of a real CPU.")
	}
	for _, row := range c.rows {
		if row.Unsupported != "" && !slices.Contains(notes, row.Unsupported) {
			notes = append(notes, row.Unsupported)
		}
	}
	for i, note := range notes {
		notes[i] = render.Escape(note)
	}
	return notes
}

func (c *Comparison) String() string {
	return c.table().String() + "\n" + strings.Join(c.notes(), "\n")
}

func (c *Comparison) Rich() (map[string]string, error) {
	page := c.table().HTML()
	for _, note := range c.notes() {
		page += "\n<p>" + html.EscapeString(note) + "</p>"
	}
	return map[string]string{"text/html": page}, nil
}

func (c *Comparison) Plain() (starlark.Value, error) {
	var rows []starlark.Value
	for _, row := range c.rows {
		rows = append(rows, row)
	}
	plain := starlark.NewDict(6)
	for _, field := range []struct {
		name  starlark.String
		value starlark.Value
	}{
		{"operation", starlark.String(c.Load.Operation)},
		{"clock", starlark.String(c.Load.Clock)},
		{"emulated", starlark.Bool(c.Emulated)},
		{"against", starlark.String(c.reference.Name)},
		{"rows", starlark.NewList(rows)},
	} {
		if err := plain.SetKey(field.name, field.value); err != nil {
			return nil, err
		}
	}
	return plain, nil
}

func (c *Comparison) Draw(title string) string {
	var bars []plot.Bar
	axis, noise := "", false
	for _, row := range c.rows {
		switch added := row.added; {
		case row.Variant == c.reference:
			axis = fmt.Sprintf("ns added to %s (%.1f ns)", row.Name, row.ns)
		case row.Unsupported != "":
			bars = append(bars, plot.Bar{Label: row.Name, Text: "unsupported", Missing: true})
		default:
			bar := plot.Bar{Label: row.Name, Value: added.Median, Faint: !added.Significant()}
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
