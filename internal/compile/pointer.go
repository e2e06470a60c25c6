package compile

import (
	"fmt"
	"weak"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
)

// target is the memory that a pointer leads to.
func (s *scalar) target(t *typer) *object {
	typ := s.pointee
	switch declared := btf.UnderlyingType(typ).(type) {
	case *btf.Void:
		t.refuseMissing("a void pointer leads to nothing with a type; give it one with cast(pointer, btf.pointer(type))")
	case *btf.Fwd:
		var err error
		if typ = t.script.Pointees()[weak.Make(declared)]; typ == nil {
			typ, err = t.kernel.Define(declared)
		}
		if typ == nil && !t.target.Kind().IsUser() {
			typ, err = t.kernel.Lookup(fmt.Sprintf("%s %s", declared.Kind, declared.Name))
		}
		if typ == nil || err != nil {
			t.refuseMissing("%s is declared but not defined; cast() the pointer to a type that is", btfbuilder.Name(declared))
		}
	}
	return &object{typ: typ, place: place{base: s}}
}

func (s *scalar) attribute(t *typer, name string) value {
	if s.pointee == nil {
		t.refuseMissing(`%s has no .%s; if it is an address, give it a type: cast(x, btf.pointer(btf.kernel["struct NAME"]))`, s.describe(), name)
	}
	return s.target(t).attribute(t, name)
}

func (s *scalar) index(t *typer, key value) value {
	if name, ok := constantOf[starlark.String](key); ok {
		return s.attribute(t, string(name))
	}
	if s.pointee == nil {
		t.refuse("%s cannot be indexed; if it is an address, give it a type: cast(x, btf.pointer(btf.u64))", s.describe())
	}
	first := s.target(t)
	return t.memory.load(t.memory.element(first.place, first.typ, t.ints.integer(key, "an index"), 0), false)
}
