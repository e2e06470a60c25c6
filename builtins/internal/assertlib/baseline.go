package assertlib

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/baseline"
	"github.com/bpfsh/bpfsh/internal/bench/stats"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareBaseline(module *api.Module) {
	module.Func(api.Doc{
		Signature: "baseline(figures, rel=0, abs=0, name=None)",
		Text: "In a test, fails unless `figures` agree with those in the JSON file beside it, which `bpfsh test --update` writes. " +
			"`figures` is a dict or a counter of numbers, estimates and timings, or a comparison. " +
			"Each may be off by the fraction `rel` of its old value plus the amount `abs`; either may be a dict by figure. " +
			"Estimates and timings differ only where their intervals do. `name` tells several baselines of one test apart.",
		Example: "def test_size():\n    assert.baseline({\"bytes\": len(os.read_file(\"/bin/true\"))}, rel = 0.1)",
	}, assertBaseline)
}

func assertBaseline(call *api.Call) (starlark.Value, error) {
	var values starlark.IterableMapping
	var relative, absolute starlark.Value
	var name string
	if err := call.Unpack(&values, &relative, &absolute, &name); err != nil {
		return nil, err
	}
	file, _ := call.Thread.Local(baseline.ThreadKey).(*baseline.File)
	if file == nil {
		return nil, errors.New("it works only in a test_* function that `bpfsh test` runs")
	}
	figures, err := figuresOf(values)
	if err != nil {
		return nil, err
	}
	if name = strings.TrimSuffix(file.Test+"/"+name, "/"); file.Update {
		_, err := file.Take(name, figures)
		return nil, err
	}
	old, err := file.Take(name, figures)
	if err != nil {
		return nil, err
	} else if old == nil {
		return nil, fmt.Errorf("%s has no baseline for %s; run `bpfsh test --update` to write it", file.Path, name)
	}
	all := maps.Clone(old)
	maps.Copy(all, figures)
	names := slices.Sorted(maps.Keys(all))
	rel, err := tolerances("rel", relative, names)
	if err != nil {
		return nil, err
	}
	abs, err := tolerances("abs", absolute, names)
	if err != nil {
		return nil, err
	}
	var rows [][]starlark.Value
	for _, name := range names {
		if row := changeOf(name, old[name], figures[name], baseline.Tolerance{Relative: rel[name], Absolute: abs[name]}); row != nil {
			rows = append(rows, row)
		}
	}
	if rows == nil {
		return nil, nil
	}
	return nil, fmt.Errorf("%d of %d figures differ from %s\n%s\nIf that is as it should be, run `bpfsh test --update`.", //nolint:staticcheck // it is a report
		len(rows), len(names), file.Path, render.NewTable([]string{"figure", "old", "new", "change"}, rows))
}

// changeOf gives a row of the table, or nil if the figures agree. One that is absent is empty.
func changeOf(name string, old, now baseline.Figure, allowed baseline.Tolerance) []starlark.Value {
	change, zero := "", baseline.Figure{Value: "0"}
	switch {
	case old.Value != "" && now.Value != "":
		if change = now.ChangeFrom(old); !now.Differs(old, allowed) {
			return nil
		}
	case allowed.Absolute > 0 && !cmp.Or(now, zero).Differs(cmp.Or(old, zero), allowed): // as a counter leaves out what did not happen
		return nil
	case old.Value == "":
		change = "new"
	default:
		change = "gone"
	}
	return []starlark.Value{starlark.String(name), cellOf(old), cellOf(now), starlark.String(change)}
}

// cellOf gives an int where it can, which a table puts to the right.
func cellOf(figure baseline.Figure) starlark.Value {
	if n, err := figure.Value.Int64(); err == nil && figure.Low == "" {
		return starlark.MakeInt64(n)
	}
	return starlark.String(cmp.Or(figure.String(), "-"))
}

func figuresOf(values starlark.IterableMapping) (baseline.Figures, error) {
	if lossy, ok := values.(interface{ LossNotes() []string }); ok && lossy.LossNotes() != nil {
		return nil, errors.New(strings.Join(lossy.LossNotes(), " "))
	}
	figures := baseline.Figures{}
	for _, item := range values.Items() {
		name := figureName(item[0])
		figure, err := figureOf(render.AsNumber(item[1]))
		if err != nil {
			return nil, fmt.Errorf("the figure %q: %w", name, err)
		} else if _, twice := figures[name]; twice {
			return nil, fmt.Errorf("two figures are named %q", name)
		}
		figures[name] = figure
	}
	return figures, nil
}

func figureName(key starlark.Value) string { return render.ValidUTF8(render.Text(key)) }

func figureOf(value starlark.Value) (figure baseline.Figure, err error) {
	var estimate stats.Estimate
	switch value := value.(type) {
	case starlark.Int:
		estimate.Median, figure.Value = float64(value.Float()), json.Number(value.String())
	case starlark.Float:
		estimate.Median, figure.Value = float64(value), baseline.Float(float64(value))
	case interface {
		Interval() (stats.Estimate, error)
	}:
		estimate, err = value.Interval()
		figure = baseline.Figure{Value: baseline.Float(estimate.Median), Low: baseline.Float(estimate.Low), High: baseline.Float(estimate.High)}
	default:
		return figure, fmt.Errorf("got %s, want a number, an estimate or a timing", value.Type())
	}
	if err == nil && !(math.Abs(estimate.Median)+math.Abs(estimate.Low)+math.Abs(estimate.High) <= math.MaxFloat64) {
		err = fmt.Errorf("%s is not finite", render.Brief(value))
	}
	return figure, err
}

// tolerances reads a number for all figures, or a dict of one for some.
func tolerances(parameter string, given starlark.Value, names []string) (map[string]float64, error) {
	amounts := map[string]starlark.Value{}
	if dict, ok := given.(*starlark.Dict); ok {
		for key, amount := range dict.Entries() {
			amounts[figureName(key)] = amount
		}
	} else if given != nil {
		for _, name := range names {
			amounts[name] = given
		}
	}
	allowed := map[string]float64{}
	for name, amount := range amounts {
		x, ok := starlark.AsFloat(amount)
		if allowed[name] = x; !ok || !(x >= 0 && x <= math.MaxFloat64) {
			return nil, fmt.Errorf("%s is %s, want a number that is not negative", parameter, render.Brief(amount))
		}
	}
	return allowed, nil
}
