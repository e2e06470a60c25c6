package builtins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/kernel/aggmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// aggregationValue is a counter, statistics or a histogram in a script.
type aggregationValue struct {
	api.Object
	*openAggregation
	state   *script.State
	madeAt  images.Time
	keys    *codec.Codec // nil until a probe has used a key
	exports []*exportedMetric
}

// openAggregation is the part of an aggregation that the session owns.
type openAggregation struct {
	storage *aggmap.Aggregation
	losses  mapLosses
}

var (
	_ starlark.IterableMapping = (*aggregationValue)(nil)
	_ starlark.Sequence        = (*aggregationValue)(nil)
	_ starlark.Container       = (*aggregationValue)(nil)
	_ script.LossReporter      = (*openAggregation)(nil)
)

func newAggregation(call *api.Call, layout aggregate.Layout, entries mapEntriesArg, name string) *aggregationValue {
	a := &aggregationValue{state: call.State, madeAt: images.Now(), openAggregation: &openAggregation{
		storage: aggmap.New(layout, name, uint32(entries)),
		losses:  newMapLosses(call, layout.Kind.String(), name),
	}}
	a.Object = aggregationClass.Of(a)
	script.OwnWhileHeld(call.State, a.openAggregation, a)
	return a
}

// Kernel returns the *aggmap.Aggregation, for the compiler.
func (a *aggregationValue) Kernel() any { return a.storage }

// Resource implements script.Handle.
func (a *aggregationValue) Resource() io.Closer { return a.openAggregation }

func (a *openAggregation) Close() error { return a.storage.Close() }

// UnseenLosses implements script.LossReporter.
func (a *openAggregation) UnseenLosses() []string {
	if lost, _ := a.storage.Lost(); lost > a.losses.seen {
		return []string{a.losses.what + " " + a.describeLoss(lost) + "; raise max_entries=, drain it more often, or look at .lost"}
	}
	return nil
}

func (a *openAggregation) describeLoss(lost uint64) string {
	return fmt.Sprintf("lost %d updates to keys that it could not add (it holds %d)", lost, a.storage.MaxEntries())
}

func (a *aggregationValue) context() context.Context { return script.Context(a.state.Running()) }

func (a *aggregationValue) plan() (err error) {
	if a.keys == nil && a.storage.Key() != nil {
		a.keys, err = codecSince(a.state, a.storage.Key(), a.madeAt)
	}
	return err
}

// encodeKey gives nil for None, the key of what was added without one.
func (a *aggregationValue) encodeKey(key starlark.Value) ([]byte, error) {
	switch err := a.plan(); {
	case err != nil, key == starlark.None:
		return nil, err
	case a.keys == nil:
		return []byte{}, nil // no probe has used a key, so any is unseen
	}
	return encodeMapKey(a.keys, key)
}

func (a *aggregationValue) lookup(key starlark.Value) (starlark.Value, bool, error) {
	raw, err := a.encodeKey(key)
	if err != nil {
		return nil, false, err
	}
	summary, seen, err := a.storage.Get(raw)
	return aggregatedValue(&summary), seen, err
}

func (a *aggregationValue) Get(key starlark.Value) (starlark.Value, bool, error) {
	value, _, err := a.lookup(key)
	return value, err == nil, err
}

func (a *aggregationValue) Has(key starlark.Value) (bool, error) {
	_, seen, err := a.lookup(key)
	return seen, err
}

func (a *aggregationValue) SetKey(_, _ starlark.Value) error {
	return errors.New("only probes add to an aggregation; for values that the script writes, use maps.hash")
}

// decode orders entries by key. Their values are *summaryValue, even for a counter.
func (a *aggregationValue) decode(raw []aggmap.Entry, err error) (mapEntries, error) {
	if err = errors.Join(err, a.plan()); err != nil {
		return nil, err
	}
	entries := make(mapEntries, len(raw))
	for i := range raw {
		entries[i] = mapEntry{starlark.None, newSummaryValue(&raw[i].Summary)}
		if raw[i].Key != nil {
			if entries[i].key, err = a.keys.DecodeKey(raw[i].Key); err != nil {
				return nil, err
			}
		}
	}
	// Keys whose bytes differ can read the same, and must add up.
	merged := entries[:0]
	for _, entry := range entries.sorted() {
		if last := len(merged) - 1; last >= 0 {
			if same, _ := starlark.Equal(merged[last].key, entry.key); same {
				summaryOf(merged[last]).Merge(summaryOf(entry))
				continue
			}
		}
		merged = append(merged, entry)
	}
	return merged, nil
}

func summaryOf(entry mapEntry) *aggregate.Summary { return entry.value.(*summaryValue).summary }

// summaries reads every key in order, with *summaryValue values.
func (a *aggregationValue) summaries(ctx context.Context) (mapEntries, error) {
	return a.decode(a.storage.Entries(ctx))
}

// heaviestFirst orders summaries by value or count, and ties by key.
func heaviestFirst(entries mapEntries) mapEntries {
	slices.SortStableFunc(entries, func(x, y mapEntry) int { return summaryOf(y).Weight().Cmp(summaryOf(x).Weight()) })
	return entries
}

// scriptEntries turns the summaries of a counter into ints.
func scriptEntries(entries mapEntries) mapEntries {
	for i, entry := range entries {
		if s := summaryOf(entry); s.Layout.Kind == aggregate.Counter {
			entries[i].value = aggregatedValue(s)
		}
	}
	return entries
}

func (a *aggregationValue) operand() mapEntries {
	entries, err := a.summaries(a.context())
	failOperator(a.state, err)
	return entries
}

func (a *aggregationValue) Len() int                { return len(a.operand()) }
func (a *aggregationValue) Truth() starlark.Bool    { return a.Len() > 0 }
func (a *aggregationValue) Items() []starlark.Tuple { return scriptEntries(a.operand()).tuples() }

func (a *aggregationValue) Iterate() starlark.Iterator {
	return starlark.Tuple(a.operand().keyList()).Iterate()
}

// Plain returns the entries as a dict.
func (a *aggregationValue) Plain() (starlark.Value, error) {
	entries, err := a.summaries(a.context())
	if err != nil {
		return nil, err
	}
	return scriptEntries(entries).dict()
}

func (a *aggregationValue) String() string {
	layout := a.storage.Layout()
	entries, err := a.summaries(a.context())
	if err != nil {
		return fmt.Sprintf("<%s: %v>", layout.Kind, err)
	}
	var text string
	switch {
	case len(entries) == 0 && a.storage.Key() != nil:
		text = "(no keys)"
	case len(entries) == 0:
		text = (&aggregate.Summary{Layout: layout}).String()
	case a.storage.Key() == nil:
		text = summaryOf(entries[0]).String()
	default:
		rows := make([]aggregate.Row, len(entries))
		for i, entry := range heaviestFirst(entries) {
			rows[i] = aggregate.Row{Label: aggregationLabel(entry.key), Summary: summaryOf(entry)}
		}
		text = aggregate.Table(rows, render.Width)
	}
	if lost, _ := a.storage.Lost(); lost > 0 {
		text += "\n(" + a.describeLoss(lost) + ")"
	}
	return text
}

// aggregationLabel shows a key with its strings inert. Only a stack takes several lines.
func aggregationLabel(key starlark.Value) string {
	switch key := key.(type) {
	case starlark.NoneType:
		return "(no key)"
	case starlark.String:
		if key == "" {
			return `""`
		}
		return render.Escape(string(key))
	case starlark.Tuple:
		label := ""
		for i, element := range key {
			part := aggregationLabel(element)
			if i > 0 && !strings.HasPrefix(part, "\n") {
				label += ", "
			} else if i > 0 {
				label += ","
			}
			label += part
		}
		return label
	case *stackValue:
		return "\n    " + key.join("\n    ")
	}
	return render.EscapeLines(key.String())
}
