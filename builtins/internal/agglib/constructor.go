package agglib

import (
	"cmp"
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// declareConstructor declares the function of the maps module that makes a kind of aggregation.
func declareConstructor(kind aggregate.Kind) {
	doc := kind.Doc()
	signature := kind.String() + "("
	for _, parameter := range doc.Parameters {
		if parameter.Parts == nil {
			signature += parameter.Name + "=0, "
		} else {
			signature += parameter.Name + "=None, "
		}
	}
	modules.Maps.Func(api.Doc{
		Signature: signature + "max_entries=None, name=None)",
		Text:      doc.Text + " `max_entries` is the most keys that it holds between drains.",
		Example:   cmp.Or(doc.Example, Example(kind.String()+"()", "print(a)")),
	}, func(call *api.Call) (starlark.Value, error) { return construct(call, kind) })
}

func construct(call *api.Call, kind aggregate.Kind) (starlark.Value, error) {
	arguments := aggregate.Arguments{}
	var pointers []any
	for _, parameter := range kind.Doc().Parameters {
		if parameter.Parts == nil {
			arguments[parameter.Name] = []int64{0}
			pointers = append(pointers, &arguments[parameter.Name][0])
		} else {
			pointers = append(pointers, tupleArg{parameter, arguments})
		}
	}
	var entries unpack.Capacity
	var name string
	if err := call.Unpack(append(pointers, &entries, &name)...); err != nil {
		return nil, err
	}
	layout, err := kind.Layout(arguments)
	if err != nil {
		return nil, err
	}
	return newAggregation(call, layout, entries, name), nil
}

// tupleArg reads an int for each part of a parameter.
type tupleArg struct {
	aggregate.Parameter
	into aggregate.Arguments
}

func (a tupleArg) Unpack(value starlark.Value) error {
	tuple, ok := value.(starlark.Indexable)
	if !ok || tuple.Len() != len(a.Parts) || value.Type() == "range" {
		return fmt.Errorf("got %s, want (%s)", value, strings.Join(a.Parts, ", "))
	}
	ints := make([]int64, len(a.Parts))
	for i, name := range a.Parts {
		if err := starlark.AsInt(tuple.Index(i), &ints[i]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	a.into[a.Name] = ints
	return nil
}
