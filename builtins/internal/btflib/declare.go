// Package btflib declares the btf module.
package btflib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(btfModule)
	globals.AddClasses(typeClass.Kind, specClass.Kind, bitsClass.Kind, layoutClass.Kind)
	declareLookups()
	declareDWARF()
	declareFunc()
	declareConstructors()
	declareLayout()
	declareSpec()
	declareStruct()
	declareType()
}
