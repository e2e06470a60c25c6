// Package maplib declares the maps and variables of the maps module.
package maplib

import (
	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(modules.Maps)
	globals.AddClasses(mapClass.Kind, mapVarClass.Kind)
	declareMaps()
	declareMethods()
	declareVar()
}
