// Package flagset parses a script's command line by the defaults of its flags.
package flagset

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
)

type flag struct {
	name        string // with underscores
	description string
	fallback    starlark.Value
	kind        string // the type of a value, or of a list's elements
	list        bool
	bare        starlark.Value // its value when it is given without one, or nil
}

// declare takes a default, or a pair of a default and a description.
func declare(name string, value starlark.Value) (*flag, error) {
	f := &flag{name: name, fallback: value, kind: "string"}
	if pair, ok := value.(starlark.Tuple); ok {
		if len(pair) == 3 && pair[2].Type() == "string" && pair[0].Type() == "builtin_function_or_method" {
			f.bare, pair = pair[2], pair[:2]
		}
		if len(pair) != 2 || pair[1].Type() != "string" {
			return nil, fmt.Errorf(`%s: a tuple must be (default, "description"); for several values, use a list`, name)
		}
		f.fallback, f.description = pair[0], string(pair[1].(starlark.String))
	}
	sample := f.fallback
	list, isList := sample.(*starlark.List)
	if f.list = isList; isList {
		if sample = starlark.None; list.Len() > 0 {
			sample = list.Index(0)
		}
	}
	if conversion, ok := sample.(*starlark.Builtin); ok {
		f.kind = strings.Replace(conversion.Name(), "str", "string", 1)
		if f.fallback = starlark.None; f.list {
			f.fallback = starlark.NewList(nil)
		}
	} else if sample != starlark.None {
		f.kind = sample.Type()
	}
	switch {
	case name == "help":
		return nil, fmt.Errorf("--help is answered already; give the flag another name")
	case f.kind != "string" && f.kind != "int" && f.kind != "float" && f.kind != "bool":
		return nil, fmt.Errorf("%s: the default is a %s, want a bool, int, float, string, None or a list", name, sample.Type())
	}
	return f, nil
}

// spelling is the flag as a user types it.
func (f *flag) spelling() string {
	if len(f.name) == 1 {
		return "-" + f.name
	}
	return "--" + strings.ReplaceAll(f.name, "_", "-")
}

func (f *flag) isSwitch() bool { return f.kind == "bool" && !f.list }

func (f *flag) convert(text string) (starlark.Value, error) {
	switch f.kind {
	case "bool":
		if truth, err := strconv.ParseBool(text); err == nil {
			return starlark.Bool(truth), nil
		}
		return nil, fmt.Errorf("needs true or false, got %q", text)
	case "int":
		// Decimal comes first, so that 010 is ten.
		for _, base := range []int{10, 0} {
			if n, ok := new(big.Int).SetString(text, base); ok {
				return starlark.MakeBigInt(n), nil
			}
		}
		return nil, fmt.Errorf("needs an integer, got %q", text)
	case "float":
		if x, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(x) {
			return starlark.Float(x), nil
		}
		return nil, fmt.Errorf("needs a number, got %q", text)
	}
	return starlark.String(text), nil
}
