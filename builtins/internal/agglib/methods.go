package agglib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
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
	method("clear()", "Empties the aggregation, as `drain` does, and returns nothing. Updates since the last read go unseen, so use `drain` to report by interval.",
		"a.clear()\nprint(len(a))", func(a *Aggregation, call *api.Call) (starlark.Value, error) {
			_, err := a.drain(call)
			return nil, err
		})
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
	encodings, err := a.encodings(key)
	if err != nil {
		return nil, err
	}
	summaries, err := a.Cells.PerCPU(encodings...)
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
