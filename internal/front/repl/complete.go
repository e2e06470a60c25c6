package repl

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/hook"
)

var (
	keywords  = strings.Fields("and break continue def elif else for if in lambda load not or pass return while")
	takesHook = regexp.MustCompile(`\b(attach|program|has|hooks)\(`)
)

// complete returns what can replace the end of head, and the part of head that
// stays. It reads attributes but calls none of the script's functions.
func complete(thread *starlark.Thread, globals starlark.StringDict, head string) (kept string, choices []string) {
	if strings.TrimSpace(head) == "" {
		return head, []string{indent}
	}
	var state lexer
	if state.scanText(head); state.quote != "" {
		kept, typed := head[:state.quoteAt], head[state.quoteAt:]
		if owner, ok := indexedBy(globals, strings.TrimSuffix(kept, state.quote)); ok {
			return kept, withPrefix(owner.KeyNames(), typed)
		}
		if !strings.Contains(typed, ":") && !takesHook.MatchString(kept) {
			return head, nil
		}
		return kept, withPrefix(hookNames(thread, globals, typed), typed)
	}
	kept = strings.TrimRightFunc(head, isNameRune)
	typed := head[len(kept):]
	owner, isAttribute := strings.CutSuffix(kept, ".")
	switch {
	case isAttribute:
		if value, ok := lookUp(globals, dottedName(owner)).(starlark.HasAttrs); ok {
			choices = value.AttrNames()
		}
	case typed != "":
		choices = append(globals.Keys(), keywords...)
	}
	return kept, withPrefix(choices, typed)
}

// keyed is a value whose keys can be completed, as the names of types in btf.kernel["..."].
type keyed interface{ KeyNames() []string }

// indexedBy finds the value before the bracket that head ends with.
func indexedBy(globals starlark.StringDict, head string) (keyed, bool) {
	owner, isIndex := strings.CutSuffix(head, "[")
	value, ok := lookUp(globals, dottedName(owner)).(keyed)
	return value, ok && isIndex
}

// dottedName is the one that text ends with. It may have indexes that are numbers, as in tasks[0].mm.
func dottedName(text string) string { return lastPath().FindString(text) }

var lastPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\pL\pN_.]|\[-?[0-9]+\])*$`) })

func isNameRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// lookUp finds the value of a dotted name, or nil.
func lookUp(globals starlark.StringDict, path string) starlark.Value {
	steps := strings.Split(strings.ReplaceAll(path, "[", ".["), ".")
	value := globals[steps[0]]
	for _, step := range steps[1:] {
		var err error
		if value == nil {
			return nil
		} else if strings.HasPrefix(step, "[") {
			value, err = starlark.EvalOptions(&syntax.FileOptions{}, new(starlark.Thread), "", "x"+step, starlark.StringDict{"x": value})
		} else if owner, ok := value.(starlark.HasAttrs); ok {
			value, err = owner.Attr(step)
		} else {
			return nil
		}
		if err != nil {
			return nil
		}
	}
	return value
}

func hookNames(thread *starlark.Thread, globals starlark.StringDict, typed string) []string {
	return hook.Complete(typed, func(pattern string) (names []string) {
		list := lookUp(globals, "kernel.hooks")
		if list == nil {
			return nil
		}
		found, _ := starlark.Call(thread, list, starlark.Tuple{starlark.String(pattern)}, nil) // no list, no choices
		if hooks, ok := found.(starlark.Iterable); ok {
			for element := range starlark.Elements(hooks) {
				name, _ := starlark.AsString(element)
				names = append(names, name)
			}
		}
		return names
	})
}

func withPrefix(names []string, prefix string) []string {
	var matches []string
	for _, name := range names {
		if strings.HasPrefix(name, prefix) && !strings.ContainsFunc(name, unicode.IsControl) {
			matches = append(matches, name)
		}
	}
	slices.Sort(matches)
	return slices.Compact(matches)
}
