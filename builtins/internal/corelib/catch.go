package corelib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

var CaughtClass = api.NewClass[*CaughtError](api.Doc{
	Signature: "error",
	Text:      "An error that `catch` caught.",
	Example:   "_, error = catch(lambda: fail(\"no luck\"))\nprint(error.message)",
})

func declareCatch(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "catch(fn)",
		Text:      "Calls `fn()` and returns `(value, None)`, or `(None, error)` if it fails. Ctrl-C, a time-out and `exit` are not caught.",
		Example:   "value, error = catch(lambda: int(\"ten\"))\nif error:\n    print(error.message)",
	}, func(call *api.Call) (starlark.Value, error) {
		var fn starlark.Callable
		if err := call.Unpack(&fn); err != nil {
			return nil, err
		}
		value, err := api.Attempt(call, fn)
		switch {
		case err == nil:
			return starlark.Tuple{value, starlark.None}, nil
		case !api.Catchable(call, err):
			return nil, err
		}
		caught := &CaughtError{Err: err}
		caught.Object = CaughtClass.Of(caught)
		return starlark.Tuple{starlark.None, caught}, nil
	})
	CaughtClass.Attr(api.Doc{Signature: "message", Text: "What went wrong."},
		func(e *CaughtError) (starlark.Value, error) { return starlark.String(source.Message(e.Err)), nil })
	CaughtClass.Attr(api.Doc{Signature: "unsupported", Text: "Whether the cause is something that this kernel or these privileges lack."},
		func(e *CaughtError) (starlark.Value, error) {
			return starlark.Bool(errors.Is(e.Err, fault.ErrUnsupported)), nil
		})
}

type CaughtError struct {
	api.Object
	Err error
}

func (e *CaughtError) String() string { return fmt.Sprintf("<error %q>", source.Message(e.Err)) }
