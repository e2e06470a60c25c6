package api

import (
	"fmt"
	"maps"
	"slices"

	"go.starlark.net/starlark"
)

// Class declares the attributes and methods of the script values whose Go type
// is T. Declare its members in a function, which avoids an initialisation
// cycle, and list it with Module.AddClasses.
type Class[T any] struct{ *Kind }

// Kind is a class without its Go type, as help and the reference see it.
type Kind struct {
	doc     Doc
	members map[string]classMember
}

type classMember struct {
	doc Doc
	get func(self any) (starlark.Value, error)
}

// NewClass returns a class with no members. Its name is what type() gives.
func NewClass[T any](doc Doc) Class[T] {
	return Class[T]{&Kind{doc, map[string]classMember{}}}
}

// Attr declares an attribute.
func (c Class[T]) Attr(doc Doc, get func(self T) (starlark.Value, error)) {
	c.members[doc.Name()] = classMember{doc, func(self any) (starlark.Value, error) { return get(self.(T)) }}
}

// Method declares a method.
func (c Class[T]) Method(doc Doc, run func(self T, call *Call) (starlark.Value, error)) {
	declared := &declaration{doc: doc, owner: c.doc.Name()}
	c.Attr(doc, func(self T) (starlark.Value, error) {
		return &Function{declared, func(call *Call) (starlark.Value, error) { return run(self, call) }}, nil
	})
}

// Of returns the Object that self must embed.
func (c Class[T]) Of(self T) Object { return Object{c.Kind, self} }

// Doc returns the class's help.
func (k *Kind) Doc() Doc { return k.doc }

// Members returns the help of each member, sorted by name.
func (k *Kind) Members() []Doc {
	var docs []Doc
	for _, name := range slices.Sorted(maps.Keys(k.members)) {
		docs = append(docs, k.members[name].doc)
	}
	return docs
}

// Object makes the struct that embeds it a starlark.HasAttrs with the members
// of its class. Define String on that struct to make it readable.
type Object struct {
	kind *Kind
	self any
}

// Doc returns the help of the object's class.
func (o Object) Doc() Doc { return o.kind.Doc() }

// Members returns the help of the members of the object's class.
func (o Object) Members() []Doc { return o.kind.Members() }

func (o Object) String() string        { return "<" + o.Type() + ">" }
func (o Object) Type() string          { return o.kind.doc.Name() }
func (o Object) Freeze()               {}
func (o Object) Truth() starlark.Bool  { return true }
func (o Object) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type: %s", o.Type()) }
func (o Object) AttrNames() []string   { return slices.Sorted(maps.Keys(o.kind.members)) }

// Attr implements starlark.HasAttrs.
func (o Object) Attr(name string) (starlark.Value, error) {
	member, ok := o.kind.members[name]
	if !ok {
		return nil, nil
	}
	return member.get(o.self)
}

// Plain is a value that JSON shows as other data: a map as a dict, a type as
// its name. An object without it shows as a dict of its attributes.
type Plain interface {
	Plain() (starlark.Value, error)
}

// Rich is a value with more forms than text for a notebook, by MIME type.
type Rich interface {
	Rich() (map[string]string, error)
}
