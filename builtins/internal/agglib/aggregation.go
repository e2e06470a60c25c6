package agglib

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/losses"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/kernel/aggmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// Aggregation is a counter, statistics or a histogram in a script.
type Aggregation struct {
	api.Object
	*Storage
	state     *script.State
	madeAt    images.Time
	KeyCodec  *codec.Codec // nil until a probe has used a key
	observers []drainObserver
}

// A drainObserver is given the entries that each drain takes out of an aggregation.
type drainObserver interface {
	Drained(entries entrylist.List, err error)
}

// Observe adds an observer, until forget is called with it.
func (a *Aggregation) Observe(o drainObserver) { a.observers = append(a.observers, o) }

func (a *Aggregation) Forget(o drainObserver) {
	a.observers = slices.DeleteFunc(a.observers, func(other drainObserver) bool { return other == o })
}

// Storage is the part of an aggregation that the session owns.
type Storage struct {
	Cells  *aggmap.Aggregation
	Losses losses.Seen
}

var (
	_ starlark.IterableMapping = (*Aggregation)(nil)
	_ starlark.Sequence        = (*Aggregation)(nil)
	_ starlark.Container       = (*Aggregation)(nil)
	_ script.LossReporter      = (*Storage)(nil)
)

func newAggregation(call *api.Call, layout aggregate.Layout, entries unpack.Capacity, name string) *Aggregation {
	a := &Aggregation{state: call.State, madeAt: images.Now(), Storage: &Storage{
		Cells:  aggmap.New(layout, name, uint32(entries)),
		Losses: losses.Of(call, layout.Kind.String(), name),
	}}
	a.Object = aggregationClass.Of(a)
	script.OwnWhileHeld(call.State, a.Storage, a)
	return a
}

// Kernel returns the *aggmap.Aggregation, for the compiler.
func (a *Aggregation) Kernel() any { return a.Cells }

// Resource implements script.Handle.
func (a *Aggregation) Resource() io.Closer { return a.Storage }

// Held implements stacks.Holder.
func (a *Storage) Held() any { return a.Cells }

func (a *Storage) Close() error { return a.Cells.Close() }

// UnseenLosses implements script.LossReporter.
func (a *Storage) UnseenLosses() []string {
	if lost, _ := a.Cells.Lost(); lost > a.Losses.Count {
		return []string{a.Losses.What + " " + a.describeLoss(lost) + "; raise max_entries=, drain it more often, or look at .lost"}
	}
	return nil
}

func (a *Storage) describeLoss(lost uint64) string {
	return fmt.Sprintf("lost %d updates to keys that it could not add (it holds %d)", lost, a.Cells.MaxEntries())
}

func (a *Aggregation) context() context.Context { return script.Context(a.state.Running()) }

func (a *Aggregation) PlanKeys() (err error) {
	if a.KeyCodec == nil && a.Cells.Key() != nil {
		a.KeyCodec, err = tracer.CodecSince(a.state, a.Cells.Key(), a.madeAt)
	}
	return err
}

// encodeKey gives nil for None, the key of what was added without one.
func (a *Aggregation) encodeKey(key starlark.Value) ([]byte, error) {
	switch err := a.PlanKeys(); {
	case err != nil, key == starlark.None:
		return nil, err
	case a.KeyCodec == nil:
		return []byte{}, nil // no probe has used a key, so any is unseen
	}
	return entrylist.EncodeKey(a.KeyCodec, key)
}

// encodings lists the ways in which the kernel may hold a key. There is always one.
func (a *Aggregation) encodings(key starlark.Value) ([][]byte, error) {
	raw, err := a.encodeKey(key)
	if err != nil || !stacks.HasOtherKeys(key) {
		return [][]byte{raw}, err
	}
	all := [][]byte{raw}
	entries, err := a.Cells.Entries(a.context())
	for _, entry := range entries {
		if entry.Key == nil || bytes.Equal(entry.Key, raw) {
			continue
		}
		other, err := a.KeyCodec.DecodeKey(entry.Key)
		if err != nil {
			return nil, err
		}
		if same, _ := starlark.Equal(key, other); same {
			all = append(all, entry.Key)
		}
	}
	return all, err
}

func (a *Aggregation) lookup(key starlark.Value) (starlark.Value, bool, error) {
	encodings, err := a.encodings(key)
	if err != nil {
		return nil, false, err
	}
	summary, seen, err := a.Cells.Get(encodings...)
	return aggregatedValue(&summary), seen, err
}

func (a *Aggregation) Get(key starlark.Value) (starlark.Value, bool, error) {
	value, _, err := a.lookup(key)
	return value, err == nil, err
}

func (a *Aggregation) Has(key starlark.Value) (bool, error) {
	_, seen, err := a.lookup(key)
	return seen, err
}

func (a *Aggregation) SetKey(_, _ starlark.Value) error {
	return errors.New("only probes add to an aggregation; for values that the script writes, use maps.hash")
}

// decode orders entries by key. Their values are *Summary, even for a counter.
func (a *Aggregation) decode(raw []aggmap.Entry, err error) (entrylist.List, error) {
	if err = errors.Join(err, a.PlanKeys()); err != nil {
		return nil, err
	}
	entries := make(entrylist.List, len(raw))
	for i := range raw {
		entries[i] = entrylist.Entry{Key: starlark.None, Value: newSummaryValue(&raw[i].Summary)}
		if raw[i].Key != nil {
			if entries[i].Key, err = a.KeyCodec.DecodeKey(raw[i].Key); err != nil {
				return nil, err
			}
		}
	}
	// Keys whose bytes differ can read the same, and must add up.
	merged := entries[:0]
	for _, entry := range entries.Sorted() {
		if last := len(merged) - 1; last >= 0 {
			if same, _ := starlark.Equal(merged[last].Key, entry.Key); same {
				SummaryOf(merged[last]).Merge(SummaryOf(entry))
				continue
			}
		}
		merged = append(merged, entry)
	}
	return merged, nil
}

func SummaryOf(entry entrylist.Entry) *aggregate.Summary { return entry.Value.(*Summary).Data }

// Summaries reads every key in order, with *Summary values.
func (a *Aggregation) Summaries(ctx context.Context) (entrylist.List, error) {
	return a.decode(a.Cells.Entries(ctx))
}

// HeaviestFirst orders summaries by value or count, and ties by key.
func HeaviestFirst(entries entrylist.List) entrylist.List {
	slices.SortStableFunc(entries, func(x, y entrylist.Entry) int { return SummaryOf(y).Value().Cmp(SummaryOf(x).Value()) })
	return entries
}

// ScriptEntries turns the summaries of a counter into ints.
func ScriptEntries(entries entrylist.List) entrylist.List {
	for i, entry := range entries {
		if s := SummaryOf(entry); s.Layout.Kind.Form() == aggregate.Number {
			entries[i].Value = aggregatedValue(s)
		}
	}
	return entries
}

func (a *Aggregation) operand() entrylist.List {
	entries, err := a.Summaries(a.context())
	api.FailOperator(a.state, err)
	return entries
}

func (a *Aggregation) Len() int { return len(a.operand()) }

func (a *Aggregation) Truth() starlark.Bool { return a.Len() > 0 }

func (a *Aggregation) Items() []starlark.Tuple { return ScriptEntries(a.operand()).Tuples() }

func (a *Aggregation) Iterate() starlark.Iterator {
	return starlark.Tuple(a.operand().KeyList()).Iterate()
}

// Plain returns the entries as a dict.
func (a *Aggregation) Plain() (starlark.Value, error) {
	entries, err := a.Summaries(a.context())
	if err != nil {
		return nil, err
	}
	return ScriptEntries(entries).Dict()
}

func (a *Aggregation) String() string {
	layout := a.Cells.Layout()
	entries, err := a.Summaries(a.context())
	if err != nil {
		return fmt.Sprintf("<%s: %v>", layout.Kind, err)
	}
	var text string
	switch {
	case len(entries) == 0 && a.Cells.Key() != nil:
		text = "(no keys)"
	case len(entries) == 0:
		text = (&aggregate.Summary{Layout: layout}).String()
	case a.Cells.Key() == nil:
		text = SummaryOf(entries[0]).String()
	default:
		rows := make([]aggregate.Row, len(entries))
		for i, entry := range HeaviestFirst(entries) {
			rows[i] = aggregate.Row{Label: aggregationLabel(entry.Key), Summary: SummaryOf(entry)}
		}
		text = aggregate.Table(rows, render.Width)
	}
	if lost, _ := a.Cells.Lost(); lost > 0 {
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
	case *stacks.Stack:
		return "\n    " + key.Join("\n    ")
	}
	return render.EscapeLines(key.String())
}

func (a *Aggregation) Checkpoint() func() error {
	keys, restore := a.KeyCodec, a.Cells.Checkpoint()
	return func() error {
		a.KeyCodec = keys
		return restore()
	}
}

func (a *Aggregation) LossNotes() []string {
	if lost, _ := a.Cells.Lost(); lost > 0 {
		return []string{"Incomplete: the aggregation " + a.describeLoss(lost) + "."}
	}
	return nil
}
