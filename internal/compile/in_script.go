package compile

import "go.starlark.net/starlark"

var scriptBuiltins = []builtin{{
	signature: "in_script(*args)",
	help: "In a probe, `in_script(function, ...)` has the script call that function with these values when it next waits, " +
		"in order with what probes print. It is for what a probe cannot do, such as reading a file or running a command. `ctx` arrives as a dict of its fields.",
	example: `def show(pid):
    print(os.read_file("/proc/%d/comm" % pid).strip())

program(lambda ctx: in_script(show, current.pid), "rawtracepoint").run()`,
	code: func(t *typer, in invocation) value {
		args := in.written
		if len(args.positional) == 0 {
			t.refuse("in_script takes a function, and then its arguments")
		}
		fn, ok := constantOf[starlark.Callable](args.positional[0])
		if !ok {
			t.refuse("in_script takes a function that was defined outside the probe, not %s", args.positional[0].describe())
		}
		args.positional, args.keywords = unescaped(args.positional[1:]), unescaped(args.keywords)
		for _, items := range [][]value{args.positional, args.keywords} {
			eachItem(items, func(item *value) {
				if c, ok := (*item).(*context); ok {
					*item = contextDict(t, c)
				}
			})
		}
		return sendCall(t, &formatted{args, callOf(fn)})
	},
}}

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
