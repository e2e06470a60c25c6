package compile

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/bounded"
	"github.com/bpfsh/bpfsh/internal/source"
)

// environment is what a probe is compiled for.
type environment struct {
	script Script
	kernel Kernel
	target Target
	// elsewhere is nil unless the probe is for an object file.
	elsewhere Elsewhere
}

// typer is one run of the typing pass, as values and builtins see it. It holds
// the parts that do the work, each of which knows only the ones listed before it.
type typer struct {
	environment
	*builder
	constants *constants
	types     *inference
	ints      *ints
	blobs     *blobs
	memory    *memory
	unifier   *unifier
	comparer  *comparer
	call      callRecord
	iterated  []Map // by the loops around the present statement
}

// newTyper starts a run. Only the inferred types last from the run before.
func newTyper(env environment, types *inference) *typer {
	r := &reporter{elsewhere: env.elsewhere, locate: env.script.Locate, locations: map[syntax.Position]*source.Location{}}
	b := &builder{reporter: r, steps: new([]step), variables: variables{}}
	types.restart(r)
	t := &typer{environment: env, builder: b, types: types}
	t.constants = &constants{r, env.script}
	t.ints = &ints{b}
	t.blobs = &blobs{b}
	t.memory = &memory{b, t.ints}
	t.unifier = &unifier{b, t.constants, t.ints, t.blobs, t.memory, map[value]bool{}}
	t.comparer = &comparer{b, t.constants, t.ints, t.blobs, t.memory, t.unifier}
	return t
}

// force works out a deferred value.
func (t *typer) force(v value) value {
	for {
		pending, ok := v.(deferred)
		if !ok {
			return v
		}
		v = pending.resolve(t)
	}
}

// container works out what a dot or an index applies to, unless the result is a
// part of a map's entry, which may yet be assigned to.
func (t *typer) container(x value) value {
	if entry, ok := x.(*entry); ok && entry.hasParts(t) {
		return x
	}
	return t.force(x)
}

func (t *typer) attribute(x value, name string) value {
	x = t.container(x)
	if v, ok := x.(attributed); ok {
		return v.attribute(t, name)
	}
	return t.noAttribute(x.describe(), name)
}

func (t *typer) index(x, key value) value {
	if v, ok := x.(indexed); ok {
		return v.index(t, key)
	}
	return t.refuse("%s cannot be indexed in a probe", x.describe())
}

// follow reads a chain of members.
func (t *typer) follow(v value, path ...string) value {
	for _, member := range path {
		v = t.force(t.attribute(t.force(v), member))
	}
	return v
}

// has types an attribute only to see whether it exists, and drops its steps.
func (t *typer) has(x value, name string) bool {
	var err error
	before, call := t.variables, t.call
	t.variables = variables{}
	t.collect(new([]step), func() { err = t.attempt(func() { t.attribute(x, name) }) })
	t.variables, t.call = before, call
	if t.elsewhere != nil {
		assumeHas(t, x, name, !LacksName(err))
	}
	return !LacksName(err)
}

func (t *typer) unary(op syntax.Token, v value) value {
	if c, ok := v.(*constant); ok {
		return t.constants.constantResult(starlark.Unary(op, c.Value))
	}
	x := t.ints.integer(v, "the operand of "+op.String())
	switch op {
	case syntax.MINUS:
		x = t.ints.arithmetic(syntax.MINUS, literal(0), x)
		x.inverted = true
	case syntax.TILDE:
		x = t.ints.arithmetic(syntax.CIRCUMFLEX, x, literal(-1))
		x.inverted = true
	}
	return x
}

func (t *typer) binary(op syntax.Token, x, y value) value {
	if allConstant(x, y) {
		return t.constants.constantResult(bounded.Binary(op, x.(*constant).Value, y.(*constant).Value))
	}
	if isText(x) && (op == syntax.PERCENT || op == syntax.PLUS && isText(y)) {
		return t.stringOperation(op, x, y)
	}
	if left, ok := t.constants.asTuple(x); ok && left.names == nil && op == syntax.PLUS {
		if right, ok := t.constants.asTuple(y); ok && right.names == nil {
			return &tuple{items: slices.Concat(left.items, right.items)}
		}
	}
	if op == syntax.SLASH {
		t.refuse("/ gives a float, and a probe has no floats; use //")
	}
	what := "an operand of " + op.String()
	return t.ints.arithmetic(op, t.ints.integer(x, what), t.ints.integer(y, what))
}

// stringOperation is % or +. Only a sum of plain strings can be used for more than printing.
func (t *typer) stringOperation(op syntax.Token, x, y value) value {
	inScript := applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		return bounded.Binary(op, args[0], args[1])
	}, x, y)
	if op == syntax.PLUS {
		if sum, ok := concatenate(t, x, y); ok {
			sum.printed = inScript
			return sum
		}
	}
	return later(t, inScript.args, inScript.apply)
}

func (t *typer) compare(op syntax.Token, x, y value, yes, no *joinBlock) {
	switch {
	case op == syntax.NOT_IN:
		t.compare(syntax.IN, x, y, no, yes)
	case op == syntax.NEQ:
		t.comparer.equal(x, y, no, yes)
	case op == syntax.EQL:
		t.comparer.equal(x, y, yes, no)
	case allConstant(x, y):
		t.comparer.truth(t.constants.interpret("a "+op.String()+" b", x, y), yes, no)
	case op == syntax.IN:
		t.contains(y, x, yes, no)
	default:
		what := "an operand of " + op.String()
		t.split(compareInts(op, t.ints.integer(x, what), t.ints.integer(y, what)), yes, no)
	}
}

func (t *typer) contains(container, item value, yes, no *joinBlock) {
	if m, ok := container.(*mapValue); ok {
		m.find(t, item, no)
		t.jump(yes, nil)
		return
	}
	if shape, ok := shapeOfBlob(container); ok && shape.class == text {
		t.split(is(find(t, "find", t.blobs.asBlob(container), arguments{positional: []value{item}}), asm.JSGE, 0), yes, no)
		return
	}
	if r, ok := constantOf[starlark.Indexable](container); ok && r.Type() == "range" && r.Len() > 1 {
		t.comparer.inRange(t.ints.integer(item, "what is looked for in a range"), r, yes, no)
		return
	}
	items := t.constants.elements(container)
	found := make([]value, len(items))
	for i := range found {
		found[i] = yesValue
	}
	t.comparer.truth(t.force(t.comparer.search(item, items, found, func() value { return noValue })), yes, no)
}
