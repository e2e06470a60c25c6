package api

import (
	"errors"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
)

// Attempt calls fn, and returns the failure of a loop in it as any other error.
func Attempt(call *Call, fn starlark.Callable) (starlark.Value, error) {
	value, err := starlark.Call(call.Thread, fn, nil, nil)
	if failure := script.Retract(call.Thread); failure != nil {
		return nil, failure
	}
	return value, err
}

// Catchable is false for the errors that must end the script.
func Catchable(call *Call, err error) bool {
	return call.Context().Err() == nil && !errors.Is(err, fault.ErrOutput) && !errors.As(err, new(fault.Exit))
}

// FailOperator ends the statement with err, if there is one, from where Starlark takes none.
func FailOperator(state *script.State, err error) {
	if err != nil {
		script.Fail(state.Running(), err)
	}
}

var ErrOnlyInProbes = errors.New("works only inside a probe: a function given to attach or program")
