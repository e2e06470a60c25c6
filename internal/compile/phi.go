package compile

import (
	"slices"
)

// A phi is a value that depends on the edge taken. It gets a type and storage only
// when it is used, so a variable that nothing reads may differ in type between paths.
type phi struct {
	name     string
	edges    []*edge
	of       func(*edge) value
	resolved value
}

func (p *phi) describe() string { return p.name }

func (p *phi) resolve(t *typer) value {
	if p.resolved != nil {
		return p.resolved
	}
	values := make([]value, len(p.edges))
	for i, e := range p.edges {
		if p.of(e) == nil {
			t.refuse("%s is not assigned on every path to here; give it a value before the if or the loop", p.name)
		}
		t.collect(&e.moves, func() { values[i] = t.force(p.of(e)) })
	}
	storage := t.unifier.unify(p.name, values)
	for i, e := range p.edges {
		t.collect(&e.moves, func() { t.unifier.assign(storage, values[i]) })
	}
	p.resolved = storage
	return storage
}

// merge gives the value that all edges bring, or else a phi.
func merge(edges []*edge, name string, of func(*edge) value) value {
	if first := of(edges[0]); !slices.ContainsFunc(edges, func(e *edge) bool { return of(e) != first }) {
		return first
	}
	return &phi{name: name, edges: edges, of: of}
}
