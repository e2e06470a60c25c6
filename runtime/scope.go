package runtime

import (
	"fmt"
	"maps"
	"slices"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// A scope holds the globals of one module.
//
// Starlark gives each compiled program its own globals, so a function from one
// cell would never see what a later cell assigns. Here every global is instead a
// predeclared name in one live dict, and each top-level assignment `x = v` is
// compiled as `$globals.x = v`, which writes to that dict. The bodies of
// functions are left as they were parsed.
type scope struct {
	values  starlark.StringDict
	defined map[string]bool // names that the module's own code assigns
}

// No script can spell these names.
const (
	hidden       = "$"
	scopeName    = hidden + "globals"
	resultName   = hidden + "result"
	resolvedName = hidden + "resolved"
)

func newScope(builtins starlark.StringDict) *scope {
	s := &scope{values: maps.Clone(builtins), defined: map[string]bool{}}
	s.values[scopeName] = s
	s.values[resolvedName] = starlark.None
	for name, guard := range guards {
		s.values[name] = guard
	}
	return s
}

func (s *scope) String() string        { return "<globals>" }
func (s *scope) Type() string          { return "globals" }
func (s *scope) Freeze()               {}
func (s *scope) Truth() starlark.Bool  { return true }
func (s *scope) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type: globals") }

// AttrNames lists every name with a value, the builtins too.
func (s *scope) AttrNames() []string {
	return slices.DeleteFunc(s.values.Keys(), func(name string) bool { return name[:1] == hidden })
}

func (s *scope) Attr(name string) (starlark.Value, error) {
	if value, ok := s.values[name]; ok {
		return value, nil
	}
	return nil, fmt.Errorf("undefined: %s", name)
}

func (s *scope) SetField(name string, value starlark.Value) error {
	s.values[name] = value
	return nil
}

// exports are what load can take from the module.
func (s *scope) exports() starlark.StringDict {
	exports := starlark.StringDict{}
	for name := range s.defined {
		if value, ok := s.values[name]; ok {
			exports[name] = value
		}
	}
	return exports
}

// compile makes a program that runs in this scope and leaves the value of a
// final expression in its global resultName. If open is set, the code may name
// globals that only later code will assign.
func (s *scope) compile(file *syntax.File, open bool) (*starlark.Program, error) {
	defer insertGuards(file)()
	r := rewriter{defined: s.defined, bound: map[string]bool{}}
	file.Stmts = r.statements(file.Stmts)
	if n := len(file.Stmts); n > 0 {
		pos := syntax.Start(file.Stmts[n-1])
		if last, ok := file.Stmts[n-1].(*syntax.ExprStmt); ok {
			file.Stmts[n-1] = assign(pos, &syntax.Ident{NamePos: pos, Name: resultName}, last.X)
		}
		file.Stmts = append(file.Stmts, &syntax.ExprStmt{X: &syntax.Ident{NamePos: pos, Name: resolvedName}})
	}
	return starlark.FileProgram(file, func(name string) bool {
		// The resolver asks for this name after it has seen every def, which
		// is the one chance to give them their names back before compilation.
		if name == resolvedName {
			r.restoreNames()
		}
		return open || r.bound[name] || s.values.Has(name)
	})
}

// A rewriter redirects the top-level assignments of one file to its scope.
type rewriter struct {
	defined, bound map[string]bool
	defs           []*syntax.DefStmt
}

func (r *rewriter) statements(stmts []syntax.Stmt) []syntax.Stmt {
	var out []syntax.Stmt
	for _, stmt := range stmts {
		out = append(out, stmt)
		switch stmt := stmt.(type) {
		case *syntax.AssignStmt:
			stmt.LHS = r.target(stmt.LHS)
		case *syntax.ForStmt:
			stmt.Vars, stmt.Body = r.target(stmt.Vars), r.statements(stmt.Body)
		case *syntax.WhileStmt:
			stmt.Body = r.statements(stmt.Body)
		case *syntax.IfStmt:
			stmt.True, stmt.False = r.statements(stmt.True), r.statements(stmt.False)
		case *syntax.DefStmt:
			r.defs = append(r.defs, stmt)
			r.defined[stmt.Name.Name] = true
			out = append(out, r.divert(&stmt.Name))
		case *syntax.LoadStmt:
			for i := range stmt.To {
				out = append(out, r.divert(&stmt.To[i]))
			}
		}
	}
	return out
}

func (r *rewriter) target(target syntax.Expr) syntax.Expr {
	var elements []syntax.Expr
	switch target := target.(type) {
	case *syntax.Ident:
		r.defined[target.Name] = true
		return r.field(target)
	case *syntax.ParenExpr:
		target.X = r.target(target.X)
	case *syntax.TupleExpr:
		elements = target.List
	case *syntax.ListExpr:
		elements = target.List
	}
	for i, element := range elements {
		elements[i] = r.target(element)
	}
	return target
}

// field returns `$globals.name`.
func (r *rewriter) field(name *syntax.Ident) syntax.Expr {
	r.bound[name.Name] = true
	pos := name.NamePos
	return &syntax.DotExpr{X: &syntax.Ident{NamePos: pos, Name: scopeName}, Dot: pos, NamePos: pos, Name: name}
}

// divert is for def and load, which can bind only a plain name. It has them bind
// a hidden one, and returns the statement that copies that to the scope.
func (r *rewriter) divert(binding **syntax.Ident) syntax.Stmt {
	name, pos := *binding, (*binding).NamePos
	*binding = &syntax.Ident{NamePos: pos, Name: hidden + name.Name}
	return assign(pos, r.field(name), &syntax.Ident{NamePos: pos, Name: hidden + name.Name})
}

func (r *rewriter) restoreNames() {
	for _, def := range r.defs {
		def.Function.(*resolve.Function).Name = def.Name.Name[len(hidden):]
	}
}

func assign(pos syntax.Position, target, value syntax.Expr) syntax.Stmt {
	return &syntax.AssignStmt{OpPos: pos, Op: syntax.EQ, LHS: target, RHS: value}
}
