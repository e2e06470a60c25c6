// Package assertlib declares the assert module.
package assertlib

import (
	"errors"
	"fmt"
	"math"
	"regexp"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// assertDepth is how deep assertions compare; Starlark's == stops at 10.
const assertDepth = 1000

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	module := globals.Module(api.Doc{
		Signature: "assert",
		Text:      "Checks that halt the script or the test when they fail, and show both sides. `msg` is added to the failure.",
		Example:   "assert.eq(1 + 1, 2)",
	})
	for _, c := range []struct {
		name    string
		op      syntax.Token
		example string
	}{
		{"eq", syntax.EQL, "sum([1, 2]), 3"}, {"ne", syntax.NEQ, "os.pid, 0"},
		{"lt", syntax.LT, "1, 2"}, {"le", syntax.LE, "2, 2"}, {"gt", syntax.GT, "2, 1"}, {"ge", syntax.GE, "2, 2"},
	} {
		module.Func(api.Doc{
			Signature: c.name + "(got, want, msg=None)",
			Text:      fmt.Sprintf("Fails unless `got %s want`.", c.op),
			Example:   fmt.Sprintf("assert.%s(%s)", c.name, c.example),
		}, func(call *api.Call) (starlark.Value, error) { return nil, assertCompare(call, c.op) })
	}
	module.Func(api.Doc{
		Signature: "true(value, msg=None)",
		Text:      "Fails unless `value` is true. In a probe it counts an error, and ends that run.",
		Example:   `assert.true("vfs_read".startswith("vfs_"), "not a VFS function")`,
		AnyDepth:  true,
	}, func(call *api.Call) (starlark.Value, error) {
		var value, msg starlark.Value
		if err := call.Unpack(&value, &msg); err != nil || value.Truth() {
			return nil, err
		}
		return nil, assertFailure(msg, "%s is not true", render.Brief(value))
	})
	module.Func(api.Doc{
		Signature: "contains(container, item, msg=None)",
		Text:      "Fails unless `item in container`.",
		Example:   `assert.contains("vfs_read", "read")`,
		AnyDepth:  true,
	}, func(call *api.Call) (starlark.Value, error) {
		var container, item, msg starlark.Value
		if err := call.Unpack(&container, &item, &msg); err != nil {
			return nil, err
		}
		if err := render.CheckHashable(item); err != nil {
			return nil, err
		}
		if found, err := starlark.Binary(syntax.IN, item, container); err != nil || found.Truth() {
			return nil, err
		}
		return nil, assertFailure(msg, "%s does not contain %s", render.Brief(container), render.Brief(item))
	})
	module.Func(api.Doc{
		Signature: "near(got, want, rel, msg=None)",
		Text:      "Fails unless `got` differs from `want` by at most the fraction `rel` of `want`.",
		Example:   "assert.near(1010, 1000, rel = 0.02)",
	}, func(call *api.Call) (starlark.Value, error) { return nil, assertNear(call) })
	module.Func(api.Doc{
		Signature: "fails(fn, regex, msg=None)",
		Text: "Calls `fn()` and fails unless that raises an error whose message contains a match of `regex` (RE2 syntax). " +
			"Any other error that says this kernel lacks something is passed on, so that the test is skipped.",
		Example: `assert.fails(lambda: 1 // 0, "division by zero")`,
	}, func(call *api.Call) (starlark.Value, error) { return nil, assertFails(call) })
	declareBaseline(module)
}

func assertCompare(call *api.Call, op syntax.Token) error {
	var got, want, msg starlark.Value
	if err := call.Unpack(&got, &want, &msg); err != nil {
		return err
	}
	holds, err := starlark.CompareDepth(op, render.AsNumber(got), render.AsNumber(want), assertDepth)
	switch {
	case err != nil:
		return assertFailure(msg, "cannot compare %s with %s: %v", render.Brief(got), render.Brief(want), err)
	case holds:
		return nil
	case op == syntax.EQL:
		return assertFailure(msg, "got %s, want %s%s", render.Brief(got), render.Brief(want), firstDifference(got, want))
	}
	return assertFailure(msg, "got %s, want %s %s", render.Brief(got), op, render.Brief(want))
}

func assertNear(call *api.Call) error {
	var got, want, rel unpack.Number
	var msg starlark.Value
	if err := call.Unpack(&got, &want, &rel, &msg); err != nil {
		return err
	}
	if !(rel.Float >= 0) {
		return fmt.Errorf("rel is %s, want a fraction such as 0.02", rel.Value)
	}
	difference, err := starlark.Binary(syntax.MINUS, got.Value, want.Value) // exact for 64-bit ints
	if err != nil {
		return err
	}
	off, _ := starlark.AsFloat(difference)
	if off = math.Abs(off / want.Float); !difference.Truth() || off <= rel.Float {
		return nil
	}
	return assertFailure(msg, "got %s, want %s within %.4g%%; it is off by %.4g%%", got.Value, want.Value, 100*rel.Float, 100*off)
}

func assertFails(call *api.Call) error {
	var fn starlark.Callable
	var pattern string
	var msg starlark.Value
	if err := call.Unpack(&fn, &pattern, &msg); err != nil {
		return err
	}
	regex, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	value, err := api.Attempt(call, fn)
	switch {
	case err == nil:
		return assertFailure(msg, "%s returned %s, want an error matching `%s`", fn.Name(), render.Brief(value), pattern)
	case !api.Catchable(call, err):
		return err
	case regex.MatchString(source.Message(err)):
		return nil
	case errors.Is(err, fault.ErrUnsupported):
		return err
	}
	return assertFailure(msg, "the error does not match `%s`: %s", pattern, source.Message(err))
}

func assertFailure(msg starlark.Value, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if note, ok := starlark.AsString(msg); ok {
		text = note + ": " + text
	} else if msg != nil {
		text = render.Brief(msg) + ": " + text
	}
	return errors.New(render.EscapeLines(text))
}
