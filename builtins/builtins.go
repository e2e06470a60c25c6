// Package builtins is the script API of bpfsh. Each file declares the builtins
// of one noun beside their help.
package builtins

import (
	"embed"
	"io/fs"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/runtime"
)

// globals holds every predeclared name.
var globals = api.Globals

//go:embed std
var stdFolder embed.FS

// Library returns everything that the bpfsh command gives a script, for
// runtime.Options.
func Library() runtime.Library {
	modules, _ := fs.Sub(stdFolder, "std") // the name is valid
	return runtime.Library{Names: predeclaredNames, Modules: modules}
}

func predeclaredNames(thread *starlark.Thread) (starlark.StringDict, error) {
	namespace := globals.In(script.Of(thread))
	names := starlark.StringDict{}
	for _, name := range namespace.AttrNames() {
		value, err := namespace.Attr(name)
		if err != nil {
			return nil, err
		}
		names[name] = value
	}
	return names, nil
}
