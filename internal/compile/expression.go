package compile

import (
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"strings"
)

// eval types an expression whose value is needed.
func (w *walker) eval(e syntax.Expr) value { return w.force(w.lazily(e)) }

// lazily types an expression, but may leave its last operation deferred: an
// entry of a map that may be assigned to, or a result that may go unused.
func (w *walker) lazily(expression syntax.Expr) value {
	w.spend(1)
	switch e := expression.(type) {
	case *syntax.ParenExpr:
		return w.lazily(e.X)
	case *syntax.Ident:
		w.moveTo(e.NamePos)
		return w.force(w.lookup(e))
	case *syntax.Literal:
		w.moveTo(e.TokenPos)
		return w.constants.literalConstant(e)
	case *syntax.TupleExpr:
		return w.constants.sequence(w.evalAll(e.List), false)
	case *syntax.ListExpr:
		return w.constants.sequence(w.evalAll(e.List), true)
	case *syntax.DictExpr:
		var keys, values []value
		for _, entry := range e.List {
			entry := entry.(*syntax.DictEntry)
			keys, values = append(keys, w.eval(entry.Key)), append(values, w.eval(entry.Value))
		}
		return w.constants.dictionary(keys, values)
	case *syntax.Comprehension:
		return w.comprehension(e)
	case *syntax.LambdaExpr:
		return w.newClosure(e.Function.(*resolve.Function))
	case *syntax.CondExpr:
		return w.choose(func(yes, no *joinBlock) { w.condition(e.Cond, yes, no) },
			func() value { return w.settled(e.True) }, func() value { return w.settled(e.False) })
	case *syntax.DotExpr:
		x := w.lazily(e.X)
		w.moveTo(e.Name.NamePos)
		return w.attribute(x, e.Name.Name)
	case *syntax.IndexExpr:
		x := w.container(w.lazily(e.X))
		key := w.eval(e.Y)
		w.moveTo(e.Lbrack)
		return w.index(x, key)
	case *syntax.SliceExpr:
		return w.slice(e)
	case *syntax.CallExpr:
		return w.callExpression(e)
	case *syntax.UnaryExpr:
		if e.Op == syntax.NOT {
			return w.truthOf(e)
		}
		x := w.eval(e.X)
		w.moveTo(e.OpPos)
		return w.unary(e.Op, x)
	case *syntax.BinaryExpr:
		return w.binaryExpression(e)
	}
	return w.refuse("a probe cannot use this kind of expression")
}

// settled is lazily for a value that is used later, if at all: a map is read
// now, before anything can change it.
func (w *walker) settled(e syntax.Expr) value {
	v := w.lazily(e)
	if _, isPhi := v.(*phi); isPhi {
		return v
	}
	return w.force(v)
}

func (w *walker) evalAll(expressions []syntax.Expr) []value {
	values := make([]value, len(expressions))
	for i, e := range expressions {
		values[i] = w.eval(e)
	}
	return values
}

func (w *walker) binaryExpression(e *syntax.BinaryExpr) value {
	if isComparison(e.Op) {
		return w.truthOf(e)
	}
	x := w.eval(e.X)
	if e.Op == syntax.AND || e.Op == syntax.OR {
		left, right := func() value { return x }, func() value { return w.settled(e.Y) }
		if e.Op == syntax.AND {
			left, right = right, left
		}
		return w.choose(func(yes, no *joinBlock) { w.comparer.truth(x, yes, no) }, left, right)
	}
	y := w.eval(e.Y)
	w.moveTo(e.OpPos)
	return w.binary(e.Op, x, y)
}

func (w *walker) slice(e *syntax.SliceExpr) value {
	before := len(*w.steps)
	operands := []value{w.eval(e.X), none, none, none}
	var read *readStringOp // of a string that nothing else can use
	if n := len(*w.steps); n > before {
		read, _ = (*w.steps)[n-1].op.(*readStringOp)
	}
	for i, bound := range []syntax.Expr{e.Lo, e.Hi, e.Step} {
		if bound != nil {
			operands[i+1] = w.eval(bound)
		}
	}
	w.moveTo(e.Lbrack)
	x, low, high, step := operands[0], operands[1], operands[2], operands[3]
	if allConstant(operands...) {
		return w.constants.interpret("a[b:c:d]", operands...)
	}
	indexes := func(length int) []value {
		return w.constants.elements(w.constants.interpret("range(a)[b:c:d]", &constant{starlark.MakeInt(length)}, low, high, step))
	}
	if b, ok := x.(*blob); ok && b.class == fixedBytes && allConstant(low, high, step) {
		return w.blobs.pick(b, indexes(b.length))
	}
	if items, ok := x.(*tuple); ok && items.names == nil && allConstant(low, high, step) {
		var kept []value
		for _, i := range indexes(len(items.items)) {
			kept = append(kept, items.index(w.typer, i))
		}
		return w.constants.sequence(kept, false)
	}
	if shape, ok := shapeOfBlob(x); !ok || shape.class != text {
		w.refuse("a probe can slice a string, or with constant bounds a tuple or a fixed number of bytes, but not %s in this way", x.describe())
	}
	if read != nil && x == read.Into && omitted(step) && endsWithin(w.typer, low, high, read.Into.length) {
		read.MayBeLonger = false
	}
	return sliceString(w.typer, w.blobs.asBlob(x), low, high, step)
}

// condition goes to yes or to no. A join block that nothing jumps to is never
// typed, which is how a constant condition drops a branch.
func (w *walker) condition(expression syntax.Expr, yes, no *joinBlock) {
	if !w.reachable() {
		return
	}
	switch e := expression.(type) {
	case *syntax.ParenExpr:
		w.condition(e.X, yes, no)
		return
	case *syntax.UnaryExpr:
		if e.Op == syntax.NOT {
			w.condition(e.X, no, yes)
			return
		}
	case *syntax.BinaryExpr:
		var right joinBlock
		switch {
		case e.Op == syntax.AND:
			w.condition(e.X, &right, no)
		case e.Op == syntax.OR:
			w.condition(e.X, yes, &right)
		case isComparison(e.Op):
			x, y := w.eval(e.X), w.eval(e.Y)
			w.moveTo(e.OpPos)
			w.checkSign(e, x, y)
			w.compare(e.Op, x, y, yes, no)
			return
		default:
			w.comparer.truth(w.eval(e), yes, no)
			return
		}
		w.enter(&right)
		w.condition(e.Y, yes, no)
		return
	}
	w.comparer.truth(w.eval(expression), yes, no)
}

// checkSign refuses ctx.fd == -1 and ctx.ret < 0 on an unsigned field: a filter that silently matches nothing.
// The library's probes serve any hook, and mean what they say.
func (w *walker) checkSign(e *syntax.BinaryExpr, x, y value) {
	dot, isMember := e.X.(*syntax.DotExpr)
	field, isScalar := x.(*scalar)
	if !isMember || !isScalar || field.signed || field.boolean || strings.HasPrefix(e.OpPos.Filename(), "@bpfsh/") || !allConstant(y) {
		return
	}
	owner, isName := dot.X.(*syntax.Ident)
	bound, isInt := constantOf[starlark.Int](y)
	if !isName || owner.Name != "ctx" || !isInt || dot.Name.Name == "elapsed" {
		return
	}
	if bound.Sign() < 0 || bound.Sign() == 0 && e.Op == syntax.LT {
		w.refuseMissing("ctx.%s is unsigned here, so it is never negative; read it with a sign, as in cast(ctx.%[1]s, btf.s32) for a C int or btf.s64 for a long", dot.Name.Name)
	}
}

func (w *walker) truthOf(e syntax.Expr) value {
	return w.boolean(func(yes, no *joinBlock) { w.condition(e, yes, no) })
}

func (w *walker) comprehension(e *syntax.Comprehension) value {
	var keys, values []value
	var clause func(int)
	clause = func(i int) {
		if i == len(e.Clauses) {
			body := e.Body
			if entry, ok := body.(*syntax.DictEntry); ok {
				keys, body = append(keys, w.eval(entry.Key)), entry.Value
			}
			values = append(values, w.eval(body))
			return
		}
		switch c := e.Clauses[i].(type) {
		case *syntax.ForClause:
			for _, item := range w.constants.elements(w.eval(c.X)) {
				w.bind(c.Vars, item)
				clause(i + 1)
			}
		case *syntax.IfClause:
			keep, ok := w.eval(c.Cond).(*constant)
			if !ok {
				w.refuse("the condition of a comprehension must be a constant; use a for statement")
			}
			if keep.Truth() {
				clause(i + 1)
			}
		}
	}
	clause(0)
	if e.Curly {
		return w.constants.dictionary(keys, values)
	}
	return w.constants.sequence(values, true)
}
