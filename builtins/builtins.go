// Package builtins is the script API of bpfsh: a list of nouns, each with a
// package under internal that converts its arguments and holds its help.
package builtins

import (
	"embed"
	"io/fs"
	"sync"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/agglib"
	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/builtins/internal/assertlib"
	"github.com/bpfsh/bpfsh/builtins/internal/benchlib"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/corelib"
	"github.com/bpfsh/bpfsh/builtins/internal/elflib"
	"github.com/bpfsh/bpfsh/builtins/internal/exportlib"
	"github.com/bpfsh/bpfsh/builtins/internal/helplib"
	"github.com/bpfsh/bpfsh/builtins/internal/jsonlib"
	"github.com/bpfsh/bpfsh/builtins/internal/kernellib"
	"github.com/bpfsh/bpfsh/builtins/internal/linklib"
	"github.com/bpfsh/bpfsh/builtins/internal/maplib"
	"github.com/bpfsh/bpfsh/builtins/internal/namelib"
	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/builtins/internal/perflib"
	"github.com/bpfsh/bpfsh/builtins/internal/plotlib"
	"github.com/bpfsh/bpfsh/builtins/internal/pointerlib"
	"github.com/bpfsh/bpfsh/builtins/internal/probelib"
	"github.com/bpfsh/bpfsh/builtins/internal/processlib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/builtins/internal/relib"
	"github.com/bpfsh/bpfsh/builtins/internal/stdlib"
	"github.com/bpfsh/bpfsh/builtins/internal/streamlib"
	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/builtins/internal/tablelib"
	"github.com/bpfsh/bpfsh/builtins/internal/userlib"
	"github.com/bpfsh/bpfsh/builtins/internal/waitlib"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
	"github.com/bpfsh/bpfsh/runtime"
)

//go:generate go run ../internal/front/refgen ../docs/reference.md

// nouns lists the library. Each entry declares the names and classes of one package.
var nouns = []func(globals *api.Module){
	agglib.Declare,
	asmlib.Declare,
	assertlib.Declare,
	benchlib.Declare,
	btflib.Declare,
	cgrouplib.Declare,
	corelib.Declare,
	elflib.Declare,
	exportlib.Declare,
	helplib.Declare,
	jsonlib.Declare,
	kernellib.Declare,
	linklib.Declare,
	maplib.Declare,
	namelib.Declare,
	oslib.Declare,
	perflib.Declare,
	plotlib.Declare,
	pointerlib.Declare,
	probelib.Declare,
	processlib.Declare,
	programlib.Declare,
	relib.Declare,
	stacks.Declare,
	stdlib.Declare,
	streamlib.Declare,
	structlib.Declare,
	tablelib.Declare,
	userlib.Declare,
	waitlib.Declare,
}

// Globals returns every predeclared name and every class, with their help.
func Globals() *api.Module { return globals() }

var globals = sync.OnceValue(func() *api.Module {
	module := api.NewModule(api.Doc{})
	for _, declare := range nouns {
		declare(module)
	}
	return module
})

//go:embed std
var stdFolder embed.FS

// Library returns everything that the bpfsh command gives a script, for
// runtime.Options.
func Library() runtime.Library {
	modules, _ := fs.Sub(stdFolder, "std") // the name is valid
	return runtime.Library{Names: predeclaredNames, Modules: modules}
}

func predeclaredNames(thread *starlark.Thread) (starlark.StringDict, error) {
	namespace := Globals().In(script.Of(thread))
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
