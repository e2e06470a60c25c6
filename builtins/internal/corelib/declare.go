// Package corelib declares catch, flags, printf, warn and the builtins for numbers.
package corelib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(CaughtClass.Kind)
	declareCatch(globals)
	declareFlags(globals)
	declareNumbers(globals)
	declarePrintf(globals)
	declareWarn(globals)
}
