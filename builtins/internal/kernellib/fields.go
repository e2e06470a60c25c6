package kernellib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

func hookFields(call *api.Call) (starlark.Value, error) {
	var spelling string
	if err := call.Unpack(&spelling); err != nil {
		return nil, err
	}
	hooks, _, err := tracer.HooksForProgram(call, spelling)
	if err != nil {
		return nil, err
	}
	for _, h := range hooks {
		if h.String() != hooks[0].String() { // one hook may have several sites
			return nil, fmt.Errorf("%s matches several hooks; name one, or loop over kernel.hooks(pattern)", spelling)
		}
	}
	context, err := tracer.Attacher(call.State).Context(hooks[0])
	if err != nil {
		return nil, err
	}
	fields := new(starlark.Dict)
	for _, field := range context.Fields() {
		if err := fields.SetKey(starlark.String(field.Name), fieldType(field)); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func fieldType(field hook.Argument) starlark.Value {
	if field.Items == nil {
		return btflib.TypeOrNone(field.Type)
	}
	types := make(starlark.Tuple, len(field.Items))
	for i, item := range field.Items {
		types[i] = fieldType(item)
	}
	return types
}
