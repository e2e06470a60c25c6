package corelib

import (
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

type givenWarnings map[string]bool

func declareWarn(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "warn(message)",
		Text:      "Writes a warning to stderr, apart from the script's results. The same message is written only once.",
		Example:   `warn("these figures are estimates")`,
	}, func(call *api.Call) (starlark.Value, error) {
		var message string
		if err := call.Unpack(&message); err != nil {
			return nil, err
		}
		given := script.Shared(call.State, func() givenWarnings { return givenWarnings{} })
		if !given[message] {
			given[message] = true
			call.Warnf("%s", message)
		}
		return nil, nil
	})
}
