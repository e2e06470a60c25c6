package builtins

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

var caughtClass = api.NewClass[*caughtError](api.Doc{
	Signature: "error",
	Text:      "An error that `catch` caught.",
	Example:   "_, error = catch(lambda: fail(\"no luck\"))\nprint(error.message)",
})

func init() {
	globals.Func(api.Doc{
		Signature: "catch(fn)",
		Text:      "Calls `fn()` and returns `(value, None)`, or `(None, error)` if it fails. Ctrl-C, a time-out and `exit` are not caught.",
		Example:   "value, error = catch(lambda: int(\"ten\"))\nif error:\n    print(error.message)",
	}, func(call *api.Call) (starlark.Value, error) {
		var fn starlark.Callable
		if err := call.Unpack(&fn); err != nil {
			return nil, err
		}
		value, err := attempt(call, fn)
		switch {
		case err == nil:
			return starlark.Tuple{value, starlark.None}, nil
		case !catchable(call, err):
			return nil, err
		}
		caught := &caughtError{err: err}
		caught.Object = caughtClass.Of(caught)
		return starlark.Tuple{starlark.None, caught}, nil
	})
	caughtClass.Attr(api.Doc{Signature: "message", Text: "What went wrong."},
		func(e *caughtError) (starlark.Value, error) { return starlark.String(source.Message(e.err)), nil })
	caughtClass.Attr(api.Doc{Signature: "unsupported", Text: "Whether the cause is something that this kernel or these privileges lack."},
		func(e *caughtError) (starlark.Value, error) {
			return starlark.Bool(errors.Is(e.err, fault.ErrUnsupported)), nil
		})
}

type caughtError struct {
	api.Object
	err error
}

func (e *caughtError) String() string { return fmt.Sprintf("<error %q>", source.Message(e.err)) }

// attempt calls fn, and returns the failure of a loop in it as any other error.
func attempt(call *api.Call, fn starlark.Callable) (starlark.Value, error) {
	value, err := starlark.Call(call.Thread, fn, nil, nil)
	if failure := script.Retract(call.Thread); failure != nil {
		return nil, failure
	}
	return value, err
}

// catchable is false for the errors that must end the script.
func catchable(call *api.Call, err error) bool {
	return call.Context().Err() == nil && !errors.Is(err, fault.ErrOutput) && !errors.As(err, new(fault.Exit))
}
