package perflib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var readingClass = api.NewClass[*reading](api.Doc{
	Signature: "perf.reading",
	Text:      "A count, with what is needed to correct it when events take turns on the hardware.",
	Example:   perfExample + "print(faults.read())",
})

func declareReading() {
	attr := func(name, text string, get func(*reading) starlark.Value) {
		readingClass.Attr(api.Doc{Signature: name, Text: text, Example: perfExample + "print(faults.read()." + name + ")"},
			func(r *reading) (starlark.Value, error) { return get(r), nil })
	}
	attr("value", "What was counted.", func(r *reading) starlark.Value { return starlark.MakeUint64(r.total.Value) })
	attr("enabled", "The nanoseconds for which the count was wanted.", func(r *reading) starlark.Value { return starlark.MakeUint64(r.total.Enabled) })
	attr("running", "The nanoseconds for which it was counted.", func(r *reading) starlark.Value { return starlark.MakeUint64(r.total.Running) })
	attr("scaled", "The estimate: the sum of `value * enabled / running` for each CPU or thread, or None if the event never had its turn. "+
		"Where the PMU gives the event a scale, that applies too, and this is a float.", (*reading).scaled)
	attr("unit", "The unit of `scaled` that the PMU gives, such as `Joules`, or None.", func(r *reading) starlark.Value {
		if r.unit.Name == "" {
			return starlark.None
		}
		return starlark.String(r.unit.Name)
	})
}

type reading struct {
	api.Object
	total perfevent.Total
	unit  perfevent.Unit
}

func newReading(total perfevent.Total, unit perfevent.Unit) *reading {
	r := &reading{total: total, unit: unit}
	r.Object = readingClass.Of(r)
	return r
}

func (r *reading) scaled() starlark.Value {
	switch {
	case !r.total.Known:
		return starlark.None
	case r.unit.Scale != 0:
		return starlark.Float(float64(r.total.Estimate) * r.unit.Scale)
	}
	return starlark.MakeUint64(r.total.Estimate)
}

func (r *reading) String() string {
	unit := ""
	if r.unit.Name != "" {
		unit = fmt.Sprintf(", unit=%q", r.unit.Name)
	}
	return fmt.Sprintf("reading(value=%d, enabled=%d, running=%d, scaled=%s%s)", r.total.Value, r.total.Enabled, r.total.Running, r.scaled(), unit)
}
