// Package benchlib declares the bench module.
package benchlib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(benchModule)
	globals.AddClasses(workloadClass.Kind, comparisonClass.Kind, timingClass.Kind, estimateClass.Kind, costClass.Kind)
	declareWorkloads()
	declareCompare()
	declareResult()
	declareEstimate()
	declareCost()
}
