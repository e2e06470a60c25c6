package compile

import (
	"slices"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/source"
)

const maxCallDepth = 32

// closure is a def or lambda: one that the script made, or one inside a probe.
type closure struct {
	tree     *resolve.Function
	script   *starlark.Function // itself, or the one that it is inside
	parent   *frame             // for one inside a probe
	defaults map[string]value
}

func (c *closure) describe() string { return "a function" }

// frame is one inlined call.
type frame struct {
	*closure
	caller   *frame
	calledAt *source.Location
	depth    int
	done     joinBlock
	captured bool // a closure may read its variables after it returns
}

func (w *walker) scriptClosure(fn *starlark.Function) *closure {
	tree, ok := w.script.Tree(fn)
	if !ok {
		w.refuse("the source of %s is not known, so it cannot be compiled", fn.Name())
	}
	c := &closure{tree: tree, script: fn, defaults: map[string]value{}}
	for i := range fn.NumParams() {
		if v := fn.ParamDefault(i); v != nil {
			name, _ := fn.Param(i)
			c.defaults[name] = w.constants.capture(v)
		}
	}
	return c
}

func (w *walker) newClosure(tree *resolve.Function) value {
	w.frame.captured = true
	c := &closure{tree: tree, script: w.frame.script, parent: w.frame, defaults: map[string]value{}}
	for _, param := range tree.Params {
		if param, ok := param.(*syntax.BinaryExpr); ok {
			c.defaults[param.X.(*syntax.Ident).Name] = w.eval(param.Y)
		}
	}
	return c
}

func (w *walker) callExpression(e *syntax.CallExpr) value {
	callee := w.eval(e.Fn)
	at := w.at
	var args arguments
	for _, arg := range e.Args {
		keyword, isKeyword := arg.(*syntax.BinaryExpr)
		star, isStar := arg.(*syntax.UnaryExpr)
		switch {
		case isKeyword && keyword.Op == syntax.EQ:
			args.names, args.keywords = append(args.names, keyword.X.(*syntax.Ident).Name), append(args.keywords, w.eval(keyword.Y))
		case isStar && star.Op == syntax.STAR:
			args.positional = append(args.positional, w.constants.elements(w.eval(star.X))...)
		case isStar && star.Op == syntax.STARSTAR:
			record, ok := w.constants.asTuple(w.eval(star.X))
			if !ok || record.names == nil {
				w.refuse("** needs a dict with constant strings as its keys")
			}
			args.names, args.keywords = append(args.names, record.names...), append(args.keywords, record.items...)
		default:
			args.positional = append(args.positional, w.argument(callee, arg))
		}
	}
	w.at = at
	for i, name := range args.names {
		if slices.Contains(args.names[:i], name) {
			w.refuse("the argument %s is given twice", name)
		}
	}
	if fn, ok := constantOf[*starlark.Function](callee); ok {
		callee = w.scriptClosure(fn)
	}
	if c, ok := callee.(*closure); ok {
		return w.inline(c, args)
	}
	f, ok := callee.(callable)
	if !ok {
		w.refuse("%s cannot be called", callee.describe())
	}
	return f.call(w.typer, args)
}

// argument is eval, except that str gets a tracepoint's string unread.
func (w *walker) argument(callee value, e syntax.Expr) value {
	v := w.lazily(e)
	if field, ok := v.(*fieldString); ok {
		if fn, ok := constantOf[starlark.Callable](callee); ok && fn.Name() == "str" && fn.Type() != "function" {
			return field.chars
		}
	}
	return w.force(v)
}

// inline types the function's body in place, so that each call has its own types and constants.
func (w *walker) inline(c *closure, args arguments) value {
	f := &frame{closure: c, caller: w.frame, calledAt: w.at}
	if f.caller != nil {
		f.depth = f.caller.depth + 1
	}
	if f.depth > maxCallDepth {
		w.refuse("calls nest more than %d deep; recursion must end on constants, so use a for loop", maxCallDepth)
	}
	w.bindParameters(f, args)
	w.frame = f
	calls := w.calls
	if f.caller != nil {
		w.calls = append(calls, callSite{c.tree.Name, f.calledAt})
	}
	w.block(c.tree.Body)
	result := w.fallInto(&f.done, none)
	w.frame, w.calls, w.at = f.caller, calls, f.calledAt
	if !f.captured {
		for _, local := range c.tree.Locals {
			delete(w.variables, variable{f, local.First})
		}
	}
	return result
}

func (w *walker) bindParameters(f *frame, args arguments) {
	set := func(id syntax.Expr, v value) {
		w.variables[variable{f, id.(*syntax.Ident).Binding.(*resolve.Binding).First}] = v
	}
	positional := args.positional
	rest := &tuple{names: append([]string{}, args.names...), items: slices.Clone(args.keywords)}
	var known []string
	for _, param := range f.tree.Params {
		if star, ok := param.(*syntax.UnaryExpr); ok {
			if star.Op == syntax.STARSTAR {
				set(star.X, rest)
				rest = &tuple{}
			} else if star.X != nil {
				set(star.X, w.constants.sequence(positional, false))
				positional = nil
			} else if len(positional) > 0 {
				break
			}
			continue
		}
		if withDefault, ok := param.(*syntax.BinaryExpr); ok {
			param = withDefault.X
		}
		name := param.(*syntax.Ident).Name
		known = append(known, name)
		switch i := slices.Index(rest.names, name); {
		case len(positional) > 0 && i >= 0:
			w.refuse("%s got two values for %s", f.tree.Name, name)
		case len(positional) > 0:
			set(param, positional[0])
			positional = positional[1:]
		case i >= 0:
			set(param, rest.items[i])
			rest.names, rest.items = slices.Delete(rest.names, i, i+1), slices.Delete(rest.items, i, i+1)
		case f.defaults[name] != nil:
			set(param, f.defaults[name])
		case f.caller == nil:
			w.refuse("a probe takes one argument, its context; read %s as ctx.%s", name, name)
		default:
			w.refuse("%s is missing the argument %s", f.tree.Name, name)
		}
	}
	if len(positional) > 0 {
		w.refuse("%s got %d positional arguments, %d too many", f.tree.Name, len(args.positional), len(positional))
	}
	if len(rest.names) > 0 {
		w.refuse("%s has no parameter %s%s", f.tree.Name, rest.names[0], fault.Suggest(rest.names[0], known))
	}
}
