// Package cgrouplib declares the cgroup module.
package cgrouplib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(cgroupModule)
	globals.AddClasses(cgroupClass.Kind, patternClass.Kind)
	declareCgroup()
	declareManage()
	declarePattern()
}
