package compile

import (
	"fmt"

	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/bounded"
)

// This file has the values that the script spells for a probe: names, times and addresses.

// applying defers a function of some values.
func applying(apply func(*starlark.Thread, starlark.Tuple) (starlark.Value, error), values ...value) *formatted {
	return &formatted{arguments{positional: values}, func(thread *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
		return apply(thread, args)
	}}
}

func (f *formatted) attribute(t *typer, name string) value {
	member := applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		if owner, ok := bounded.Methods(args[0]).(starlark.HasAttrs); ok {
			if v, err := owner.Attr(name); v != nil || err != nil {
				return v, err
			}
		}
		return nil, fmt.Errorf("%s has no .%s", args[0].Type(), name)
	}, f)
	return later(t, member.args, member.apply)
}

func (f *formatted) call(t *typer, args arguments) value {
	args.positional = append([]value{f}, args.positional...)
	return later(t, args, func(thread *starlark.Thread, values starlark.Tuple, keywords []starlark.Tuple) (starlark.Value, error) {
		return starlark.Call(thread, values[0], values[1:], keywords)
	})
}

// nameInScript gives the digits of a number that has no name, as a probe cannot test for None.
func nameInScript(t *typer, in invocation) value {
	return later(t, arguments{positional: in.args}, func(thread *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
		name, err := starlark.Call(thread, in.callee, args, nil)
		if name == starlark.None {
			name = starlark.String(args[0].String())
		}
		return name, err
	})
}

// wallTime is the time of the event, however much later the script prints it.
func wallTime(t *typer, in invocation) value {
	wallTime := t.script.WallTime
	return applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		nsecs, _ := args[0].(starlark.Int).Uint64()
		return startime.Time(wallTime(nsecs)), nil
	}, builtinNsecs(t, in))
}

// shown is a value that prints as its text, without quotes even inside a tuple, and is not a number.
type shown struct{ text, kind string }

func (s shown) String() string        { return s.text }
func (s shown) Type() string          { return s.kind }
func (s shown) Freeze()               {}
func (s shown) Truth() starlark.Bool  { return true }
func (s shown) Hash() (uint32, error) { return starlark.String(s.text).Hash() }

// Plain makes it a string in JSON.
func (s shown) Plain() (starlark.Value, error) { return starlark.String(s.text), nil }

func inHex(pointer *scalar) *formatted {
	return applying(func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
		address, _ := args[0].(starlark.Int).Uint64()
		return shown{fmt.Sprintf("%#x", address), "pointer"}, nil
	}, pointer)
}
