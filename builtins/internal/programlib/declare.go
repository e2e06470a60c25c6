// Package programlib declares program, and the functions of the kernel module that find programs.
package programlib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(programClass.Kind)
	declareInspection()
	declareProgram(globals)
	declareStats()
}
