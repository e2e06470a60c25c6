package render

import "go.starlark.net/starlark"

// Pointer is a value that compares and formats as the address that it holds.
type Pointer interface{ Number() starlark.Int }

// AsNumber gives the address in a pointer, and any other value as it is.
func AsNumber(value starlark.Value) starlark.Value {
	if pointer, ok := value.(Pointer); ok {
		return pointer.Number()
	}
	return value
}
