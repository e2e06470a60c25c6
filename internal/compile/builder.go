package compile

import (
	"maps"

	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// builder writes typed code, and keeps it in SSA form: it knows each variable's
// value at the present step, and makes phis where paths join.
type builder struct {
	*reporter
	steps     *[]step
	variables variables // nil where the code is unreachable
}

// emit adds an operation at the present position.
func (b *builder) emit(op operation) { *b.steps = append(*b.steps, step{b.at, op}) }

// compute adds an operation that gives a scalar.
func (b *builder) compute(typ scalarType, op computation) *scalar {
	result := &scalar{scalarType: typ}
	b.emit(&defineOp{Into: result, From: op})
	return result
}

// collect sends the steps that add makes to a list other than the present one.
func (b *builder) collect(into *[]step, add func()) {
	outer := b.steps
	defer func() { b.steps = outer }()
	b.steps = into
	add()
}

// variables gives each local of each inlined call its present value.
type variables map[variable]value

type variable struct {
	frame *frame
	name  *syntax.Ident // where it is first bound
}

// A joinBlock is the start of a basic block that jumps lead to. All of them come
// before it, so its phis are known when it is entered.
type joinBlock struct {
	label ir.Label
	edges []*edge
}

// An edge is one jump to a join block, with the values that it brings. Its moves
// assign the phis, and are added when each phi is first used.
type edge struct {
	to        *joinBlock
	variables variables
	result    value
	moves     []step
}

func (b *builder) reachable() bool { return b.variables != nil }

// jump goes to a join block, with the result of an expression or a call if there is one.
func (b *builder) jump(to *joinBlock, result value) {
	if b.reachable() {
		b.emit(&jumpOp{To: to.addEdge(b.variables, result)})
		b.variables = nil
	}
}

func (p *joinBlock) addEdge(live variables, result value) *edge {
	e := &edge{to: p, variables: live, result: result}
	p.edges = append(p.edges, e)
	return e
}

// jumpIf goes to a join block if the test holds.
func (b *builder) jumpIf(holds test, to *joinBlock) {
	if b.reachable() {
		b.emit(&branchOp{If: holds, To: to.addEdge(maps.Clone(b.variables), nil)})
	}
}

// enter starts typing at a join block, which the code before it must not fall into.
// It returns the result that the edges bring, which may be a phi.
func (b *builder) enter(p *joinBlock) value {
	if len(p.edges) == 0 {
		return nil
	}
	b.emit(&labelOp{Label: &p.label})
	b.variables = variables{}
	for _, e := range p.edges {
		b.spend(len(e.variables) / 16)
		for name := range e.variables {
			if b.variables[name] == nil {
				b.variables[name] = merge(p.edges, name.name.Name, func(e *edge) value { return e.variables[name] })
			}
		}
	}
	return merge(p.edges, "the result", func(e *edge) value { return e.result })
}

// fallInto is enter for a join block that the code before it also leads to.
func (b *builder) fallInto(p *joinBlock, result value) value {
	b.jump(p, result)
	return b.enter(p)
}

// choose gives the value of one of two expressions.
func (b *builder) choose(condition func(yes, no *joinBlock), ifYes, ifNo func() value) value {
	var yes, no, done joinBlock
	condition(&yes, &no)
	b.enter(&yes)
	if b.reachable() {
		b.jump(&done, ifYes())
	}
	b.enter(&no)
	if b.reachable() {
		b.jump(&done, ifNo())
	}
	return b.enter(&done)
}

// split goes to yes if the test holds, and otherwise to no.
func (b *builder) split(holds test, yes, no *joinBlock) {
	b.jumpIf(holds, yes)
	b.jump(no, nil)
}

// decide goes to yes or no by a condition that is already known.
func (b *builder) decide(holds bool, yes, no *joinBlock) {
	if !holds {
		yes = no
	}
	b.jump(yes, nil)
}

func (b *builder) boolean(condition func(yes, no *joinBlock)) value {
	return b.choose(condition, func() value { return yesValue }, func() value { return noValue })
}
