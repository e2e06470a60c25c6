package compile

import (
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// sequenceBuiltins take sequences whose lengths are known, and are unrolled.
var sequenceBuiltins = []builtin{
	{signature: "any(x)", pure: true, code: builtinAny},
	{signature: "all(x)", pure: true, code: builtinAll},
	{signature: "sum(x, start=0)", pure: true, code: builtinSum},
	{signature: "tuple(x)", pure: true, code: builtinTuple},
	{signature: "reversed(x)", pure: true, code: builtinReversed},
	{signature: "enumerate(x, start=0)", pure: true, code: builtinEnumerate},
	{signature: "zip(*args)", pure: true, code: builtinZip},
}

func builtinAny(t *typer, in invocation) value {
	items := t.constants.elements(in.args[0])
	return t.boolean(func(yes, no *joinBlock) { t.comparer.firstThatIs(true, items, yes, no) })
}

func builtinAll(t *typer, in invocation) value {
	items := t.constants.elements(in.args[0])
	return t.boolean(func(yes, no *joinBlock) { t.comparer.firstThatIs(false, items, no, yes) })
}

func builtinSum(t *typer, in invocation) value {
	total := in.args[1]
	if total == nil {
		total = &constant{starlark.MakeInt(0)}
	}
	for _, item := range t.constants.elements(in.args[0]) {
		total = t.binary(syntax.PLUS, total, item)
	}
	return total
}

func builtinTuple(t *typer, in invocation) value {
	return t.constants.sequence(t.constants.elements(in.args[0]), false)
}

func builtinReversed(t *typer, in invocation) value {
	items := slices.Clone(t.constants.elements(in.args[0]))
	slices.Reverse(items)
	return t.constants.sequence(items, true)
}

func builtinEnumerate(t *typer, in invocation) value {
	var pairs []value
	for i, item := range t.constants.elements(in.args[0]) {
		var number value = &constant{starlark.MakeInt(i)}
		if in.args[1] != nil {
			number = t.binary(syntax.PLUS, in.args[1], number)
		}
		pairs = append(pairs, t.constants.sequence([]value{number, item}, false))
	}
	return t.constants.sequence(pairs, true)
}

func builtinZip(t *typer, in invocation) value {
	if in.written.names != nil {
		t.refuse("zip takes no keywords")
	}
	var rows [][]value
	for column, sequence := range in.written.positional {
		items := t.constants.elements(sequence)
		if column == 0 {
			rows = make([][]value, len(items))
		}
		rows = rows[:min(len(rows), len(items))]
		for i := range rows {
			rows[i] = append(rows[i], items[i])
		}
	}
	tuples := make([]value, len(rows))
	for i, row := range rows {
		tuples[i] = t.constants.sequence(row, false)
	}
	return t.constants.sequence(tuples, true)
}
