package hook

import (
	"fmt"
	"strings"
)

// Section spells h as the name of a section, from which libbpf takes a program's type and its hook.
// A perf event's section leaves the event to whoever attaches the program.
func (h Hook) Section() (string, error) {
	switch h.Kind {
	case Profile, Software, Hardware, Watchpoint:
		return "perf_event", nil
	case SocketFilter:
		return "socket", nil
	case CgroupSKB:
		return "cgroup/skb", nil
	}
	word := h.Kind.String()
	if h.Kind == RawTracepoint {
		word = "raw_tp"
	}
	if _, isAddress := h.Address(); isAddress || h.Source != "" {
		return "", fmt.Errorf("no section can name %s, as that place belongs to one build; name a function", h)
	}
	switch {
	case h.IsBare():
		return word, nil
	case h.Offset != 0:
		return "", fmt.Errorf("no section can name %s, as an offset belongs to one build; name a function", h)
	case h.Kind.IsUser():
		return word + "/" + strings.TrimPrefix(h.String(), word+":"), nil
	case h.Kind.IsCategorized():
		return word + "/" + h.Scope + "/" + h.Name, nil
	}
	return word + "/" + h.Name, nil
}
