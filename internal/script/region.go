package script

import "go.starlark.net/starlark"

// Region is a value that leads to memory, which str and bytes read as they do in a probe.
type Region interface {
	// HoldsText reports whether str reads it even without a length.
	HoldsText() bool
	// ReadString and ReadBytes take WholeRegion for a length that was left out.
	ReadString(limit int) (starlark.Value, error)
	ReadBytes(n int) (starlark.Value, error)
}

// WholeRegion is the length of all of a string, a struct or an array.
const WholeRegion = -1
