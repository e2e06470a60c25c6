// Package agglib declares the aggregations of the maps module: counters, statistics and histograms.
package agglib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(aggregationClass.Kind, summaryClass.Kind, histogramClass.Kind)
	declareMethods()
	declareSummary()
}
