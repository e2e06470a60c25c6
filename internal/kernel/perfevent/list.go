package perfevent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// SplitGroups reads a list as perf's -e takes it, such as "{cycles,instructions}:u,cs".
// It gives the names in each group, with the group's modifiers added. An event
// outside braces is a group of one, and counts once however often it is named.
func SplitGroups(list string) ([][]string, error) {
	var groups [][]string
	seen := map[string]bool{}
	for _, item := range splitList(list) {
		names, err := splitGroup(item)
		if err != nil {
			return nil, fmt.Errorf("perf events %q: %w", item, err)
		}
		if slices.ContainsFunc(groups, func(group []string) bool { return slices.Equal(group, names) }) {
			continue
		}
		for _, name := range names {
			if seen[name] {
				return nil, fmt.Errorf("readings go by name, and %s is named twice; spell one differently, as cpu-cycles for cycles", name)
			}
			seen[name] = true
		}
		groups = append(groups, names)
	}
	return groups, nil
}

// splitList cuts at the commas that are outside {...} and pmu/.../.
func splitList(list string) (items []string) {
	start, depth, inTerms := 0, 0, false
	for i, char := range list {
		switch {
		case char == '/':
			inTerms = !inTerms
		case char == '{':
			depth++
		case char == '}':
			depth--
		case char == ',' && depth == 0 && !inTerms:
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}

func splitGroup(item string) ([]string, error) {
	if !strings.ContainsAny(item, "{}") {
		return []string{item}, nil
	}
	rest, opened := strings.CutPrefix(item, "{")
	inside, after, closed := strings.Cut(rest, "}")
	modifiers, modified := strings.CutPrefix(after, ":")
	if !opened || !closed || inside == "" || strings.Contains(inside, "{") || after != "" && !modified {
		return nil, errors.New("write a group as {cycles,instructions} or {cycles,instructions}:u")
	}
	if _, err := parseModifiers(modifiers); err != nil {
		return nil, err
	}
	names := splitList(inside)
	for i, name := range names {
		names[i] = withModifiers(name, modifiers)
		modifiers = strings.NewReplacer("D", "", "e", "").Replace(modifiers) // only the first may have these
	}
	return names, nil
}

func withModifiers(name, modifiers string) string {
	own := ""
	if at := strings.LastIndexAny(name, ":/"); at >= 0 && areModifiers(name[at+1:]) {
		own = name[at+1:]
	}
	added := strings.Map(func(letter rune) rune {
		if strings.ContainsRune(own, letter) {
			return -1
		}
		return letter
	}, modifiers)
	if added == "" || own != "" || strings.HasSuffix(name, "/") {
		return name + added
	}
	return name + ":" + added
}
