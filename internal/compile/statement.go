package compile

import (
	"github.com/cilium/ebpf/asm"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

func (w *walker) block(statements []syntax.Stmt) {
	for _, statement := range statements {
		if w.reachable() {
			w.statement(statement)
		}
	}
}

func (w *walker) statement(statement syntax.Stmt) {
	w.moveTo(syntax.Start(statement))
	switch s := statement.(type) {
	case *syntax.ExprStmt:
		w.lazily(s.X)
	case *syntax.AssignStmt:
		if s.Op == syntax.EQ {
			w.bind(s.LHS, w.eval(s.RHS))
		} else {
			w.update(s)
		}
	case *syntax.IfStmt:
		branch := func(body []syntax.Stmt) func() value {
			return func() value { w.block(body); return none }
		}
		w.choose(func(yes, no *joinBlock) { w.condition(s.Cond, yes, no) }, branch(s.True), branch(s.False))
	case *syntax.ForStmt:
		w.forLoop(s)
	case *syntax.BranchStmt:
		switch s.Token {
		case syntax.BREAK:
			w.jump(&w.loop.done, nil)
		case syntax.CONTINUE:
			w.jump(w.loop.next, nil)
		}
	case *syntax.ReturnStmt:
		var result value = none
		if s.Result != nil {
			result = w.settled(s.Result)
		}
		w.jump(&w.frame.done, result)
	case *syntax.DefStmt:
		w.bind(s.Name, w.newClosure(s.Function.(*resolve.Function)))
	default:
		w.refuse("a probe cannot use while, since the kernel must know that it ends; use for i in range(limit) with break")
	}
}

// bind assigns v to the left side of an assignment or a for.
func (w *walker) bind(target syntax.Expr, v value) {
	switch target := target.(type) {
	case *syntax.Ident:
		w.variables[variable{w.frame, target.Binding.(*resolve.Binding).First}] = v
	case *syntax.ParenExpr:
		w.bind(target.X, v)
	case *syntax.TupleExpr:
		w.bindEach(target.List, v)
	case *syntax.ListExpr:
		w.bindEach(target.List, v)
	default:
		w.entryAt(target).set(w.typer, v)
	}
}

func (w *walker) bindEach(targets []syntax.Expr, v value) {
	items := w.constants.elements(v)
	if len(items) != len(targets) {
		w.refuse("cannot unpack %d values into %d names", len(items), len(targets))
	}
	for i, target := range targets {
		w.bind(target, items[i])
	}
}

// assignable is a part of a map, a buffer, a variable or an aggregation.
type assignable interface {
	set(t *typer, v value)
	// update is an assignment such as +=, whose operator is given as +.
	update(t *typer, op syntax.Token, v value)
}

func (w *walker) entryAt(target syntax.Expr) assignable {
	var found value
	switch e := target.(type) {
	case *syntax.DotExpr:
		x := w.container(w.lazily(e.X))
		w.moveTo(e.Name.NamePos)
		if part, ok := partToAssign(w.typer, x, &constant{starlark.String(e.Name.Name)}); ok {
			return part
		}
		found = w.attribute(x, e.Name.Name)
	case *syntax.IndexExpr:
		x, key := w.container(w.lazily(e.X)), w.eval(e.Y)
		w.moveTo(e.Lbrack)
		if part, ok := partToAssign(w.typer, x, key); ok {
			return part
		}
		found = w.index(x, key)
	}
	entry, ok := found.(assignable)
	if !ok {
		w.refuse("a probe can assign only to its own locals, m[key], m[key].field, variable.value and the parts of a bpf.buffer; what it captures is a constant, and what it reads is a copy")
	}
	return entry
}

func (w *walker) update(s *syntax.AssignStmt) {
	op := s.Op - syntax.PLUS_EQ + syntax.PLUS
	target := s.LHS
	for paren, ok := target.(*syntax.ParenExpr); ok; paren, ok = target.(*syntax.ParenExpr) {
		target = paren.X
	}
	if name, ok := target.(*syntax.Ident); ok {
		x, y := w.eval(name), w.eval(s.RHS)
		w.moveTo(s.OpPos)
		w.bind(name, w.binary(op, x, y))
		return
	}
	entry := w.entryAt(target)
	at := w.at
	amount := w.eval(s.RHS)
	w.at = at
	entry.update(w.typer, op, amount)
}

// atomicOps are the updates that stay exact when CPUs race.
var atomicOps = map[syntax.Token]asm.ALUOp{
	syntax.PLUS: asm.Add, syntax.MINUS: asm.Add, syntax.AMP: asm.And, syntax.PIPE: asm.Or, syntax.CIRCUMFLEX: asm.Xor,
}
