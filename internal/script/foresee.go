package script

import (
	"strings"

	"go.starlark.net/syntax"
)

// foresight is what the session's code can be seen to need before it runs.
type foresight struct {
	names     map[string]bool
	openEnded bool
}

func (s *State) foresight() *foresight {
	return Shared(s, func() *foresight { return &foresight{names: map[string]bool{}} })
}

// Foresee notes the names in a file that is about to run. An open file is a
// cell, after which any code may come. The standard library is left out, as it
// starts its children before it attaches its probes.
func (s *State) Foresee(file *syntax.File, open bool) {
	f := s.foresight()
	if f.openEnded = f.openEnded || open; f.openEnded || strings.HasPrefix(file.Path, "@") {
		return
	}
	var visit func(syntax.Node) bool
	visit = func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Ident:
			f.names[node.Name] = true
		case *syntax.DotExpr:
			f.names["."+node.Name.Name] = true
			syntax.Walk(node.X, visit)
			return false
		}
		return true
	}
	syntax.Walk(file, visit)
}

// MayUse reports whether the script names any of these, or may come to. The
// name of an attribute starts with a dot.
func (s *State) MayUse(names ...string) bool {
	f := s.foresight()
	for _, name := range names {
		if f.names[name] {
			return true
		}
	}
	return f.openEnded
}
