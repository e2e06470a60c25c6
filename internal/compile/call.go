package compile

import (
	"math"
	"slices"
	"strings"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/render"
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
	done     point
	captured bool // a closure may read its variables after it returns
}

type arguments struct {
	positional []value
	names      []string
	keywords   []value
}

func (a arguments) all() []value { return slices.Concat(a.positional, a.keywords) }

// probe types the function that the kernel calls.
func (t *typer) probe(fn *starlark.Function) {
	t.moveTo(fn.Position())
	var args arguments
	if fn.NumParams() > 0 {
		args.positional = []value{&context{}}
	}
	result := t.scriptClosure(fn).call(t, args)
	// Elsewhere the kernel ignores the result, or insists on zero.
	if kind := t.target.Kind(); kind == hook.RawTracepoint || kind == hook.StructOps {
		s, _ := t.asScalar(t.force(t.asResult(result, map[*meeting]value{})))
		t.then(func(g *generator) { g.Return(g.number(s)) })
	}
}

// asResult gives the bits of each path's result, and zero for one that is not
// a number, so that some paths may return an int and others None.
func (t *typer) asResult(result value, seen map[*meeting]value) value {
	if m, ok := result.(*meeting); ok {
		if seen[m] == nil {
			results := map[*edge]value{}
			for _, e := range m.edges {
				t.collect(&e.moves, func() { results[e] = t.asResult(m.of(e), seen) })
			}
			seen[m] = &meeting{name: m.name, edges: m.edges, of: func(e *edge) value { return results[e] }}
		}
		return seen[m]
	}
	if result == nil {
		return nil
	}
	if s, ok := t.asScalar(t.force(result)); ok {
		if t.target.Kind() == hook.RawTracepoint && !signed(32).holds(s.scalarType) {
			t.then(func(g *generator) { g.keepWideResult(g.wordOf(s)) })
		}
		return t.compute(signed64, func(g *generator) ir.Operand { return g.number(s) })
	}
	return literal(0)
}

// keepWideResult stores a result that the kernel would cut, for program.run to find.
func (g *generator) keepWideResult(result word) {
	biased, span := result.Operand, int64(math.MaxInt32)
	if result.signed {
		biased, span = g.op(asm.Sub, biased, math.MinInt32), math.MaxUint32
	}
	g.Unless(biased, asm.JLE, ir.Imm(span), func() {
		kept := ir.MapValue(g.typer.kernel.WideResult())
		g.Store(kept, 8, result.Operand)
		g.Store(kept.Plus(8), 8, g.highWord(result))
	})
}

func (t *typer) scriptClosure(fn *starlark.Function) *closure {
	tree, ok := t.script.Tree(fn)
	if !ok {
		t.refuse("the source of %s is not known, so it cannot be compiled", fn.Name())
	}
	c := &closure{tree: tree, script: fn, defaults: map[string]value{}}
	for i := range fn.NumParams() {
		if v := fn.ParamDefault(i); v != nil {
			name, _ := fn.Param(i)
			c.defaults[name] = t.capture(v)
		}
	}
	return c
}

func (t *typer) newClosure(tree *resolve.Function) value {
	t.frame.captured = true
	c := &closure{tree: tree, script: t.frame.script, parent: t.frame, defaults: map[string]value{}}
	for _, param := range tree.Params {
		if param, ok := param.(*syntax.BinaryExpr); ok {
			c.defaults[param.X.(*syntax.Ident).Name] = t.eval(param.Y)
		}
	}
	return c
}

func (t *typer) lookup(id *syntax.Ident) value {
	binding, fn := id.Binding.(*resolve.Binding), t.frame.script
	var found starlark.Value
	switch binding.Scope {
	case resolve.Local, resolve.Cell, resolve.Free:
		for f := t.frame; f != nil; f = f.parent {
			if v := t.variables[variable{f, binding.First}]; v != nil {
				return v
			}
		}
		if binding.Scope != resolve.Free {
			t.refuse("%s is read before it is assigned; a probe's locals start afresh on each run, so keep a running value in maps.var() or a map", id.Name)
		}
		for i := range fn.NumFreeVars() {
			if free, v := fn.FreeVar(i); free.Name == id.Name {
				found = v
			}
		}
	case resolve.Global:
		if t.globals[fn] == nil {
			t.globals[fn] = fn.Globals()
		}
		found = t.globals[fn][id.Name]
	default:
		if found, _ = t.script.Predeclared(fn, id.Name); found == nil {
			found = starlark.Universe[id.Name]
		}
	}
	if found == nil {
		t.refuse("%s is not defined; a probe takes the values of the names around it when it is attached, so define it before then", id.Name)
	}
	if err := render.CheckDepth(found); err != nil {
		t.refuse("%s: %v", id.Name, err)
	}
	return t.capture(found)
}

func (t *typer) callExpression(e *syntax.CallExpr) value {
	callee := t.eval(e.Fn)
	at := t.at
	var args arguments
	for _, arg := range e.Args {
		keyword, isKeyword := arg.(*syntax.BinaryExpr)
		star, isStar := arg.(*syntax.UnaryExpr)
		switch {
		case isKeyword && keyword.Op == syntax.EQ:
			args.names, args.keywords = append(args.names, keyword.X.(*syntax.Ident).Name), append(args.keywords, t.eval(keyword.Y))
		case isStar && star.Op == syntax.STAR:
			args.positional = append(args.positional, t.elements(t.eval(star.X))...)
		case isStar && star.Op == syntax.STARSTAR:
			record, ok := t.asTuple(t.eval(star.X))
			if !ok || record.names == nil {
				t.refuse("** needs a dict with constant strings as its keys")
			}
			args.names, args.keywords = append(args.names, record.names...), append(args.keywords, record.items...)
		default:
			args.positional = append(args.positional, t.argument(callee, arg))
		}
	}
	t.at = at
	for i, name := range args.names {
		if slices.Contains(args.names[:i], name) {
			t.refuse("the argument %s is given twice", name)
		}
	}
	f, ok := callee.(callable)
	if !ok {
		t.refuse("%s cannot be called", callee.describe())
	}
	return f.call(t, args)
}

// argument is eval, except that str gets a tracepoint's string unread.
func (t *typer) argument(callee value, e syntax.Expr) value {
	v := t.lazily(e)
	if field, ok := v.(*fieldString); ok {
		if fn, ok := constantOf[starlark.Callable](callee); ok && fn.Name() == "str" && fn.Type() != "function" {
			return field.chars
		}
	}
	return t.force(v)
}

// call inlines the function, so that each call has its own types and constants.
func (c *closure) call(t *typer, args arguments) value {
	f := &frame{closure: c, caller: t.frame, calledAt: t.at}
	if f.caller != nil {
		f.depth = f.caller.depth + 1
	}
	if f.depth > maxCallDepth {
		t.refuse("calls nest more than %d deep; recursion must end on constants, so use a for loop", maxCallDepth)
	}
	t.bindParameters(f, args)
	t.frame = f
	t.block(c.tree.Body)
	result := t.fallInto(&f.done, none)
	t.frame, t.at = f.caller, f.calledAt
	if !f.captured {
		for _, local := range c.tree.Locals {
			delete(t.variables, variable{f, local.First})
		}
	}
	return result
}

func (t *typer) bindParameters(f *frame, args arguments) {
	set := func(id syntax.Expr, v value) {
		t.variables[variable{f, id.(*syntax.Ident).Binding.(*resolve.Binding).First}] = v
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
				set(star.X, t.sequence(positional, false))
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
			t.refuse("%s got two values for %s", f.tree.Name, name)
		case len(positional) > 0:
			set(param, positional[0])
			positional = positional[1:]
		case i >= 0:
			set(param, rest.items[i])
			rest.names, rest.items = slices.Delete(rest.names, i, i+1), slices.Delete(rest.items, i, i+1)
		case f.defaults[name] != nil:
			set(param, f.defaults[name])
		case f.caller == nil:
			t.refuse("a probe takes one argument, its context; read %s as ctx.%s", name, name)
		default:
			t.refuse("%s is missing the argument %s", f.tree.Name, name)
		}
	}
	if len(positional) > 0 {
		t.refuse("%s got %d positional arguments, %d too many", f.tree.Name, len(args.positional), len(positional))
	}
	if len(rest.names) > 0 {
		t.refuse("%s has no parameter %s%s", f.tree.Name, rest.names[0], fault.Suggest(rest.names[0], known))
	}
}

// unpack matches arguments to the parameters of a builtin. A parameter that
// ends in ? is optional, and nil if it is left out.
func (t *typer) unpack(callee string, args arguments, parameters ...string) []value {
	got := make([]value, len(parameters))
	if copy(got, args.positional) < len(args.positional) {
		t.refuse("%s takes at most %d arguments in a probe, not %d", callee, len(parameters), len(args.positional))
	}
	for i, name := range args.names {
		at := slices.IndexFunc(parameters, func(p string) bool { return strings.TrimSuffix(p, "?") == name })
		if at < 0 || got[at] != nil {
			t.refuse("%s does not take the argument %s here", callee, name)
		}
		got[at] = args.keywords[i]
	}
	for i, parameter := range parameters {
		if got[i] == nil && !strings.HasSuffix(parameter, "?") {
			t.refuse("%s is missing the argument %s", callee, parameter)
		}
	}
	return got
}
