package render

import (
	"go.starlark.net/syntax"
)

// EscapeName escapes a name that came from a file.
func EscapeName(name string) string {
	quoted := syntax.Quote(name, false)
	return quoted[1 : len(quoted)-1]
}
