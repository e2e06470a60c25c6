package agglib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Example feeds three samples, under two keys, to the aggregation a.
func Example(constructor, then string) string {
	return "a = maps." + constructor + `
feed = program(lambda ctx: a[ctx.arg0].add(ctx.arg1), "rawtracepoint")
for key, n in [(1, 10), (1, 70), (2, 5)]:
    feed.run(args = [key, n])
` + then
}

var aggregationClass = api.NewClass[*Aggregation](api.Doc{
	Signature: "aggregation",
	Text: "A counter, statistics or a histogram: per-CPU in the kernel, and merged when read. It reads like a dict, " +
		"but an unseen key is empty. What probes add without a key has the key None.",
	Example: Example("stats()", "print(a[1].mean, 3 in a, len(a))\nprint(a)"),
})

func declareMethods() {
	const capacity = " `max_entries` is the most keys that it holds between drains."
	for kind, doc := range map[aggregate.Kind]api.Doc{
		aggregate.Counter: {
			Text: "Sums, as ints. In a probe: `c[key] += n`, or `c.add(n)`.",
			Example: `calls = maps.counter()
def count(ctx):
    calls[ctx.arg0] += 1
program(count, "rawtracepoint").run(args = [7])
print(calls[7])`,
		},
		aggregate.Stats: {
			Text:    "The count, sum, minimum, maximum and mean of samples. In a probe: `s[key].add(v)`, or `s.add(v)`.",
			Example: Example("stats()", "print(a)"),
		},
	} {
		doc.Signature, doc.Text = kind.String()+"(max_entries=None, name=None)", doc.Text+capacity
		modules.Maps.Func(doc, func(call *api.Call) (starlark.Value, error) {
			var entries unpack.Capacity
			var name string
			if err := call.Unpack(&entries, &name); err != nil {
				return nil, err
			}
			return newAggregation(call, aggregate.Layout{Kind: kind}, entries, name), nil
		})
	}
	modules.Maps.Func(api.Doc{
		Signature: "hist(precision=0, linear=None, max_entries=None, name=None)",
		Text: "Statistics with buckets and percentiles. In a probe: `h[key].add(v)`, or `h.add(v)`. Each power of two has " +
			"2^`precision` buckets (0 to 5). `linear=(low, high, step)` gives even buckets instead, and one beyond each end." + capacity,
		Example: Example("hist()", "print(a)"),
	}, newHist)

	method := func(signature, text, then string, run func(*Aggregation, *api.Call) (starlark.Value, error)) {
		aggregationClass.Method(api.Doc{Signature: signature, Text: text, Example: Example("stats()", then)}, run)
	}
	lister := func(name, text string, list func(entrylist.List) []starlark.Value) {
		method(name+"()", text, "print(a."+name+"())", func(a *Aggregation, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			entries, err := a.Summaries(call.Context())
			return starlark.NewList(list(ScriptEntries(entries))), err
		})
	}
	lister("keys", "The keys, in order.", entrylist.List.KeyList)
	lister("values", "The values, in order of key.", entrylist.List.ValueList)
	lister("items", "The (key, value) pairs, in order of key.", entrylist.List.ItemList)
	method("total()", "One value for all keys together, with what was added without a key.", "print(a.total())", (*Aggregation).total)
	method("top(n=10)", "The `n` (key, value) pairs with the largest values, or the most samples, largest first.", "print(a.top(1))", (*Aggregation).top)
	method("per_cpu(key=None)", "The value of `key` on each possible CPU, indexed by CPU id.", "print(a.per_cpu(1))", (*Aggregation).perCPU)
	method("drain()", "Empties the aggregation and returns a dict of what it held. Each update is in exactly one drain. "+
		"If a probe adds without a key, the dict always has the key None.", "print(a.drain(), a.drain())", (*Aggregation).drain)
	method("add(n=1)", "In a probe, adds an amount to a counter, or a sample to statistics or a histogram.", "print(a.total())",
		func(*Aggregation, *api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes })
	method("close()", "Releases the aggregation now.", "a.close()", func(a *Aggregation, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, call.Release(a)
	})
	aggregationClass.Attr(api.Doc{
		Signature: "lost",
		Text:      "How many updates were dropped because their key could not be added. A drain does not reset it.",
		Example:   Example("stats(max_entries = 1)", "print(a.lost)"),
	}, func(a *Aggregation) (starlark.Value, error) { return a.Losses.Look(a.Cells.Lost()) })
	aggregationClass.Attr(api.Doc{
		Signature: "max_entries",
		Text:      "The most keys that it holds, or None until a probe uses a key.",
		Example:   Example("hist()", "print(a.max_entries)"),
	}, func(a *Aggregation) (starlark.Value, error) {
		if n := a.Cells.MaxEntries(); n > 0 {
			return starlark.MakeUint(uint(n)), nil
		}
		return starlark.None, nil
	})
}

func newHist(call *api.Call) (starlark.Value, error) {
	var precision int
	var linear histBoundsArg
	var entries unpack.Capacity
	var name string
	if err := call.Unpack(&precision, &linear, &entries, &name); err != nil {
		return nil, err
	}
	layout, err := aggregate.LogHist(precision)
	switch {
	case linear != nil && precision != 0:
		err = errors.New("a histogram takes precision= or linear=, not both")
	case linear != nil:
		layout, err = aggregate.LinearHist(linear[0], linear[1], linear[2])
	}
	if err != nil {
		return nil, err
	}
	return newAggregation(call, layout, entries, name), nil
}

type histBoundsArg []int64

func (a *histBoundsArg) Unpack(value starlark.Value) error {
	bounds, ok := value.(starlark.Indexable)
	if !ok || bounds.Len() != 3 || value.Type() == "range" {
		return fmt.Errorf("got %s, want (low, high, step)", value)
	}
	*a = make(histBoundsArg, 3)
	for i, name := range []string{"low", "high", "step"} {
		if err := starlark.AsInt(bounds.Index(i), &(*a)[i]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (a *Aggregation) total(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	total, err := a.Cells.Total(call.Context())
	return aggregatedValue(&total), err
}

func (a *Aggregation) top(call *api.Call) (starlark.Value, error) {
	n := 10
	if err := call.Unpack(&n); err != nil {
		return nil, err
	}
	if n < 0 {
		return nil, fmt.Errorf("n is %d, and must not be negative", n)
	}
	entries, err := a.Summaries(call.Context())
	return starlark.NewList(ScriptEntries(HeaviestFirst(entries)[:min(n, len(entries))]).ItemList()), err
}

func (a *Aggregation) perCPU(call *api.Call) (starlark.Value, error) {
	var key starlark.Value = starlark.None
	if err := call.Unpack(&key); err != nil {
		return nil, err
	}
	if key == starlark.None && a.Cells.Key() != nil && !a.Cells.UsedUnkeyed() {
		return nil, errors.New("probes add to this aggregation by key; say which")
	}
	raw, err := a.encodeKey(key)
	if err != nil {
		return nil, err
	}
	summaries, err := a.Cells.PerCPU(raw)
	values := make([]starlark.Value, len(summaries))
	for cpu := range summaries {
		values[cpu] = aggregatedValue(&summaries[cpu])
	}
	return starlark.NewList(values), err
}

func (a *Aggregation) drain(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	entries, err := a.decode(a.Cells.Drain())
	for _, observer := range a.observers {
		observer.Drained(entries, err)
	}
	if err != nil {
		return nil, err
	}
	return ScriptEntries(entries).Dict()
}
