// Package exportlib declares the export module.
package exportlib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(exportModule)
	globals.AddClasses(exporterClass.Kind, profileServerClass.Kind, syscallLogClass.Kind)
	declareProfile()
	declareProfileServer()
	declarePrometheus()
	declareSyscalls()
	declareTimeline()
}
