package agglib

import (
	"errors"
	"fmt"
	"reflect"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var (
	summaryClass = api.NewClass[*Summary](api.Doc{
		Signature: "summary",
		Text:      "The exact statistics of some samples, as they were when read.",
		Example:   Example("stats()", "print(a[1])"),
	})
	histogramClass = api.NewClass[*Summary](api.Doc{
		Signature: "histogram",
		Text:      "The exact statistics of some samples, and their buckets, as they were when read. It prints as bars.",
		Example:   Example("hist()", "print(a[1])"),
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

func declareSummary() {
	for constructor, class := range map[string]api.Class[*Summary]{"stats()": summaryClass, "hist()": histogramClass} {
		for _, field := range summaryFields {
			class.Attr(api.Doc{Signature: field.name, Text: field.text, Example: Example(constructor, "print(a[1]."+field.name+")")},
				func(v *Summary) (starlark.Value, error) { return field.get(v.Data), nil })
		}
	}
	histogramClass.Attr(api.Doc{
		Signature: "buckets",
		Text: "`(low, high, count)` for each bucket from the first with a sample to the last, with `high` excluded. " +
			"The open ends of a linear histogram have None for a bound.",
		Example: Example("hist()", "print(a[1].buckets)"),
	}, func(v *Summary) (starlark.Value, error) { return v.buckets(), nil })
	histogramClass.Method(api.Doc{
		Signature: "percentile(p)",
		Text: "Estimates the least sample that `p` percent (0 to 100) of all are at or below, or None if there are none. " +
			"The int is in that sample's bucket, and between `min` and `max`.",
		Example: Example("hist(precision = 3)", "print(a.total().percentile(50))"),
	}, func(v *Summary, call *api.Call) (starlark.Value, error) {
		var p unpack.Number
		if err := call.Unpack(&p); err != nil {
			return nil, err
		}
		if valid := 0 <= p.Float && p.Float <= 100; !valid {
			return nil, fmt.Errorf("p is %s, and must be from 0 to 100", p.Value)
		}
		if estimate, ok := v.Data.Percentile(p.Float); ok {
			return starlark.MakeBigInt(estimate), nil
		}
		return starlark.None, nil
	})
}

// Summary is one value of maps.stats or maps.hist.
type Summary struct {
	api.Object
	Data *aggregate.Summary
}

func newSummaryValue(summary *aggregate.Summary) *Summary {
	v, class := &Summary{Data: summary}, summaryClass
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

func (v *Summary) String() string { return v.Data.String() }

func (v *Summary) Truth() starlark.Bool { return v.Data.Count > 0 }

func (v *Summary) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, errors.New("summaries have no order; compare their .count, .mean or .max")
	}
	return reflect.DeepEqual(v.Data, other.(*Summary).Data) == (op == syntax.EQL), nil
}

func (v *Summary) buckets() starlark.Value {
	var list []starlark.Value
	for _, b := range v.Data.Buckets() {
		list = append(list, starlark.Tuple{wideInt(b.Low, !b.NoLow), wideInt(b.High, !b.NoHigh), starlark.MakeUint64(b.Count)})
	}
	return starlark.NewList(list)
}

// Plain returns the attributes as a dict.
func (v *Summary) Plain() (starlark.Value, error) {
	var entries entrylist.List
	for _, field := range summaryFields {
		entries = append(entries, entrylist.Entry{starlark.String(field.name), field.get(v.Data)})
	}
	if v.Data.Layout.Kind == aggregate.Hist {
		entries = append(entries, entrylist.Entry{starlark.String("buckets"), v.buckets()})
	}
	return entries.Dict()
}
