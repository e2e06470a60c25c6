// Package agglib declares the aggregations of the maps module: counters, statistics and histograms.
package agglib

import (
	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(aggregationClass.Kind)
	declareMethods()
	for _, kind := range aggregate.Kinds() {
		declareConstructor(kind)
		if kind.Form() != aggregate.Number {
			declareSummary(globals, kind)
		}
	}
}
