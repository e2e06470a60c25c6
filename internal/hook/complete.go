package hook

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Complete gives the hooks that start with typed, each as far as its next colon, so that
// a tracepoint is completed category first. list finds the matches of a pattern.
func Complete(typed string, list func(pattern string) []string) []string {
	word, rest, hasKind := strings.Cut(typed, ":")
	kind, known := KindNamed(word)
	if hasKind && known && word != kind.String() { // a short kind stays as it was typed
		names := Complete(kind.String()+":"+rest, list)
		for i, name := range names {
			names[i] = word + strings.TrimPrefix(name, kind.String())
		}
		return names
	}
	var names []string
	for _, each := range kinds {
		if start := each.Completion(); start != "" && strings.HasPrefix(start, typed) {
			names = append(names, start)
		}
	}
	if slices.Sort(names); !hasKind || len(names) > 0 && names[0] != typed {
		return names
	}
	pattern := typed + "*"
	if kind.IsCategorized() && !strings.Contains(rest, ":") {
		pattern += ":*"
	} else if kind.IsUser() && !strings.Contains(rest, ":") { // the pattern would read every library that starts so
		return nil
	}
	names = nil
	nextPart := regexp.MustCompile(`^[^:(]*(:+|.*)`)
	for _, name := range list(pattern) {
		if rest, ok := strings.CutPrefix(name, typed); ok && !strings.ContainsFunc(name, unicode.IsControl) {
			names = append(names, typed+nextPart.FindString(rest))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
