package compile

import "github.com/bpfsh/bpfsh/internal/compile/ir"

var exitBuiltins = []builtin{
	{signature: "exit(*args)", code: builtinExit},
}

func builtinExit(t *typer, in invocation) value {
	if len(in.written.all()) > 0 {
		t.refuse("in a probe, exit takes no status: it ends the script's wait() or every(), and the script can then exit with one")
	}
	t.onlyHere("exit", "it ends a script's wait; return instead")
	t.emit(&exitOp{})
	return none
}

// exitOp asks the script to stop waiting, and ends the run. It is a count and not a record, so it cannot be dropped.
type exitOp struct{}

func (*exitOp) generate(g *generator) {
	g.increment(ir.MapValue(g.kernel.Exits()))
	g.Jump(g.exit)
}
