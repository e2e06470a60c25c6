package builtins

import (
	"errors"
	"fmt"
	"reflect"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var (
	summaryClass = api.NewClass[*summaryValue](api.Doc{
		Signature: "summary",
		Text:      "The exact statistics of some samples, as they were when read.",
		Example:   aggregationExample("stats()", "print(a[1])"),
	})
	histogramClass = api.NewClass[*summaryValue](api.Doc{
		Signature: "histogram",
		Text:      "The exact statistics of some samples, and their buckets, as they were when read. It prints as bars.",
		Example:   aggregationExample("hist()", "print(a[1])"),
	})
)

// summaryFields are the attributes of statistics and of histograms.
var summaryFields = []struct {
	name, text string
	get        func(*aggregate.Summary) starlark.Value
}{
	{"count", "The number of samples.", func(s *aggregate.Summary) starlark.Value { return starlark.MakeUint64(s.Count) }},
	{"sum", "Their sum, which never overflows.", func(s *aggregate.Summary) starlark.Value { return wideInt(s.Sum, true) }},
	{"min", "The least sample, or None.", func(s *aggregate.Summary) starlark.Value { return wideInt(s.Min()) }},
	{"max", "The greatest sample, or None.", func(s *aggregate.Summary) starlark.Value { return wideInt(s.Max()) }},
	{"mean", "Their mean as a float, or None.", func(s *aggregate.Summary) starlark.Value {
		if mean, ok := s.Mean(); ok {
			return starlark.Float(mean)
		}
		return starlark.None
	}},
}

func init() {
	for constructor, class := range map[string]api.Class[*summaryValue]{"stats()": summaryClass, "hist()": histogramClass} {
		for _, field := range summaryFields {
			class.Attr(api.Doc{Signature: field.name, Text: field.text, Example: aggregationExample(constructor, "print(a[1]."+field.name+")")},
				func(v *summaryValue) (starlark.Value, error) { return field.get(v.summary), nil })
		}
	}
	histogramClass.Attr(api.Doc{
		Signature: "buckets",
		Text: "`(low, high, count)` for each bucket from the first with a sample to the last, with `high` excluded. " +
			"The open ends of a linear histogram have None for a bound.",
		Example: aggregationExample("hist()", "print(a[1].buckets)"),
	}, func(v *summaryValue) (starlark.Value, error) { return v.buckets(), nil })
	histogramClass.Method(api.Doc{
		Signature: "percentile(p)",
		Text: "Estimates the least sample that `p` percent (0 to 100) of all are at or below, or None if there are none. " +
			"The int is in that sample's bucket, and between `min` and `max`.",
		Example: aggregationExample("hist(precision = 3)", "print(a.total().percentile(50))"),
	}, func(v *summaryValue, call *api.Call) (starlark.Value, error) {
		var p numberArg
		if err := call.Unpack(&p); err != nil {
			return nil, err
		}
		if valid := 0 <= p.float && p.float <= 100; !valid {
			return nil, fmt.Errorf("p is %s, and must be from 0 to 100", p.Value)
		}
		if estimate, ok := v.summary.Percentile(p.float); ok {
			return starlark.MakeBigInt(estimate), nil
		}
		return starlark.None, nil
	})
}

// summaryValue is one value of maps.stats or maps.hist.
type summaryValue struct {
	api.Object
	summary *aggregate.Summary
}

func newSummaryValue(summary *aggregate.Summary) *summaryValue {
	v, class := &summaryValue{summary: summary}, summaryClass
	if summary.Layout.Kind == aggregate.Hist {
		class = histogramClass
	}
	v.Object = class.Of(v)
	return v
}

// aggregatedValue is what a script sees of a summary: for a counter, an int.
func aggregatedValue(summary *aggregate.Summary) starlark.Value {
	if summary.Layout.Kind == aggregate.Counter {
		return wideInt(summary.Sum, true)
	}
	return newSummaryValue(summary)
}

func wideInt(n aggregate.Int, known bool) starlark.Value {
	if !known {
		return starlark.None
	}
	if small, fits := n.Int64(); fits {
		return starlark.MakeInt64(small)
	}
	return starlark.MakeBigInt(n.Big())
}

func (v *summaryValue) String() string       { return v.summary.String() }
func (v *summaryValue) Truth() starlark.Bool { return v.summary.Count > 0 }

func (v *summaryValue) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, errors.New("summaries have no order; compare their .count, .mean or .max")
	}
	return reflect.DeepEqual(v.summary, other.(*summaryValue).summary) == (op == syntax.EQL), nil
}

func (v *summaryValue) buckets() starlark.Value {
	var list []starlark.Value
	for _, b := range v.summary.Buckets() {
		list = append(list, starlark.Tuple{wideInt(b.Low, !b.NoLow), wideInt(b.High, !b.NoHigh), starlark.MakeUint64(b.Count)})
	}
	return starlark.NewList(list)
}

// Plain returns the attributes as a dict.
func (v *summaryValue) Plain() (starlark.Value, error) {
	var entries mapEntries
	for _, field := range summaryFields {
		entries = append(entries, mapEntry{starlark.String(field.name), field.get(v.summary)})
	}
	if v.summary.Layout.Kind == aggregate.Hist {
		entries = append(entries, mapEntry{starlark.String("buckets"), v.buckets()})
	}
	return entries.dict()
}
