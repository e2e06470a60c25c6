package hook

import "strings"

// ParseSearch reads a pattern for listing hooks, which may be looser than one
// for attaching: its last parts may be left out, and so may its kind.
func ParseSearch(text string) ([]Hook, error) {
	word, rest, found := strings.Cut(text, ":")
	if kind, ok := KindNamed(word); ok {
		return completePattern(kind, rest)
	}
	if strings.Contains(word, "/") || found && !IsPattern(word) {
		h, err := Parse(text)
		return []Hook{h}, err
	}
	if !found {
		word, rest = "*", text
	}
	var patterns []Hook
	for _, kind := range kinds {
		if !kind.facts().searched || !Match(word, kind.String()) {
			continue
		}
		target := rest
		if kind.IsCategorized() && !strings.Contains(rest, ":") {
			target = "*:" + rest
		}
		if h, err := Parse(kind.String() + ":" + target); err == nil {
			patterns = append(patterns, h)
		}
	}
	return patterns, nil
}

func completePattern(kind Kind, rest string) ([]Hook, error) {
	switch {
	case kind.IsUser() && rest == "":
	case rest == "" && kind.IsCategorized():
		rest = "*:*"
	case rest == "" || strings.HasSuffix(rest, ":"):
		rest += "*"
	case (kind.IsCategorized() || kind.IsUser()) && !strings.Contains(rest, ":"):
		rest += ":*"
	}
	h, err := Parse(kind.String() + ":" + rest)
	return []Hook{h}, err
}
