// Package structlib declares struct.
package structlib

import (
	"errors"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "struct(**fields)",
		Pure:      true,
		Text:      "An immutable value with these fields, read as `s.x` or `s[\"x\"]`. `a + b` has the fields of both. For a C type, see `btf.struct`.",
		Example:   "point = struct(x = 1, y = 2)\nprint(point.x + point.y)",
		AnyDepth:  true,
	}, func(call *api.Call) (starlark.Value, error) {
		if len(call.Args) > 0 {
			return nil, errors.New("takes only named arguments, as in struct(x = 1); for a C type, use btf.struct")
		}
		return &Struct{Struct: starlarkstruct.FromKeywords(starlarkstruct.Default, call.Kwargs)}, nil
	})
}

// Struct is starlark-go's struct, whose own String overflows the Go stack
// when a field leads back to the struct.
type Struct struct {
	*starlarkstruct.Struct
	printing bool
}

func (s *Struct) String() string {
	if s.printing {
		return "struct(...)"
	}
	s.printing = true
	defer func() { s.printing = false }()
	return s.Struct.String()
}

// Get implements starlark.Mapping, so that a struct reads like a record.
func (s *Struct) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, ok := key.(starlark.String)
	if !ok {
		return nil, false, nil
	}
	value, err := s.Attr(string(name))
	return value, err == nil, err
}

func (s *Struct) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	if inner, ok := Unwrap(other); ok {
		return s.Struct.CompareSameType(op, inner, depth)
	}
	return op == syntax.NEQ, nil
}

func (s *Struct) Binary(op syntax.Token, other starlark.Value, side starlark.Side) (starlark.Value, error) {
	inner, ok := Unwrap(other)
	if !ok {
		return nil, nil
	}
	result, err := s.Struct.Binary(op, inner, side)
	if joined, ok := result.(*starlarkstruct.Struct); ok {
		return &Struct{Struct: joined}, nil
	}
	return nil, err
}

func Unwrap(value starlark.Value) (*starlarkstruct.Struct, bool) {
	if wrapped, ok := value.(*Struct); ok {
		return wrapped.Struct, true
	}
	inner, ok := value.(*starlarkstruct.Struct)
	return inner, ok
}

func Of(fields starlark.StringDict) starlark.Value {
	return &Struct{Struct: starlarkstruct.FromStringDict(starlarkstruct.Default, fields)}
}
