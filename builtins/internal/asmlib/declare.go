// Package asmlib declares the asm module and the registers.
package asmlib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(asmModule)
	globals.AddClasses(asmFuncClass.Kind, instructionClass.Kind, lineClass.Kind)
	declareALU()
	declareBasics(globals)
	declareFunc()
	declareInstructionClass()
	declareJumps()
	declareMemory()
	declareParse()
}
