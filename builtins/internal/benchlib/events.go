package benchlib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/perflib"
	"github.com/bpfsh/bpfsh/internal/bench"
	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var costClass = api.NewClass[*costValue](api.Doc{
	Signature: "cost",
	Text:      "What a variant costs in one of the `events` of a comparison, for one operation.",
	Example: `result = bench.compare(bench.pingpong(), {"nothing": lambda: None}, rounds = 6, events = "context-switches")
cost = result["nothing"].events["context-switches"]
print(cost.count, cost.added, cost.low, cost.high)`,
})

type costValue struct {
	api.Object
	count float64
	added stats.Estimate
}

func newCost(samples, reference []float64) *costValue {
	c := &costValue{count: stats.Summarize(samples).Median, added: stats.Difference(samples, reference)}
	c.Object = costClass.Of(c)
	return c
}

func (c *costValue) String() string {
	return fmt.Sprintf("<cost: %.2f, %+.2f (%+.2f to %+.2f)>", c.count, c.added.Median, c.added.Low, c.added.High)
}

func declareCost() {
	attr := func(name, text string, get func(*costValue) starlark.Value) {
		costClass.Attr(api.Doc{Signature: name, Text: text}, func(c *costValue) (starlark.Value, error) { return get(c), nil })
	}
	attr("count", "The median over the rounds.", func(c *costValue) starlark.Value { return starlark.Float(c.count) })
	attr("added", "The median over the rounds of the difference from that round's baseline.",
		func(c *costValue) starlark.Value { return starlark.Float(c.added.Median) })
	attr("low", "The low end of the 95% confidence interval of `added`.", func(c *costValue) starlark.Value { return starlark.Float(c.added.Low) })
	attr("high", "The high end of that interval.", func(c *costValue) starlark.Value { return starlark.Float(c.added.High) })
	attr("significant", "Whether the interval excludes zero.", func(c *costValue) starlark.Value { return starlark.Bool(c.added.Significant()) })
}

// eventsArg names events as perf.open does.
type eventsArg struct{ bench.Events }

func (a *eventsArg) Unpack(value starlark.Value) error {
	groups, err := perflib.EventGroups(value)
	if err != nil {
		return err
	}
	for _, names := range groups {
		group := make([]perfevent.Event, len(names))
		for i, name := range names {
			if group[i], err = perfevent.Lookup(name); err != nil {
				return err
			}
		}
		a.Events = append(a.Events, group)
	}
	return nil
}
