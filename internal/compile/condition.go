package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var yesValue, noValue = &constant{starlark.True}, &constant{starlark.False}

// comparisons gives the unsigned and the signed jump of each operator.
var comparisons = map[syntax.Token]struct{ unsigned, signed asm.JumpOp }{
	syntax.EQL: {asm.JEq, asm.JEq}, syntax.NEQ: {asm.JNE, asm.JNE},
	syntax.LT: {asm.JLT, asm.JSLT}, syntax.LE: {asm.JLE, asm.JSLE},
	syntax.GT: {asm.JGT, asm.JSGT}, syntax.GE: {asm.JGE, asm.JSGE},
}

func isComparison(op syntax.Token) bool {
	_, ok := comparisons[op]
	return ok || op == syntax.IN || op == syntax.NOT_IN
}

// condition goes to yes or to no. A point that nothing jumps to is never
// typed, which is how a constant condition drops a branch.
func (t *typer) condition(expression syntax.Expr, yes, no *point) {
	if !t.reachable() {
		return
	}
	switch e := expression.(type) {
	case *syntax.ParenExpr:
		t.condition(e.X, yes, no)
		return
	case *syntax.UnaryExpr:
		if e.Op == syntax.NOT {
			t.condition(e.X, no, yes)
			return
		}
	case *syntax.BinaryExpr:
		var right point
		switch {
		case e.Op == syntax.AND:
			t.condition(e.X, &right, no)
		case e.Op == syntax.OR:
			t.condition(e.X, yes, &right)
		case isComparison(e.Op):
			x, y := t.eval(e.X), t.eval(e.Y)
			t.moveTo(e.OpPos)
			t.compare(e.Op, x, y, yes, no)
			return
		default:
			t.truth(t.eval(e), yes, no)
			return
		}
		t.arrive(&right)
		t.condition(e.Y, yes, no)
		return
	}
	t.truth(t.eval(expression), yes, no)
}

func (t *typer) truthOf(e syntax.Expr) value {
	return t.boolean(func(yes, no *point) { t.condition(e, yes, no) })
}

func (t *typer) boolean(condition func(yes, no *point)) value {
	return t.choose(condition, func() value { return yesValue }, func() value { return noValue })
}

func (t *typer) truth(v value, yes, no *point) {
	switch v := v.(type) {
	case *constant:
		t.decide(bool(v.Truth()), yes, no)
	case *scalar:
		if v.argument {
			t.jumpIf(compareInts(syntax.EQL, v, literal(0)), no)
		}
		t.split(is(v, asm.JNE, 0), yes, no) // as it is, so that the verifier sees a check for NULL
	case *blob:
		t.split(is(t.firstWord(v), asm.JNE, 0), yes, no)
	case *tuple:
		t.decide(len(v.items) > 0, yes, no)
	case *closure, *function:
		t.jump(yes, nil)
	default:
		t.refuse("%s is neither true nor false in a probe; test a member, or whether a key is in a map", v.describe())
	}
}

func (t *typer) compare(op syntax.Token, x, y value, yes, no *point) {
	switch {
	case op == syntax.NOT_IN:
		t.compare(syntax.IN, x, y, no, yes)
	case op == syntax.NEQ:
		t.equal(x, y, no, yes)
	case op == syntax.EQL:
		t.equal(x, y, yes, no)
	case allConstant(x, y):
		t.truth(t.interpret("a "+op.String()+" b", x, y), yes, no)
	case op == syntax.IN:
		t.contains(y, x, yes, no)
	default:
		what := "an operand of " + op.String()
		t.split(compareInts(op, t.integer(x, what), t.integer(y, what)), yes, no)
	}
}

// compareInts compares by value, even a negative int with a huge one.
func compareInts(op syntax.Token, x, y *scalar) test {
	return func(g *generator, label *ir.Label) {
		a, b := g.number(x), g.number(y)
		if !x.huge() && !y.huge() {
			g.Branch(a, comparisons[op].signed, b, label)
			return
		}
		skip := new(ir.Label)
		whenNegative := func(n ir.Operand, holds bool) {
			if holds {
				g.Branch(n, asm.JSLT, ir.Imm(0), label)
			} else {
				g.Branch(n, asm.JSLT, ir.Imm(0), skip)
			}
		}
		if x.signed {
			whenNegative(a, op == syntax.LT || op == syntax.LE)
		} else if y.signed {
			whenNegative(b, op == syntax.GT || op == syntax.GE)
		}
		g.Branch(a, comparisons[op].unsigned, b, label)
		g.Place(skip)
	}
}

// pickBy gives yes if the test holds, and otherwise no.
func (g *generator) pickBy(holds test, yes, no ir.Operand) ir.Operand {
	result, held, done := g.NewReg(), new(ir.Label), new(ir.Label)
	holds(g, held)
	g.Set(result, no)
	g.Jump(done)
	g.Place(held)
	g.Set(result, yes)
	g.Place(done)
	return result
}

// equal refuses to compare values that can never be equal, where Starlark
// would say False: in a probe that is a filter that silently matches nothing.
func (t *typer) equal(x, y value, yes, no *point) {
	if !t.reachable() {
		return
	}
	if allConstant(x, y) {
		equal, err := starlark.Equal(x.(*constant).Value, y.(*constant).Value)
		t.check(err)
		t.decide(equal, yes, no)
		return
	}
	if same(x, none) {
		x, y = y, x
	}
	if same(y, none) && t.zeroForNone[x] {
		t.refuse("in a probe, get and pop give zero for a missing key, never None; test `key in m`, or write `if not x:`")
	}
	a, isScalar := t.asScalar(x)
	if same(y, none) && (!isScalar || a.pointee == nil) {
		t.jump(no, nil) // as for a parameter whose default is None
		return
	}
	if b, ok := t.asScalar(y); ok && isScalar && a.boolean == b.boolean {
		if a.literal {
			a, b = b, a
		}
		if b.literal && b.operand.Imm == 0 {
			t.truth(a, no, yes)
		} else {
			t.split(compareInts(syntax.EQL, a, b), yes, no)
		}
		return
	}
	if differences, ok := t.blobDifferences(x, y); ok {
		t.split(is(differences, asm.JEq, 0), yes, no)
		return
	}
	left, isTuple := t.asTuple(x)
	right, bothTuples := t.asTuple(y)
	if !isTuple || !bothTuples || len(left.items) != len(right.items) || left.names != nil || right.names != nil {
		t.refuse("%s is never equal to %s; %s", x.describe(), y.describe(), equalityAdvice(x, y))
	}
	for i := range left.items {
		var next point
		t.equal(left.items[i], right.items[i], &next, no)
		t.arrive(&next)
	}
	t.jump(yes, nil)
}

func equalityAdvice(x, y value) string {
	s, isScalar := x.(*scalar)
	_, isString := constantOf[starlark.String](y)
	switch {
	case isScalar && isString && s.huge():
		return "read the string with str(pointer)"
	case isScalar && isString:
		return "a char is an int, so compare it with ord()"
	case isScalar && (s.boolean || s.pointee != nil):
		return "test it on its own, as in `if x:` or `if not x:`"
	}
	return "compare values of one type"
}

func (t *typer) contains(container, item value, yes, no *point) {
	if m, ok := container.(*mapValue); ok {
		m.find(t, item, no)
		t.jump(yes, nil)
		return
	}
	if shape, ok := shapeOfBlob(container); ok && shape.class == text {
		t.refuse("a probe cannot search inside a string; use == or .startswith(), or emit it and search in the script")
	}
	if r, ok := constantOf[starlark.Indexable](container); ok && r.Type() == "range" && r.Len() > 1 {
		t.inRange(t.integer(item, "what is looked for in a range"), r, yes, no)
		return
	}
	items := t.elements(container)
	found := make([]value, len(items))
	for i := range found {
		found[i] = yesValue
	}
	t.truth(t.force(t.search(item, items, found, func() value { return noValue })), yes, no)
}

// inRange tests for membership in a constant range of two items or more.
func (t *typer) inRange(x *scalar, r starlark.Indexable, yes, no *point) {
	item := func(i int) *scalar { return t.integer(&constant{r.Index(i)}, "a range") }
	low, high, stride := item(0), item(r.Len()-1), item(1).operand.Imm-item(0).operand.Imm
	if high.operand.Imm < low.operand.Imm {
		low, high, stride = high, low, -stride
	}
	t.jumpIf(compareInts(syntax.LT, x, low), no)
	t.jumpIf(compareInts(syntax.GT, x, high), no)
	t.split(is(t.alu(unsigned64, asm.Mod, t.alu(unsigned64, asm.Sub, x, low), literal(stride)), asm.JEq, 0), yes, no)
}
