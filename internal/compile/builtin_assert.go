package compile

import "go.starlark.net/starlark"

var assertBuiltins = []builtin{
	{signature: "assert.true(value, msg=None)", code: builtinAssert},
}

// builtinAssert counts an error and ends the run unless a condition holds.
func builtinAssert(t *typer, in invocation) value {
	reason := starlark.String("an assertion failed")
	if message := in.args[1]; message != nil && !same(message, none) {
		var ok bool
		if reason, ok = constantOf[starlark.String](message); !ok {
			t.refuse("in a probe, the message of an assertion must be a constant string")
		}
	}
	t.choose(func(yes, no *joinBlock) { t.comparer.truth(in.args[0], yes, no) },
		func() value { return none },
		func() value { t.emit(&abortOp{Reason: string(reason)}); return none })
	return none
}
