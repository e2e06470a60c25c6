package agglib

import (
	"fmt"
	"html"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/plot"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

var _, _ api.Rich = (*Aggregation)(nil), (*Summary)(nil)

// OneLineLabel is a key on one line.
func OneLineLabel(key starlark.Value) string {
	switch key := key.(type) {
	case *stacks.Stack:
		return key.OneLine()
	case starlark.Tuple:
		parts := make([]string, len(key))
		for i, part := range key {
			parts[i] = OneLineLabel(part)
		}
		return strings.Join(parts, ", ")
	}
	return aggregationLabel(key)
}

func DrawHistograms(entries entrylist.List, unit string, caption plot.Caption) string {
	rows := make([]aggregate.Row, len(entries))
	for i, entry := range entries {
		if rows[i].Summary = SummaryOf(entry); len(entries) > 1 || entry.Key != starlark.None {
			rows[i].Label = OneLineLabel(entry.Key)
		}
	}
	return plot.Hist(rows, unit, caption)
}

// Rich draws a histogram.
func (v *Summary) Rich() (map[string]string, error) {
	if v.Data.Layout.Kind.Form() != aggregate.Distribution {
		return nil, nil
	}
	return map[string]string{"image/svg+xml": plot.Hist([]aggregate.Row{{Summary: v.Data}}, "", plot.Caption{})}, nil
}

// Rich draws histograms, and makes a table of anything else.
func (a *Aggregation) Rich() (map[string]string, error) {
	entries, err := a.Summaries(a.context())
	if err != nil {
		return nil, err
	}
	kind, notes := a.Cells.Layout().Kind, a.LossNotes()
	if HeaviestFirst(entries); kind.Form() == aggregate.Distribution {
		return map[string]string{"image/svg+xml": DrawHistograms(entries, "", plot.Caption{Notes: notes})}, nil
	}
	const mostRows = 1000
	if len(entries) > mostRows {
		notes, entries = append(notes, fmt.Sprintf("Only the largest %d of %d keys are shown.", mostRows, len(entries))), entries[:mostRows]
	}
	header, fields := []string{"key"}, kind.Fields()
	if kind.Form() == aggregate.Number {
		header = append(header, "value")
	}
	for _, field := range fields {
		header = append(header, field.Name)
	}
	rows := make([][]starlark.Value, len(entries))
	for i, entry := range entries {
		if rows[i] = []starlark.Value{starlark.String(OneLineLabel(entry.Key))}; kind.Form() == aggregate.Number {
			rows[i] = append(rows[i], aggregatedValue(SummaryOf(entry)))
		}
		for _, field := range fields {
			rows[i] = append(rows[i], fieldValue(field, SummaryOf(entry)))
		}
	}
	page := render.NewTable(header, rows).HTML()
	for _, note := range notes {
		page += "\n<p>" + html.EscapeString(note) + "</p>"
	}
	return map[string]string{"text/html": page}, nil
}
