package exportlib

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/output/profile"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

const ProfileInput = "`counter` is a counter, a dict or a list of (key, int) pairs. A key is a stack, or a tuple of stacks, strings and ints: " +
	"strings and ints go outermost, then user stacks, then kernel stacks."

func declareProfile() {
	exportModule.Func(api.Doc{
		Signature: "folded(counter, path=None)",
		Text:      "Writes a line for each stack, with its functions from the outermost in between semicolons, and its count. Without a path it returns the text. " + ProfileInput,
		Example:   stacks.Example + `export.folded(stacks, "stacks.folded")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var counter, path starlark.Value
		if err := call.Unpack(&counter, &path); err != nil {
			return nil, err
		}
		p, err := ProfileOf(call, counter, "")
		if err != nil {
			return nil, err
		}
		if path == nil {
			return starlark.String(p.Folded()), nil
		}
		name, ok := path.(starlark.String)
		if !ok {
			return nil, fmt.Errorf("for parameter path: got %s, want string", path.Type())
		}
		return nil, oslib.SaveFile(call, string(name), []byte(p.Folded()))
	})
	exportModule.Func(api.Doc{
		Signature: `pprof(counter, path, unit="samples")`,
		Text:      "Writes a profile, with lines and build IDs, for `go tool pprof`, which scales the units `ns`, `us`, `ms`, `s` and `bytes`. " + ProfileInput,
		Example:   stacks.Example + `export.pprof(stacks, "stacks.pprof")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var counter starlark.Value
		path, unit := "", "samples"
		if err := call.Unpack(&counter, &path, &unit); err != nil {
			return nil, err
		}
		p, err := ProfileOf(call, counter, unit)
		if err != nil {
			return nil, err
		}
		return nil, oslib.SaveFile(call, path, p.Pprof())
	})
}

// PairsOf reads the entries of an aggregation, a mapping or a list of pairs,
// with a note of what an aggregation has lost.
func PairsOf(call *api.Call, value starlark.Value) (entries entrylist.List, notes []string, err error) {
	switch value := value.(type) {
	case *agglib.Aggregation:
		entries, err = value.Summaries(call.Context())
		return agglib.ScriptEntries(entries), value.LossNotes(), err
	case starlark.IterableMapping:
		for _, item := range value.Items() {
			entries = append(entries, entrylist.Entry{Key: item[0], Value: item[1]})
		}
	case starlark.Iterable:
		for element := range starlark.Elements(value) {
			pair, ok := element.(starlark.Indexable)
			if _, isText := element.(starlark.String); !ok || isText || pair.Len() != 2 {
				return nil, nil, fmt.Errorf("item %d: got %s, want a (key, value) pair", len(entries), element.Type())
			}
			entries = append(entries, entrylist.Entry{Key: pair.Index(0), Value: pair.Index(1)})
		}
	default:
		return nil, nil, fmt.Errorf("got %s, want an aggregation, a dict or a list of pairs", value.Type())
	}
	return entries, nil, nil
}

func ProfileOf(call *api.Call, counter starlark.Value, unit string) (*profile.Profile, error) {
	if a, ok := counter.(*agglib.Aggregation); ok && a.Cells.Layout().Kind.Form() != aggregate.Number {
		return nil, fmt.Errorf("got maps.%s, want a counter; or pass {key: value.sum for key, value in a.items()}", a.Cells.Layout().Kind)
	}
	entries, notes, err := PairsOf(call, counter)
	if err != nil {
		return nil, err
	}
	p := &profile.Profile{Unit: unit, Notes: notes}
	return p, addSamples(call.Context(), p, entries)
}

func addSamples(ctx context.Context, p *profile.Profile, entries entrylist.List) error {
	var total int64
	for _, entry := range entries {
		sample, err := sampleOf(entry.Key)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if starlark.AsInt(entry.Value, &sample.Weight) != nil || sample.Weight < 0 {
			return fmt.Errorf("the count of %s is %s, and must be an int from 0 to 2^63-1", render.OneLine(entry.Key), entry.Value)
		}
		if sample.Weight > math.MaxInt64-total {
			return errors.New("the counts add up to more than 2^63-1; scale them down")
		}
		total, p.Samples = total+sample.Weight, append(p.Samples, sample)
	}
	return nil
}

func sampleOf(key starlark.Value) (sample profile.Sample, err error) {
	var user, kernel []*stacks.Stack
	var visit func(starlark.Value)
	visit = func(part starlark.Value) {
		switch part := part.(type) {
		case starlark.NoneType:
		case starlark.Tuple:
			for _, element := range part {
				visit(element)
			}
		case *stacks.Stack:
			if part.User {
				user = append(user, part)
			} else {
				kernel = append(kernel, part)
			}
		case starlark.String, starlark.Int, starlark.Bool:
			sample.Labels = append(sample.Labels, render.Text(part))
		default:
			err = fmt.Errorf("a key holds a %s; it may hold stacks, strings and ints", part.Type())
		}
	}
	visit(key)
	for _, stack := range append(user, kernel...) {
		for _, frame := range slices.Backward(stack.Frames()) {
			sample.Frames = append(sample.Frames, frame)
		}
	}
	return sample, err
}
