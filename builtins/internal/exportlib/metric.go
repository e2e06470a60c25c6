package exportlib

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/metrics"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// exportedMetric is one aggregation of an exporter.
type exportedMetric struct {
	family metrics.Family
	source *agglib.Aggregation
	labels []string
	fitted bool
	err    error // once the series cannot be right, every scrape fails
}

func newExportedMetric(key, value, labels, help, scale starlark.Value) (*exportedMetric, error) {
	name, ok := starlark.AsString(key)
	if !ok {
		return nil, fmt.Errorf("its name is %s, want a string", key.Type())
	}
	if err := metrics.CheckName(name); err != nil {
		return nil, err
	}
	if isLossMetric(name) {
		return nil, errors.New("bpfsh reports losses under that name; pick another")
	}
	source, ok := value.(*agglib.Aggregation)
	if !ok {
		return nil, fmt.Errorf("got %s, want a maps.counter(), maps.stats() or maps.hist()", value.Type())
	}
	if _, err := source.Cells.Lost(); err != nil {
		return nil, err
	}
	text, ok := starlark.AsString(help)
	if !ok && help != starlark.None {
		return nil, fmt.Errorf("its help is %s, want a string", help.Type())
	}
	m := &exportedMetric{source: source}
	m.family = metrics.Family{Name: name, Help: cmp.Or(text, "From "+source.Losses.What+"."), Layout: source.Cells.Layout()}
	if scale != starlark.None {
		if m.family.Scale, _ = starlark.AsFloat(scale); !(m.family.Scale >= 1e-30 && m.family.Scale <= 1e30) {
			return nil, fmt.Errorf("its scale is %s, want a number from 1e-30 to 1e30", scale)
		}
	}
	if labels != starlark.None {
		if err := m.setLabels(labels); err != nil {
			return nil, err
		}
	}
	return m, m.fitKey()
}

func (m *exportedMetric) setLabels(value starlark.Value) error {
	list, ok := value.(starlark.Sequence)
	if !ok {
		return fmt.Errorf("its labels are %s, want a list of names", value.Type())
	}
	for element := range starlark.Elements(list) {
		name, ok := starlark.AsString(element)
		switch err := metrics.CheckName(name); {
		case !ok:
			return fmt.Errorf("a label is %s, want a string", element.Type())
		case err != nil:
			return fmt.Errorf("label %w", err)
		case name == "le" || name == "quantile" || strings.HasPrefix(name, metrics.Reserved):
			return fmt.Errorf("label %q is reserved; pick another", name)
		case slices.Contains(m.labels, name):
			return fmt.Errorf("label %q is given twice", name)
		}
		m.labels = append(m.labels, name)
	}
	return nil
}

// fitKey matches the labels to the key, once a probe has given that a type.
func (m *exportedMetric) fitKey() error {
	if !m.fitted && m.source.Cells.Key() != nil {
		m.fitted, m.family.Limit = true, int(m.source.Cells.MaxEntries())
		m.err = m.labelKey()
	}
	return m.err
}

func (m *exportedMetric) labelKey() error {
	if err := m.source.PlanKeys(); err != nil {
		return err
	}
	key, err := m.source.KeyCodec.DecodeKey(make([]byte, m.source.KeyCodec.Size()))
	if err != nil {
		return err
	}
	parts := keyParts(key)
	switch {
	case slices.ContainsFunc(parts, func(part starlark.Value) bool { _, isStack := part.(*stacks.Stack); return isStack }):
		return errors.New("a stack cannot be a label; use export.pprof for it")
	case m.labels == nil && len(parts) == 1:
		m.labels = []string{"key"}
	case m.labels == nil:
		for i := range parts {
			m.labels = append(m.labels, fmt.Sprint("key", i))
		}
	case len(m.labels) != len(parts):
		return fmt.Errorf("it has %d labels, and its keys need %d", len(m.labels), len(parts))
	}
	return nil
}

func keyParts(key starlark.Value) (parts []starlark.Value) {
	tuple, ok := key.(starlark.Tuple)
	if !ok {
		return []starlark.Value{key}
	}
	for _, element := range tuple {
		parts = append(parts, keyParts(element)...)
	}
	return parts
}

func (m *exportedMetric) labelsOf(key starlark.Value) (labels metrics.Labels) {
	if key == starlark.None {
		return ""
	}
	empty := true
	for i, part := range keyParts(key) {
		text, isString := starlark.AsString(part)
		if !isString {
			text = part.String()
		}
		labels, empty = labels.With(m.labels[i], text), empty && text == ""
	}
	if empty {
		return metrics.EmptyKey
	}
	return labels
}

func (m *exportedMetric) series(entries entrylist.List) ([]metrics.Series, error) {
	if err := m.fitKey(); err != nil {
		return nil, err
	}
	var series []metrics.Series
	if m.source.Cells.UsedUnkeyed() { // a zero from the start lets rate() see the first event
		series = append(series, metrics.Series{Summary: &aggregate.Summary{Layout: m.family.Layout}})
	}
	for _, entry := range entries {
		series = append(series, metrics.Series{Labels: m.labelsOf(entry.Key), Summary: agglib.SummaryOf(entry)})
	}
	return series, nil
}

func (m *exportedMetric) read(ctx context.Context) ([]metrics.Series, error) {
	if m.source.Cells.Closed() {
		return nil, m.err
	}
	entries, err := m.source.Summaries(ctx)
	if err != nil {
		return nil, err
	}
	return m.series(entries)
}

// Drained takes over entries that are leaving the aggregation.
func (m *exportedMetric) Drained(entries entrylist.List, err error) {
	series, seriesErr := m.series(entries)
	m.family.Keep(series)
	m.err = cmp.Or(seriesErr, err)
}
