package builtins

import (
	"io"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/front/manual"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

//go:generate go run ../internal/front/manual/generate ../docs/reference.md

func init() {
	globals.Func(api.Doc{
		Signature: "help(x=None)",
		Text: "Prints the signature, description and an example of a builtin, a module, a value or a function with a docstring. " +
			"A string is a name to look up. With no argument, it lists every builtin.",
		Example: "help(spawn)\nhelp(\"child.wait\")",
	}, func(call *api.Call) (_ starlark.Value, err error) {
		var x starlark.Value
		if err := call.Unpack(&x); err != nil {
			return nil, err
		}
		var page string
		switch name, isName := x.(starlark.String); {
		case x == nil:
			page = manual.Overview()
		case isName && name != "":
			if page, err = manual.Find(string(name)); err != nil {
				return nil, err
			}
		default:
			page = manual.Describe(x)
		}
		_, err = io.WriteString(call.Stdout, page)
		return nil, err
	})
}
