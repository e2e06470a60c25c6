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

// summaryClasses holds the class of the summaries of each kind that has fields.
var summaryClasses = map[aggregate.Kind]api.Class[*Summary]{}

func declareSummary(globals *api.Module, kind aggregate.Kind) {
	doc, constructor := kind.Doc(), kind.String()+"()"
	class := api.NewClass[*Summary](api.Doc{Signature: doc.SummaryType, Text: doc.SummaryText, Example: Example(constructor, "print(a[1])")})
	summaryClasses[kind] = class
	globals.AddClasses(class.Kind)
	for _, field := range kind.Fields() {
		class.Attr(api.Doc{Signature: field.Name, Text: field.Text, Example: Example(constructor, "print(a[1]."+field.Name+")")},
			func(v *Summary) (starlark.Value, error) { return fieldValue(field, v.Data), nil })
	}
	if kind.Form() != aggregate.Distribution {
		return
	}
	class.Method(api.Doc{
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

// Summary is one value of an aggregation that has fields.
type Summary struct {
	api.Object
	Data *aggregate.Summary
}

func newSummaryValue(summary *aggregate.Summary) *Summary {
	v := &Summary{Data: summary}
	v.Object = summaryClasses[summary.Layout.Kind].Of(v)
	return v
}

// aggregatedValue is what a script sees of a summary: for a counter, an int.
func aggregatedValue(summary *aggregate.Summary) starlark.Value {
	if summary.Layout.Kind.Form() == aggregate.Number {
		return wideInt(summary.Value(), true)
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

func (v *Summary) Truth() starlark.Bool { return starlark.Bool(!v.Data.Empty()) }

func (v *Summary) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	if op != syntax.EQL && op != syntax.NEQ {
		return false, errors.New("summaries have no order; compare their .count, .mean or .max")
	}
	return reflect.DeepEqual(v.Data, other.(*Summary).Data) == (op == syntax.EQL), nil
}

func fieldValue(field aggregate.Field, summary *aggregate.Summary) starlark.Value {
	switch value := field.Get(summary).(type) {
	case aggregate.Int:
		return wideInt(value, true)
	case float64:
		return starlark.Float(value)
	case []aggregate.Bucket:
		return bucketList(value)
	}
	return starlark.None
}

func bucketList(buckets []aggregate.Bucket) starlark.Value {
	var list []starlark.Value
	for _, b := range buckets {
		list = append(list, starlark.Tuple{wideInt(b.Low, !b.NoLow), wideInt(b.High, !b.NoHigh), starlark.MakeUint64(b.Count)})
	}
	return starlark.NewList(list)
}

// Plain returns the attributes as a dict.
func (v *Summary) Plain() (starlark.Value, error) {
	var entries entrylist.List
	for _, field := range v.Data.Layout.Kind.Fields() {
		entries = append(entries, entrylist.Entry{Key: starlark.String(field.Name), Value: fieldValue(field, v.Data)})
	}
	return entries.Dict()
}
