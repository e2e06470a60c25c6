package compile

import (
	"maps"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// variables gives each local of each inlined call its present value.
type variables map[variable]value

type variable struct {
	frame *frame
	name  *syntax.Ident // where it is first bound
}

// A point is a place where paths meet.
type point struct {
	label ir.Label
	edges []*edge
}

// An edge is one way to a point. Its moves are added later, when something
// after the point uses a value that differs between edges.
type edge struct {
	variables variables
	result    value
	moves     []step
}

func (t *typer) reachable() bool { return t.variables != nil }

// jump goes to p, with the result of an expression or a call if there is one.
func (t *typer) jump(p *point, result value) {
	if !t.reachable() {
		return
	}
	e := &edge{variables: t.variables, result: result}
	p.edges, t.variables = append(p.edges, e), nil
	t.then(func(g *generator) {
		g.run(e.moves)
		g.Jump(&p.label)
	})
}

// A test jumps to its label if its condition holds.
type test func(g *generator, label *ir.Label)

// jumpIf goes to p if the test holds.
func (t *typer) jumpIf(holds test, p *point) {
	if !t.reachable() {
		return
	}
	var taken, passed ir.Label
	t.then(func(g *generator) {
		holds(g, &taken)
		g.Jump(&passed)
		g.Place(&taken)
	})
	staying := maps.Clone(t.variables)
	t.jump(p, nil)
	t.variables = staying
	t.then(func(g *generator) { g.Place(&passed) })
}

// is tests a scalar against a constant as they lie in registers.
func is(x *scalar, cond asm.JumpOp, n int64) test {
	return func(g *generator, label *ir.Label) { g.Branch(x.operand, cond, ir.Imm(n), label) }
}

// arrive goes on from p, which the code before it must not fall into. It
// returns the result that the edges bring, deferred.
func (t *typer) arrive(p *point) value {
	if len(p.edges) == 0 {
		return nil
	}
	t.then(func(g *generator) { g.Place(&p.label) })
	t.variables = variables{}
	for _, e := range p.edges {
		t.spend(len(e.variables) / 16)
		for name := range e.variables {
			if t.variables[name] == nil {
				t.variables[name] = meet(p.edges, name.name.Name, func(e *edge) value { return e.variables[name] })
			}
		}
	}
	return meet(p.edges, "the result", func(e *edge) value { return e.result })
}

// fallInto is arrive for a point that the code before it also leads to.
func (t *typer) fallInto(p *point, result value) value {
	t.jump(p, result)
	return t.arrive(p)
}

func meet(edges []*edge, name string, of func(*edge) value) value {
	if first := of(edges[0]); !slices.ContainsFunc(edges, func(e *edge) bool { return of(e) != first }) {
		return first
	}
	return &meeting{name: name, edges: edges, of: of}
}

// meeting is a value that depends on the path taken. It is deferred so that a
// name may have different types on different paths if nothing reads it.
type meeting struct {
	name     string
	edges    []*edge
	of       func(*edge) value
	resolved value
}

func (m *meeting) describe() string { return m.name }

func (m *meeting) resolve(t *typer) value {
	if m.resolved != nil {
		return m.resolved
	}
	values := make([]value, len(m.edges))
	for i, e := range m.edges {
		if m.of(e) == nil {
			t.refuse("%s is not assigned on every path to here; give it a value before the if or the loop", m.name)
		}
		t.collect(&e.moves, func() { values[i] = t.force(m.of(e)) })
	}
	storage := t.common(m.name, values)
	for i, e := range m.edges {
		t.collect(&e.moves, func() { t.assign(storage, values[i]) })
	}
	m.resolved = storage
	return storage
}

// choose gives the value of one of two expressions.
func (t *typer) choose(condition func(yes, no *point), ifYes, ifNo func() value) value {
	var yes, no, done point
	condition(&yes, &no)
	if t.arrive(&yes); t.reachable() {
		t.jump(&done, ifYes())
	}
	if t.arrive(&no); t.reachable() {
		t.jump(&done, ifNo())
	}
	return t.arrive(&done)
}

// split goes to yes if the test holds, and otherwise to no.
func (t *typer) split(holds test, yes, no *point) {
	t.jumpIf(holds, yes)
	t.jump(no, nil)
}

// decide goes to yes or no by a condition that is already known.
func (t *typer) decide(holds bool, yes, no *point) {
	if !holds {
		yes = no
	}
	t.jump(yes, nil)
}
