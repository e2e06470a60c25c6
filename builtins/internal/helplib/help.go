// Package helplib declares help.
package helplib

import (
	"io"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/manual"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "help(x=None)",
		Text: "Prints the signature, description and an example of a builtin, a module, a value or a function with a docstring. " +
			"A string is a name or a kind of hook to look up. With no argument, it lists every builtin.",
		Example: "help(spawn)\nhelp(\"child.wait\")",
	}, func(call *api.Call) (_ starlark.Value, err error) {
		var x starlark.Value
		if err := call.Unpack(&x); err != nil {
			return nil, err
		}
		var page string
		switch name, isName := x.(starlark.String); {
		case x == nil:
			page = manual.Overview(globals)
		case isName && name != "":
			if page, err = manual.Find(globals, string(name)); err == nil {
				break
			}
			doc, isHook := hookDoc(string(name))
			if !isHook {
				return nil, err
			}
			page = manual.Page(doc)
		default:
			page = manual.Describe(globals, x)
		}
		_, err = io.WriteString(call.Stdout, page)
		return nil, err
	})
}
