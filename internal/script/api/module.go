package api

import (
	"fmt"
	"maps"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script"
)

// Module is a group of names, such as `maps`. The module named "" holds the
// predeclared names.
type Module struct {
	doc      Doc
	members  map[string]moduleMember
	classes  []*Kind
	unlisted Unlisted
}

// Unlisted are functions of a module that are too many for its help and the reference.
type Unlisted struct {
	// Names are those that completion offers. Doc may know more.
	Names func() []string
	Doc   func(state *script.State, name string) (Doc, bool)
	Run   func(*Call) (starlark.Value, error)
}

type moduleMember struct {
	doc   Doc
	value starlark.Value
	get   func(*script.State) (starlark.Value, error)
}

// NewModule returns a module with no members.
func NewModule(doc Doc) *Module {
	return &Module{doc: doc, members: map[string]moduleMember{}}
}

// Module declares and returns a module inside this one.
func (m *Module) Module(doc Doc) *Module {
	inner := NewModule(doc)
	m.Add(inner)
	return inner
}

// Add puts a module inside this one.
func (m *Module) Add(inner *Module) { m.Value(inner.doc, inner) }

// AddClasses lists classes, for help and the reference.
func (m *Module) AddClasses(kinds ...*Kind) { m.classes = append(m.classes, kinds...) }

// Classes returns the classes that were listed.
func (m *Module) Classes() []*Kind { return m.classes }

// Func declares a function.
func (m *Module) Func(doc Doc, run func(*Call) (starlark.Value, error)) {
	m.Value(doc, &Function{&declaration{doc: doc, owner: m.doc.Name()}, run})
}

// Value declares a constant.
func (m *Module) Value(doc Doc, value starlark.Value) {
	m.members[doc.Name()] = moduleMember{doc: doc, value: value}
}

// Attr declares a value that is worked out each time a script reads it.
func (m *Module) Attr(doc Doc, get func(*script.State) (starlark.Value, error)) {
	m.members[doc.Name()] = moduleMember{doc: doc, get: get}
}

// AddUnlisted gives the module more functions.
func (m *Module) AddUnlisted(more Unlisted) { m.unlisted = more }

// Doc returns the module's help.
func (m *Module) Doc() Doc { return m.doc }

// Members returns the help of each member, sorted by name.
func (m *Module) Members() []Doc {
	var docs []Doc
	for _, name := range slices.Sorted(maps.Keys(m.members)) {
		docs = append(docs, m.members[name].doc)
	}
	return docs
}

// Inner returns the member of that name, if it is a module.
func (m *Module) Inner(name string) (*Module, bool) {
	inner, ok := m.members[name].value.(*Module)
	return inner, ok
}

// In returns the module as the scripts of one session see it.
func (m *Module) In(state *script.State) starlark.HasAttrs { return Namespace{m, state} }

func (m *Module) String() string        { return "<module " + m.doc.Name() + ">" }
func (m *Module) Type() string          { return "module" }
func (m *Module) Freeze()               {}
func (m *Module) Truth() starlark.Bool  { return true }
func (m *Module) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type: module") }

// Namespace is a module bound to a session.
type Namespace struct {
	*Module
	state *script.State
}

// Attr implements starlark.HasAttrs.
func (n Namespace) Attr(name string) (starlark.Value, error) {
	member, ok := n.members[name]
	switch inner, isModule := member.value.(*Module); {
	case !ok && n.unlisted.Doc != nil:
		if doc, ok := n.unlisted.Doc(n.state, name); ok {
			return &Function{&declaration{doc: doc, owner: n.doc.Name()}, n.unlisted.Run}, nil
		}
		return nil, nil
	case !ok:
		return nil, nil
	case isModule:
		return inner.In(n.state), nil
	case member.get != nil:
		return member.get(n.state)
	}
	return member.value, nil
}

// AttrNames implements starlark.HasAttrs.
func (n Namespace) AttrNames() []string {
	names := slices.Collect(maps.Keys(n.members))
	if n.unlisted.Names != nil {
		names = append(names, n.unlisted.Names()...)
	}
	slices.Sort(names)
	return names
}
