package oneliner

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/source"
)

// expression is the parsed text of an EXPR or a --where.
type expression struct {
	typed text
	body  []syntax.Stmt
}

func parse(sources *source.Set, name, code string) (*expression, error) {
	code = source.UnifyLineEndings(code)
	if strings.HasPrefix(code, "\n") {
		code = source.Dedent(code)
	}
	code = strings.TrimSpace(strings.TrimPrefix(code, source.BOM))
	file, err := sources.Parse(name, []byte(code))
	if unparsed := (syntax.Error{}); errors.As(err, &unparsed) && regexp.MustCompile(`^[{/]|@\w*(\[.*\])?\s*(=|\+\+)`).MatchString(code) {
		return nil, misuse(unparsed.Pos, "this looks like bpftrace; write count(comm) for @[comm] = count(), with no braces, and --where for a filter")
	} else if err != nil {
		return nil, err
	}
	e := &expression{body: file.Stmts}
	for number, line := range strings.Split(code, "\n") {
		for column, r := range []rune(line + "\n") {
			e.typed = append(e.typed, char{rune: r, from: &source.Location{File: name, Line: number + 1, Column: column + 1, Text: line}})
		}
	}
	e.typed = e.typed[:len(e.typed)-1]
	if len(e.body) == 0 {
		return nil, misuse(syntax.MakePosition(&name, 1, 1), name+" has no code")
	}
	e.dropComments(file)
	file.Stmts = []syntax.Stmt{&syntax.DefStmt{Name: &syntax.Ident{}, Body: e.body}}
	return e, resolve.File(file, func(string) bool { return true }, func(string) bool { return false })
}

// dropComments blanks them, as code may be added after one, and marks the string literals.
func (e *expression) dropComments(file *syntax.File) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if literal, ok := node.(*syntax.Literal); ok {
			for i := range len([]rune(literal.Raw)) {
				e.typed[e.offset(literal.TokenPos)+i].quoted = true
			}
		}
		return true
	})
	inComment := false
	for i, c := range e.typed {
		if inComment = c.rune != '\n' && (inComment || c.rune == '#' && !c.quoted); inComment {
			e.typed[i].rune = ' '
		}
	}
}

func misuse(at syntax.Position, message string) error {
	return resolve.ErrorList{{Pos: at, Msg: message}}
}

func (e *expression) offset(at syntax.Position) int { return e.typed.offset(int(at.Line), int(at.Col)) }

func (e *expression) place(node syntax.Node) *source.Location {
	return e.typed[e.offset(syntax.Start(node))].from
}

func (e *expression) walk(visit func(syntax.Node) bool) {
	for _, statement := range e.body {
		syntax.Walk(statement, visit)
	}
}

// isOneValue reports whether it is an expression in Starlark's sense.
func (e *expression) isOneValue() bool {
	_, ok := e.body[0].(*syntax.ExprStmt)
	return ok && len(e.body) == 1
}

// isFree reports whether node is a name that the expression does not define.
func isFree(node syntax.Node) (name string, free bool) {
	if id, ok := node.(*syntax.Ident); ok {
		binding, _ := id.Binding.(*resolve.Binding)
		return id.Name, binding != nil && binding.Scope == resolve.Predeclared
	}
	return "", false
}

// span is a part of the typed text, with the syntax that is in it.
type span struct {
	start, end int
	node       syntax.Expr
}

// spans divides a list at its items' starts, as the parser's ends are not all exact.
func (e *expression) spans(items []syntax.Expr, end int) []span {
	spans := make([]span, len(items))
	for i, item := range slices.Backward(items) {
		start := e.offset(syntax.Start(item))
		spans[i], end = span{start, start + len(e.typed[start:end].trimmed()), item}, start
	}
	return spans
}

func (e *expression) spelling(s span) string {
	return strings.Join(strings.Fields(e.typed[s.start:s.end].String()), " ")
}

// items gives the parts of a tuple or a list, and anything else whole.
func (e *expression) items(s span) []span {
	switch node := s.node.(type) {
	case *syntax.ParenExpr:
		return e.items(e.spans([]syntax.Expr{node.X}, e.offset(node.Rparen))[0])
	case *syntax.TupleExpr:
		return e.spans(node.List, s.end)
	case *syntax.ListExpr:
		return e.spans(node.List, e.offset(node.Rbrack))
	}
	return []span{s}
}

// edit replaces a part of the typed text.
type edit struct {
	start, end int
	with       text
}

func (e *expression) edited(start, end int, edits []edit) (out text) {
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	for _, each := range edits {
		out, start = slices.Concat(out, e.typed[start:each.start], each.with), each.end
	}
	return append(out, e.typed[start:end]...)
}
