package builtins

import (
	"errors"
	"strings"
	"testing"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script"
)

// recordSample is record(a, key, sample, cpu=0): it updates a cell from user
// space, under a string key or None, as a probe would before the first drain.
func recordSample(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	var a *agglib.Aggregation
	var key starlark.Value
	var sample int64
	var cpu int
	if err := starlark.UnpackPositionalArgs("record", args, nil, 3, &a, &key, &sample, &cpu); err != nil {
		return nil, err
	}
	var m *bpfmap.Map
	var err error
	raw := bpfmap.Slot(0)
	if name, keyed := key.(starlark.String); keyed {
		var halves [2]*bpfmap.Map
		halves, err = a.Cells.Keyed(btfbuilder.String(16))
		m, raw = halves[0], make([]byte, 16)
		copy(raw, name)
	} else {
		m, err = a.Cells.Unkeyed()
	}
	if err != nil {
		return nil, err
	}
	cells, _ := m.Lookup(raw)
	if cells == nil {
		cells = make([]byte, m.EntrySize())
	}
	a.Cells.Layout().Record(cells[cpu*m.Stride():], aggregate.Signed(sample))
	return starlark.None, m.Update(raw, cells)
}

// overflowAggregation is overflow(a, n): it sets the lost count.
func overflowAggregation(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	control, err := args[0].(*agglib.Aggregation).Cells.Control()
	if err != nil {
		return nil, err
	}
	words := make([]byte, aggregate.ControlSize)
	if err := starlark.AsInt(args[1], &words[aggregate.LostOffset]); err != nil {
		return nil, err
	}
	return starlark.None, control.Update(bpfmap.Slot(0), words)
}

func runWithCells(t *testing.T, code string) (warnings string) {
	t.Helper()
	var stderr strings.Builder
	state, thread := script.New(&stderr, &stderr), &starlark.Thread{}
	state.Bind(t.Context(), thread)
	names := starlark.StringDict{"record": starlark.NewBuiltin("record", recordSample), "overflow": starlark.NewBuiltin("overflow", overflowAggregation)}
	for _, name := range []string{"maps", "assert", "json"} {
		names[name], _ = Globals().In(state).Attr(name)
	}
	_, err := starlark.ExecFileOptions(&syntax.FileOptions{}, thread, "cells.star", code, names)
	err = errors.Join(err, state.ReleaseSince(thread, 0))
	var failure *starlark.EvalError
	switch {
	case errors.Is(err, fault.ErrUnsupported):
		t.Skip(err)
	case errors.As(err, &failure):
		t.Fatal(failure.Backtrace())
	case err != nil:
		t.Fatal(err)
	}
	return stderr.String()
}

func TestCounterInTheScript(t *testing.T) {
	runWithCells(t, `
c = maps.counter()
assert.eq((c["x"], "x" in c, len(c), c.total(), c.lost, c.drain(), str(c)), (0, False, 0, 0, 0, {}, "0"))
last = len(c.per_cpu()) - 1
record(c, "b", 5, 0)
record(c, "b", 6, last)
record(c, "a\n\x1b", -2)
record(c, "c", 11)
record(c, None, 1)
assert.eq(c.items(), [(None, 1), ("a\n\x1b", -2), ("b", 11), ("c", 11)])
assert.eq((c["b"], c["z"], c[None], "b" in c, "z" in c, len(c), c.total()), (11, 0, 1, True, False, 4, 21))
assert.eq(c.top(3), [("b", 11), ("c", 11), (None, 1)])
assert.eq(c.per_cpu("b")[last], 6 if last else 11)
assert.eq(str(c), "b         11\nc         11\n(no key)   1\na\\n\\x1b   -2")
assert.eq(json.decode(json.encode(c))["b"], 11)
assert.eq(c.drain(), {None: 1, "a\n\x1b": -2, "b": 11, "c": 11})
assert.eq((c.items(), c.drain(), c.drain()), ([], {None: 0}, {None: 0}))
assert.fails(lambda: c.add(1), "only inside a probe")
c.close()
assert.fails(lambda: c["b"], "closed")
`)
}

func TestSummariesInTheScript(t *testing.T) {
	runWithCells(t, `
s = maps.stats()
record(s, "k", -4)
record(s, "k\x00junk", 9)
assert.eq([(k, v.count, v.sum, v.min, v.max, v.mean) for k, v in s.items()], [("k", 2, 5, -4, 9, 2.5)])
assert.eq((s["z"].count, s["z"].min, s["z"].mean), (0, None, None))
assert.eq(str(s), "key  count  min  mean  max  sum\nk        2   -4  2.50    9    5")

h = maps.hist(linear = (-10, 5, 10))
assert.eq((str(h), h.total().buckets, h.total().percentile(50)), ("(no samples)", [], None))
[record(h, None, v) for v in (-11, 4, 5)]
assert.eq(h.total().buckets, [(None, -10, 1), (-10, 0, 0), (0, 5, 1), (5, None, 1)])
assert.eq([h[None].percentile(p) for p in (0, 50, 100)], [-11, 2, 5])
assert.eq(json.decode(json.encode(h.total()))["buckets"][0], [None, -10, 1])
assert.eq(h.total(), h.drain()[None])
assert.fails(lambda: h.total().percentile(float("nan")), "0 to 100")
assert.fails(lambda: maps.hist(precision = 6), "0 to 5")
assert.fails(lambda: maps.hist(precision = 1, linear = (0, 1, 1)), "not both")
record(maps.hist(precision = 5), "largest cell", 1)
`)
}

func TestOnlyUnseenLossesAreWarnedOf(t *testing.T) {
	warnings := runWithCells(t, `seen, unseen = maps.counter(), maps.counter(max_entries = 8, name = "calls")
overflow(seen, 3)
assert.eq(seen.lost, 3)
overflow(unseen, 2)
assert.eq(unseen.lost, 2)
overflow(unseen, 5)
`)
	const want = `warning: the counter "calls" made at cells.star:1 lost 5 updates`
	if !strings.HasPrefix(warnings, want) || strings.Count(warnings, "\n") != 1 {
		t.Errorf("got %q, want one line that starts with %q", warnings, want)
	}
}
