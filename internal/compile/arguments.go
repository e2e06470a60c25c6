package compile

import (
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
)

type arguments struct {
	positional []value
	names      []string
	keywords   []value
}

func (a arguments) all() []value { return slices.Concat(a.positional, a.keywords) }

// unpack matches arguments to the parameters of a builtin. A parameter that
// ends in ? is optional, and nil if it is left out.
func unpack(t *typer, callee string, args arguments, parameters ...string) []value {
	got := make([]value, len(parameters))
	if copy(got, args.positional) < len(args.positional) {
		t.refuse("%s takes at most %d arguments in a probe, not %d", callee, len(parameters), len(args.positional))
	}
	for i, name := range args.names {
		at := slices.IndexFunc(parameters, func(p string) bool { return strings.TrimRight(p, "?") == name })
		if at < 0 || got[at] != nil {
			t.refuse("%s does not take the argument %s here", callee, name)
		}
		got[at] = args.keywords[i]
	}
	for i, parameter := range parameters {
		if got[i] == nil && !strings.HasSuffix(parameter, "?") {
			t.refuse("%s is missing the argument %s", callee, parameter)
		}
	}
	return got
}

func typeArgument(t *typer, v value, what string) btf.Type {
	if c, ok := v.(*constant); ok {
		if typ, ok := c.Value.(interface{ BTF() btf.Type }); ok {
			return typ.BTF()
		}
	}
	t.refuse("%s must be a type such as btf.s32, not %s", what, v.describe())
	return nil
}

func attributeName(t *typer, v value) string {
	name, ok := constantOf[starlark.String](v)
	if !ok {
		t.refuse("the name of an attribute must be a constant string")
	}
	return string(name)
}
