// Package elflib declares the elf module.
package elflib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(elfModule)
	globals.AddClasses(elfObjectClass.Kind, elfProgramClass.Kind, elfMapClass.Kind, elfVariableClass.Kind, elfTableClass.Kind)
	declareObject()
	declareParts()
	declareSave()
	declareTable()
}
