package compile

import "go.starlark.net/starlark"

var scriptBuiltins = []builtin{{
	signature: "in_script(*args)",
	help: "In a probe, `in_script(function, ...)` has the script call that function with these values when it next waits, " +
		"in order with what probes print. It is for what a probe cannot do, such as reading a file or running a command. `ctx` arrives as a dict of its fields.",
	example: `def show(pid):
    print(os.read_file("/proc/%d/comm" % pid).strip())

program(lambda ctx: in_script(show, current.pid), "rawtracepoint").run()`,
	code: func(t *typer, in invocation) value { return sendCall(t, scriptCallOf(t, "in_script", in.written)) },
}, {
	signature: "in_text(*args)",
	help:      "In the arguments of a probe's `print` or `printf`, `in_text(function, ...)` stands for what that function of the script returns for these values.",
	example: `def parity(n):
    return "odd" if n % 2 else "even"

program(lambda ctx: print(ctx.arg0, "is", in_text(parity, ctx.arg0)), "rawtracepoint").run([7])`,
	code: func(t *typer, in invocation) value { return scriptCallOf(t, "in_text", in.written) },
}}

func scriptCallOf(t *typer, builtin string, args arguments) *formatted {
	if len(args.positional) == 0 {
		t.refuse("%s takes a function, and then its arguments", builtin)
	}
	fn, ok := constantOf[starlark.Callable](args.positional[0])
	if !ok {
		t.refuse("%s takes a function that was defined outside the probe, not %s", builtin, args.positional[0].describe())
	}
	args.positional, args.keywords = unescaped(args.positional[1:]), unescaped(args.keywords)
	for _, items := range [][]value{args.positional, args.keywords} {
		eachItem(items, func(item *value) {
			if c, ok := (*item).(*context); ok {
				*item = contextDict(t, c)
			}
		})
	}
	return &formatted{args, callOf(fn)}
}

// verbatim is a string that the script gets as it is, and not escaped for printing.
type verbatim struct{ blob *blob }

func (v verbatim) describe() string { return v.blob.describe() }

func unescaped(values []value) (marked []value) {
	for _, v := range values {
		switch inner := v.(type) {
		case *blob:
			v = verbatim{inner}
		case *tuple:
			v = &tuple{items: unescaped(inner.items), names: inner.names}
		}
		marked = append(marked, v)
	}
	return marked
}
