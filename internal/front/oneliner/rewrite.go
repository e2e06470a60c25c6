package oneliner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// rewriter turns one expression into the code of a probe.
type rewriter struct {
	*Script
	*expression
	hooks []hook.Hook
	err   error
}

func (r *rewriter) refuse(node syntax.Node, format string, args ...any) {
	if r.err == nil {
		r.err = misuse(syntax.Start(node), fmt.Sprintf(format, args...))
	}
}

// statements prints a value that would otherwise have no effect.
func (r *rewriter) statements() text {
	if r.isOneValue() && !r.hasEffect() {
		values := r.items(span{0, len(r.typed.trimmed()), r.body[0].(*syntax.ExprStmt).X})
		return r.printing(r.body[0], values, nil)
	}
	var edits []edit
	r.walk(r.editor(&edits))
	return r.edited(0, len(r.typed), edits)
}

func (r *rewriter) hasEffect() (found bool) {
	r.walk(func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			name, free := isFree(call.Fn)
			dot, isMethod := call.Fn.(*syntax.DotExpr)
			if isMethod {
				name, free = isFree(dot.X)
			}
			effects := []string{"print", "printf", "exit", "in_script", "bpf", "assert"}
			found = found || free && (slices.Contains(effects, name) || !isMethod && aggregators[name] != nil)
		}
		return true
	})
	return found
}

func (r *rewriter) rewritten(s span) text {
	var edits []edit
	syntax.Walk(s.node, r.editor(&edits))
	return r.edited(s.start, s.end, edits)
}

func (r *rewriter) allRewritten(spans []span) (texts []text) {
	for _, s := range spans {
		texts = append(texts, r.rewritten(s))
	}
	return texts
}

// editor gives a visitor that collects the edits beneath a node.
func (r *rewriter) editor(edits *[]edit) func(syntax.Node) bool {
	functions := map[syntax.Node]bool{}
	return func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DotExpr:
			return !r.isLibrary(node)
		case *syntax.CallExpr:
			name, free := isFree(node.Fn)
			if functions[node.Fn] = true; free && name == "in_script" && len(node.Args) > 0 {
				functions[node.Args[0]] = true
			}
			if code := r.call(node); code != nil {
				*edits = append(*edits, edit{r.offset(syntax.Start(node)), r.offset(node.Rparen) + 1, code})
				return false
			}
		case *syntax.Ident:
			if _, free := isFree(node); free {
				at := r.offset(node.NamePos)
				*edits = append(*edits, edit{at, at, written(r.ownerOf(node, functions[node]), r.place(node))})
			}
		}
		return true
	}
}

func (r *rewriter) ownerOf(id *syntax.Ident, isFunction bool) string {
	switch {
	case !isFunction:
		owner := r.ownerOfValue(id.Name)
		if owner == "ctx." {
			r.bareFields[*r.place(id)] = id.Name
		}
		return owner
	case r.members[id.Name]:
		return "current."
	case loadable[id.Name] != "":
		r.loads[id.Name] = true
	case bpftraceAggregators[id.Name] != "":
		r.refuse(id, "there is no %s; write %s", id.Name, bpftraceAggregators[id.Name])
	case !r.globals.Has(id.Name):
		if near := fault.Near(id.Name, slices.Sorted(maps.Keys(aggregators))); len(near) > 0 {
			r.refuse(id, "undefined: %s; did you mean %s?", id.Name, near[0])
		}
	}
	return ""
}

// call gives the code for an aggregation or a print, and nil for any other call.
func (r *rewriter) call(call *syntax.CallExpr) text {
	name, free := isFree(call.Fn)
	switch {
	case !free:
		return r.printedName(call)
	case aggregators[name] != nil:
		return r.aggregation(call, name)
	case name == "print":
		positional, named := r.arguments(call)
		return r.printing(call, positional, named)
	case name == "exit" && len(call.Args) == 0:
		return written("tool.exit()", r.place(call))
	case (name == "min" || name == "max") && len(call.Args) == 1 && r.isOneValue() && r.body[0].(*syntax.ExprStmt).X == call:
		r.refuse(call, "for the %s over all events, write stats(value)", name)
	case name == "printf":
		return join(r.allRewritten(r.spans(call.Args, r.offset(call.Rparen))), ", ").between("tool.printf(", ")", r.place(call))
	}
	return nil
}

// keyword is NAME = value in a call.
type keyword struct {
	name *syntax.Ident
	span
}

func (r *rewriter) arguments(call *syntax.CallExpr) (positional []span, named []keyword) {
	for _, s := range r.spans(call.Args, r.offset(call.Rparen)) {
		if unary, ok := s.node.(*syntax.UnaryExpr); ok && (unary.Op == syntax.STAR || unary.Op == syntax.STARSTAR) {
			r.refuse(unary, "each argument is a column, so write them out")
		} else if binary, ok := s.node.(*syntax.BinaryExpr); ok && binary.Op == syntax.EQ {
			named = append(named, keyword{binary.X.(*syntax.Ident), span{r.offset(syntax.Start(binary.Y)), s.end, binary.Y}})
		} else {
			positional = append(positional, s)
		}
	}
	return positional, named
}

func (r *rewriter) printing(at syntax.Node, values []span, named []keyword) text {
	var labels []string
	for _, value := range values {
		labels = append(labels, quoted(r.label(value)))
	}
	args := r.allRewritten(values)
	for _, k := range named {
		args = append(args, r.rewritten(k.span).between(k.name.Name+" = ", "", r.place(k.name)))
	}
	name := r.declare("show", written("tool.printer("+strings.Join(labels, ", ")+")", r.place(at)))
	return join(args, ", ").between(name+"(", ")", r.place(at))
}

// label names a column as it was typed, unless the output has such a column of its own.
func (r *rewriter) label(s span) string {
	label := r.spelling(s)
	if slices.Contains(strings.Fields("time seconds summary unit count sum min max mean buckets"), label) {
		return "ctx." + label
	}
	return label
}

func quoted(s string) string { return starlark.String(s).String() }
