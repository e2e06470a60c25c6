package ktypes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/fault"
)

// The two ways in which a look-up fails.
var (
	ErrNotFound  = errors.New("not found")
	ErrAmbiguous = errors.New("ambiguous")
)

// notFound looks for near names only when it is shown, as that reads every type.
type notFound struct {
	where, what string
	hint        func() string
}

func (e *notFound) Is(target error) bool { return target == ErrNotFound }
func (e *notFound) Error() string {
	text := e.where + " has no " + e.what
	if e.hint != nil {
		text += e.hint()
	}
	return text
}

var keywords = []string{"struct", "union", "enum", "typedef", "func", "var", "datasec"}

func splitKeyword(name string) (keyword, rest string) {
	words := strings.Fields(name)
	if len(words) > 1 && slices.Contains(keywords, words[0]) {
		keyword, words = words[0], words[1:]
	}
	return keyword, strings.Join(words, " ")
}

func keywordOf(t btf.Type) string {
	if fwd, ok := t.(*btf.Fwd); ok {
		return fwd.Kind.String()
	}
	return typegraph.Kind(t)
}

// Lookup finds a type in s or else in its base. The name may start with
// struct, union, enum, typedef, func, var or datasec, and has to where types
// of several kinds share it.
func (s *Spec) Lookup(name string) (btf.Type, error) {
	t, err := lookup(name, s)
	if s.base != nil && errors.Is(err, ErrNotFound) {
		t, baseErr := lookup(name, s.base)
		if baseErr == nil && s.base.distilled && slices.Contains(keywords, keywordOf(t)) {
			return nil, &notFound{s.name, "definition of " + btfbuilder.Name(t), func() string { return "; give the kernel's BTF as its base" }}
		} else if !errors.Is(baseErr, ErrNotFound) {
			return t, baseErr
		}
	}
	return t, err
}

// Named returns every type of s itself that Lookup would choose from.
func (s *Spec) Named(name string) ([]btf.Type, error) {
	keyword, name := splitKeyword(name)
	types, err := s.graph.AnyTypesByName(name)
	if err != nil && !errors.Is(err, btf.ErrNotFound) {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	var named []btf.Type
	for _, t := range types {
		// AnyTypesByName lets some names with another ___suffix through.
		if t.TypeName() == name && (keyword == "" || keyword == keywordOf(t)) {
			named = append(named, s.original(t))
		}
	}
	return named, nil
}

type match struct {
	btf.Type
	in *Spec
}

func lookup(name string, specs ...*Spec) (btf.Type, error) {
	var matches []match
	for _, spec := range specs {
		types, err := spec.Named(name)
		if err != nil {
			return nil, err
		}
		for _, t := range types {
			if !slices.ContainsFunc(matches, func(m match) bool { return typegraph.Equal(m.Type, t) }) {
				matches = append(matches, match{t, spec})
			}
			if len(matches) > mostMatches {
				return nil, ambiguous(name, matches)
			}
		}
	}
	distinct := slices.DeleteFunc(slices.Clone(matches), func(m match) bool {
		return slices.ContainsFunc(matches, func(other match) bool { return standsFor(m.Type, other.Type) })
	})
	switch len(distinct) {
	case 0:
		return nil, specs[0].noType(name)
	case 1:
		return distinct[0].Type, nil
	}
	return nil, ambiguous(name, distinct)
}

// mostMatches bounds the comparing, and the length of a message.
const mostMatches = 16

// standsFor reports whether t only declares or renames other.
func standsFor(t, other btf.Type) bool {
	switch t.(type) {
	case *btf.Fwd:
		return t != other && keywordOf(t) == typegraph.Kind(other)
	case *btf.Typedef:
		return btf.UnderlyingType(t) == other
	}
	return false
}

func ambiguous(name string, matches []match) error {
	var choices []string
	kinds := map[string]bool{}
	for _, m := range matches {
		id, _ := m.in.ID(m.Type)
		choice := fmt.Sprintf("%s %s (ID %d in %s", keywordOf(m.Type), m.TypeName(), id, m.in.name)
		if size, err := btfbuilder.Sizeof(m.Type); err == nil {
			choice += fmt.Sprintf(", %d bytes", size)
		}
		choices, kinds[keywordOf(m.Type)] = append(choices, choice+")"), true
	}
	advice := "choose one by its ID"
	if len(kinds) == len(matches) {
		advice = "put the keyword before the name"
	}
	return fmt.Errorf("%q is %w: %s; %s", name, ErrAmbiguous, strings.Join(choices, ", "), advice)
}

func (s *Spec) noType(name string) error {
	keyword, bare := splitKeyword(name)
	return &notFound{s.name, fmt.Sprintf("%s named %q", cmp.Or(keyword, "type"), bare), func() string {
		if others, _ := s.Named(bare); len(others) > 0 {
			return fmt.Sprintf("; did you mean %s %s?", keywordOf(others[0]), bare)
		}
		types, _ := s.Types()
		var names []string
		for _, t := range types {
			if keyword == "" || keyword == keywordOf(t) {
				names = append(names, t.TypeName())
			}
		}
		return fault.Suggest(bare, names)
	}}
}

// Constant is an enumerator with its enum, which knows whether it is signed.
type Constant struct {
	btf.EnumValue
	Enum *btf.Enum
}

func (c Constant) text() string {
	if c.Enum.Signed {
		return fmt.Sprint(int64(c.Value))
	}
	return fmt.Sprint(c.Value)
}

// Constant finds an enumerator in s or else in its base.
func (s *Spec) Constant(name string) (Constant, error) {
	c, err := constant(name, s)
	if s.base != nil && errors.Is(err, ErrNotFound) {
		if c, baseErr := constant(name, s.base); !errors.Is(baseErr, ErrNotFound) {
			return c, baseErr
		}
	}
	return c, err
}

func constant(name string, specs ...*Spec) (Constant, error) {
	var found []Constant
	for _, spec := range specs {
		constants, err := spec.constants(name)
		if err != nil {
			return Constant{}, err
		}
		found = append(found, constants...)
	}
	if len(found) == 0 {
		return Constant{}, &notFound{specs[0].name, fmt.Sprintf("enum constant named %q", name), func() string {
			return fault.Suggest(name, slices.Collect(maps.Keys(specs[0].enums)))
		}}
	}
	for _, other := range found[1:] {
		if first := found[0]; other.text() != first.text() {
			return Constant{}, fmt.Errorf("%s is %w: %s in %s, but %s in %s; take it from the values of its enum",
				name, ErrAmbiguous, first.text(), btfbuilder.Name(first.Enum), other.text(), btfbuilder.Name(other.Enum))
		}
	}
	return found[0], nil
}

func (s *Spec) constants(name string) (found []Constant, err error) {
	if err := s.indexEnums(); err != nil {
		return nil, err
	}
	for _, id := range s.enums[name] {
		t, err := s.ByID(id)
		enum, ok := t.(*btf.Enum)
		if !ok {
			return nil, cmp.Or(err, fmt.Errorf("the types of %s changed while they were open", s.name))
		}
		for _, value := range enum.Values {
			if value.Name == name {
				found = append(found, Constant{value, enum})
			}
		}
	}
	return found, nil
}

// indexEnums reads the wire form, as building every type takes far longer.
func (s *Spec) indexEnums() error {
	if s.enums != nil {
		return nil
	}
	wire, err := s.Wire()
	if err != nil {
		return err
	}
	s.enums = map[string][]btf.TypeID{}
	for id, record := range wire.All() {
		if kind := record.Kind(); kind == flat.Enum || kind == flat.Enum64 {
			for item := range record.EachItem() {
				name := wire.Name(item[0])
				s.enums[name] = append(s.enums[name], btf.TypeID(id))
			}
		}
	}
	return nil
}
