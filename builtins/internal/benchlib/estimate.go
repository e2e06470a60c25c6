package benchlib

import (
	"fmt"
	"math"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var estimateClass = api.NewClass[*estimateValue](api.Doc{
	Signature: "estimate",
	Text:      "A median with its 95% confidence interval.",
	Example:   exampleEstimate,
})

const exampleEstimate = "time = bench.estimate([101, 99, 100, 250, 98, 102, 100])\nprint(time.median, time.low, time.high)"

type estimateValue struct {
	api.Object
	stats.Estimate
}

func newEstimate(estimate stats.Estimate) *estimateValue {
	e := &estimateValue{Estimate: estimate}
	e.Object = estimateClass.Of(e)
	return e
}

// Interval is what a baseline keeps of it.
func (e *estimateValue) Interval() (stats.Estimate, error) { return e.Estimate, nil }

func (e *estimateValue) String() string {
	return fmt.Sprintf("<estimate: %.4g (%.4g to %.4g)>", e.Median, e.Low, e.High)
}

func declareEstimate() {
	benchModule.Func(api.Doc{
		Signature: "estimate(samples)",
		Text:      "Estimates the median of what six or more numbers were drawn from, as `bench.compare` does. Give it one number for each round.",
		Example:   exampleEstimate,
	}, estimateMedian)
	attr := func(name, text string, get func(*estimateValue) starlark.Value) {
		estimateClass.Attr(api.Doc{Signature: name, Text: text}, func(e *estimateValue) (starlark.Value, error) { return get(e), nil })
	}
	attr("median", "The middle sample.", func(e *estimateValue) starlark.Value { return starlark.Float(e.Median) })
	attr("low", "The low end of the interval.", func(e *estimateValue) starlark.Value { return starlark.Float(e.Low) })
	attr("high", "The high end of the interval.", func(e *estimateValue) starlark.Value { return starlark.Float(e.High) })
	attr("significant", "Whether the interval excludes zero.", func(e *estimateValue) starlark.Value { return starlark.Bool(e.Significant()) })
}

func estimateMedian(call *api.Call) (starlark.Value, error) {
	var list *starlark.List
	if err := call.Unpack(&list); err != nil {
		return nil, err
	}
	var samples []float64
	for item := range list.Elements() {
		sample, ok := starlark.AsFloat(item)
		if !ok || math.IsNaN(sample) {
			return nil, fmt.Errorf("sample %d is not a number", len(samples))
		}
		samples = append(samples, sample)
	}
	if len(samples) < stats.FewestSamples {
		return nil, fmt.Errorf("got %d samples; fewer than %d give no 95%% interval", len(samples), stats.FewestSamples)
	}
	return newEstimate(stats.Summarize(samples)), nil
}
