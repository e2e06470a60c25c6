package compile

import (
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var mathBuiltins = []builtin{
	{signature: "abs(x)", pure: true, code: builtinAbs},
	{signature: "min(*args)", pure: true, code: builtinMin},
	{signature: "max(*args)", pure: true, code: builtinMax},
}

func builtinAbs(t *typer, in invocation) value {
	x := t.ints.integer(in.args[0], "the argument of abs")
	return t.compute(unsigned(x.bits), &absOp{X: x})
}

// absOp is abs(x).
type absOp struct{ X *scalar }

func (op *absOp) evaluate(g *generator) ir.Operand {
	n := g.number(op.X)
	return g.negateBy(n, g.sign(n, op.X.signed))
}

func builtinMin(t *typer, in invocation) value { return extreme(t, "min", syntax.LT, in.written) }

func builtinMax(t *typer, in invocation) value { return extreme(t, "max", syntax.GT, in.written) }

func extreme(t *typer, name string, op syntax.Token, args arguments) value {
	items := args.positional
	if len(items) == 1 {
		items = t.constants.elements(items[0])
	}
	if len(items) == 0 || args.names != nil {
		t.refuse("in a probe, %s takes some ints and no keywords", name)
	}
	best := t.ints.integer(items[0], "an argument of "+name)
	for _, item := range items[1:] {
		x, y := best, t.ints.integer(item, "an argument of "+name)
		typ := x.union(y.scalarType)
		if op == syntax.LT && !typ.signed {
			typ = unsigned(min(x.bits, y.bits))
		} else if op == syntax.GT && x.signed != y.signed {
			typ = unsigned(max(x.signedBits(), y.signedBits()) - 1)
		}
		best = t.compute(typ, &selectOp{If: compareInts(op, x, y), Then: x, Else: y})
	}
	return best
}

// selectOp gives one of two ints.
type selectOp struct {
	If         test
	Then, Else *scalar
}

func (op *selectOp) evaluate(g *generator) ir.Operand {
	return g.pickBy(op.If, g.number(op.Then), g.number(op.Else))
}
