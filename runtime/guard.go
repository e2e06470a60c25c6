package runtime

import (
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/bounded"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// A guard sees an operand before Starlark does. One step of Starlark can ask for
// any amount of memory or of stack, and Go survives running out of neither.
//
// Code is compiled with `$guard * x` in place of x, as an operator costs much
// less than a call. The guard fails, or returns x or a stand-in for it.
type guard func(starlark.Value) (starlark.Value, error)

const (
	operandGuard   = hidden + "operand"
	scaledGuard    = hidden + "scaled"
	addendGuard    = hidden + "addend"
	printableGuard = hidden + "printable"
	keyGuard       = hidden + "key"
	indexGuard     = hidden + "index"
	receiverGuard  = hidden + "receiver"
	pointerGuard   = hidden + "pointer"
	comparedGuard  = hidden + "compared"
)

var guards = map[string]guard{
	operandGuard:   func(x starlark.Value) (starlark.Value, error) { return operand{x}, nil },
	scaledGuard:    scaledOperand,
	addendGuard:    func(x starlark.Value) (starlark.Value, error) { return x, bounded.CheckAddend(x) },
	printableGuard: func(x starlark.Value) (starlark.Value, error) { return x, render.CheckPrintable(x) },
	keyGuard:       func(x starlark.Value) (starlark.Value, error) { return x, render.CheckHashable(x) },
	indexGuard:     checkIndex,
	receiverGuard:  func(x starlark.Value) (starlark.Value, error) { return bounded.Methods(x), nil },
	pointerGuard:   func(x starlark.Value) (starlark.Value, error) { return render.AsNumber(x), nil },
	comparedGuard:  func(x starlark.Value) (starlark.Value, error) { return compared{x}, nil },
}

func (guard) String() string        { return "<guard>" }
func (guard) Type() string          { return "guard" }
func (guard) Freeze()               {}
func (guard) Truth() starlark.Bool  { return true }
func (guard) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type: guard") }

func (g guard) Binary(_ syntax.Token, x starlark.Value, _ starlark.Side) (starlark.Value, error) {
	return g(x)
}

// checkIndex looks into lists too, as the error for a missing key prints it.
func checkIndex(x starlark.Value) (starlark.Value, error) {
	if err := render.CheckHashable(x); err != nil {
		return nil, err
	}
	return x, render.CheckDepth(x)
}

// An operand stands in for one side of * or %, so that it can look at both.
type operand struct{ starlark.Value }

// scaledOperand is for the x of `x * 1000`, which needs no stand-in if it is an int.
func scaledOperand(x starlark.Value) (starlark.Value, error) {
	if _, ok := x.(starlark.Int); ok {
		return x, nil
	}
	return operand{x}, nil
}

func (o operand) Binary(op syntax.Token, other starlark.Value, side starlark.Side) (starlark.Value, error) {
	if side == starlark.Right {
		return bounded.Binary(op, other, o.Value)
	}
	return bounded.Binary(op, o.Value, other)
}

// compared stands in for both sides of == or !=, so that one can look at the other.
type compared struct{ starlark.Value }

func (c compared) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	x, y := c.Value, other.(compared).Value
	if isPointer(x) && isInMemory(y) || isInMemory(x) && isPointer(y) {
		return false, errors.New("a pointer is never equal to a struct or an array; compare it with address_of(x)")
	}
	return starlark.CompareDepth(op, render.AsNumber(x), render.AsNumber(y), depth)
}

func isPointer(x starlark.Value) bool {
	_, is := x.(render.Pointer)
	return is
}

func isInMemory(x starlark.Value) bool {
	_, is := x.(script.Region)
	return is && !isPointer(x)
}

// insertGuards rewrites file until undo is called. The probe compiler must see
// the tree as it was written.
func insertGuards(file *syntax.File) (undo func()) {
	type site struct {
		slot  *syntax.Expr
		guard string
		pos   syntax.Position
	}
	var sites []site
	var covered syntax.Node // a method whose call is guarded, which comes just before it in the walk
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && bounded.TakesKey(methodOf(call)) {
			// For calls as common as d.get(k), this costs less than a stand-in for d.
			if covered = call.Fn; mayBeTuple(call.Args[0]) {
				sites = append(sites, site{&call.Args[0], keyGuard, call.Lparen})
			}
		} else if test, ok := node.(*syntax.BinaryExpr); ok && mayComparePointers(test) {
			guard := comparedGuard
			if isScalar(test.X) || isScalar(test.Y) {
				guard = pointerGuard
			}
			for _, slot := range []*syntax.Expr{&test.X, &test.Y} {
				if !isScalar(*slot) {
					sites = append(sites, site{slot, guard, test.OpPos})
				}
			}
		} else if slot, guard, pos := guardFor(node); slot != nil && node != covered {
			sites = append(sites, site{slot, guard, pos})
		}
		return true
	})
	for _, s := range sites {
		*s.slot = &syntax.BinaryExpr{X: &syntax.Ident{NamePos: s.pos, Name: s.guard}, OpPos: s.pos, Op: syntax.STAR, Y: *s.slot}
	}
	return func() {
		for _, s := range sites {
			*s.slot = (*s.slot).(*syntax.BinaryExpr).Y
		}
	}
}

// mayComparePointers reports whether test may compare a pointer with an int. Starlark
// asks neither of two values of different types, and would find `p == 0` false for NULL.
func mayComparePointers(test *syntax.BinaryExpr) bool {
	isOther := func(expr syntax.Expr) bool {
		_, isLiteral := expr.(*syntax.Literal)
		return isLiteral && !isNumber(expr)
	}
	return (test.Op == syntax.EQL || test.Op == syntax.NEQ) && !isOther(test.X) && !isOther(test.Y)
}

// methodOf names the method that call gives a plain first argument, if it does.
func methodOf(call *syntax.CallExpr) string {
	method, ok := call.Fn.(*syntax.DotExpr)
	if !ok || len(call.Args) == 0 {
		return ""
	}
	switch first := call.Args[0].(type) {
	case *syntax.UnaryExpr: // as *args is
		return ""
	case *syntax.BinaryExpr:
		if first.Op == syntax.EQ {
			return ""
		}
	}
	return method.Name.Name
}

// guardFor returns the operand of node that needs a guard, if one does.
func guardFor(node syntax.Node) (slot *syntax.Expr, guard string, pos syntax.Position) {
	switch node := node.(type) {
	case *syntax.BinaryExpr:
		switch {
		case node.Op == syntax.STAR && isNumber(node.Y):
			return &node.X, scaledGuard, node.OpPos
		case node.Op == syntax.STAR, node.Op == syntax.PERCENT && !isScalar(node.Y):
			return &node.X, operandGuard, node.OpPos
		case node.Op == syntax.PLUS && mayBeLong(node.Y):
			return &node.Y, addendGuard, node.OpPos
		case (node.Op == syntax.IN || node.Op == syntax.NOT_IN) && mayBeTuple(node.X):
			return &node.X, keyGuard, node.OpPos
		}
	case *syntax.AssignStmt:
		switch node.Op {
		case syntax.PLUS_EQ:
			if mayBeLong(node.RHS) {
				return &node.RHS, addendGuard, node.OpPos
			}
		case syntax.STAR_EQ:
			return &node.RHS, operandGuard, node.OpPos
		case syntax.PERCENT_EQ: // a string would format a stand-in
			return &node.RHS, printableGuard, node.OpPos
		}
	case *syntax.CallExpr:
		if methodOf(node) == "extend" && mayBeLong(node.Args[0]) {
			return &node.Args[0], addendGuard, node.Lparen
		}
	case *syntax.IndexExpr:
		if mayBeTuple(node.Y) {
			return &node.Y, indexGuard, node.Lbrack
		}
	case *syntax.DictEntry:
		if mayBeTuple(node.Key) {
			return &node.Key, keyGuard, node.Colon
		}
	case *syntax.DotExpr:
		if bounded.IsChecked(node.Name.Name) {
			return &node.X, receiverGuard, node.Dot
		}
	}
	return nil, "", pos
}

// isScalar reports whether expr can be seen to hold no other value.
func isScalar(expr syntax.Expr) bool {
	switch expr.(type) {
	case *syntax.Literal, *syntax.UnaryExpr:
		return true
	}
	return false
}

// mayBeLong reports whether expr may give a sequence that the source does not spell out.
func mayBeLong(expr syntax.Expr) bool {
	_, spelled := expr.(*syntax.ListExpr)
	return !spelled && !isScalar(expr)
}

func isNumber(expr syntax.Expr) bool {
	literal, ok := expr.(*syntax.Literal)
	return ok && (literal.Token == syntax.INT || literal.Token == syntax.FLOAT)
}

// mayBeTuple reports whether expr may give a tuple or a struct, the values whose hash recurses.
func mayBeTuple(expr syntax.Expr) bool {
	if binary, ok := expr.(*syntax.BinaryExpr); ok {
		return slices.Contains([]syntax.Token{syntax.PLUS, syntax.STAR, syntax.AND, syntax.OR}, binary.Op)
	}
	return !isScalar(expr)
}
