package assemble

import (
	"strings"

	"github.com/cilium/ebpf/asm"
)

// Helper is one of the kernel's numbered helper functions. The list is closed:
// Linux adds only kfuncs now.
type Helper struct {
	Name   string // without "bpf_"
	Number asm.BuiltinFunc
	// Args is how many arguments it needs. A Variadic helper takes up to five.
	Args     int
	Variadic bool
	Returns  Result
	// Pointee names the kernel struct that a Pointer result points to, if any.
	Pointee string
	// Parameters names them, between commas.
	Parameters string
}

// Result is what a helper leaves in R0.
type Result int

// Only the low 32 bits of an Int or a U32 are defined.
const (
	Nothing Result = iota
	Int
	Long
	U32
	U64
	Pointer
)

// Helpers returns every helper, by number. The caller must not change it.
func Helpers() []Helper { return helpers[:] }

// HelperNamed finds a helper, with or without the prefix "bpf_".
func HelperNamed(name string) (Helper, bool) {
	name = strings.TrimPrefix(name, "bpf_")
	for i := range helpers {
		if helpers[i].Name == name {
			return helpers[i], true
		}
	}
	return Helper{}, false
}

// HelperNames lists the helpers without their prefix, for suggestions.
func HelperNames() []string {
	names := make([]string, len(helpers))
	for i := range helpers {
		names[i] = helpers[i].Name
	}
	return names
}
