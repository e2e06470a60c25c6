// Package linklib declares attach, links and struct_ops.
package linklib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(linkClass.Kind, structOpsClass.Kind)
	declareAttach(globals)
	declareLink()
	declareLinks(globals)
	declareStructOps(globals)
}
