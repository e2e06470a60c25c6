package repl

import (
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/render"
)

const (
	indent = "    "
	// Containers deeper than this stay on one line, which also ends a cycle.
	prettyDepth = 4
	prettyItems = 1000
)

// pretty spreads a list, tuple or dict that is wider than width over lines.
func pretty(value starlark.Value, width int) string { return spread(value, width, 0, prettyDepth) }

// spread formats a value whose first line starts after used columns.
func spread(value starlark.Value, width, used, depth int) string {
	flat := value.String()
	if depth == 0 || used+len(flat) <= width && !strings.Contains(flat, "\n") {
		return flat
	}
	var brackets string
	switch value.(type) {
	case *starlark.List:
		brackets = "[]"
	case starlark.Tuple:
		brackets = "()"
	case *starlark.Dict:
		brackets = "{}"
	}
	if brackets == "" || starlark.Len(value) == 0 {
		return flat
	}
	lines := itemLines(value.(starlark.Iterable), width-len(indent), depth-1)
	body := strings.ReplaceAll("\n"+strings.Join(lines, "\n"), "\n", "\n"+indent)
	return brackets[:1] + body + "\n" + brackets[1:]
}

// itemLines gives each item a line, but lets numbers and strings share one.
func itemLines(container starlark.Iterable, width, depth int) []string {
	dict, _ := container.(*starlark.Dict)
	var lines []string
	count, shared := 0, false
	for item := range starlark.Elements(container) {
		if count++; count > prettyItems {
			return append(lines, fmt.Sprintf("... %d more; print(_) shows all", starlark.Len(container)-prettyItems))
		}
		key := ""
		if dict != nil {
			key = item.String() + ": "
			if item, _, _ = dict.Get(item); item == nil {
				item = starlark.None
			}
		}
		text := strings.TrimSuffix(spread(item, width, len(key)+1, depth), "\n")
		if key != "" && !isContainer(item) && strings.Contains(text, "\n") {
			// A table or histogram stays aligned only if all its lines start alike.
			key, text = strings.TrimSpace(key), strings.ReplaceAll("\n"+text, "\n", "\n"+indent)
		}
		text = key + text + ","
		shares := dict == nil && isScalar(item)
		if last := len(lines) - 1; shares && shared && render.Width(lines[last]+" "+text) <= width {
			lines[last] += " " + text
		} else {
			lines = append(lines, text)
		}
		shared = shares
	}
	return lines
}

func isContainer(value starlark.Value) bool {
	switch value.(type) {
	case *starlark.List, starlark.Tuple, *starlark.Dict:
		return true
	}
	return false
}

func isScalar(value starlark.Value) bool {
	switch value.(type) {
	case starlark.Int, starlark.Float, starlark.String, starlark.Bool, starlark.NoneType:
		return true
	}
	return false
}
