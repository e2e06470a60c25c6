package hook

import (
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf"
)

// Hook is one place for a probe, a pattern of them, or a bare kind. Hooks are
// comparable.
type Hook struct {
	Kind Kind
	// Scope is a tracepoint's category, a user probe's binary, a kernel
	// function's module (optional) or a struct_ops type.
	Scope string
	// Provider is a USDT probe's provider.
	Provider string
	// Source is the file of a uprobe on a line, whose number is then its Name.
	Source string
	// Name is the function, tracepoint, event or member. For a profile it is
	// the unit of Period: hz, s, ms or us.
	Name string
	// Offset is the distance in bytes from the start of the function.
	Offset uint64
	// Period is the number of events or units between samples, or 0 if it was
	// left out.
	Period uint64
	// Detail is what follows the name: a watchpoint's length and mode, or the id of an iterator's map.
	Detail string
	// Site picks one of several places that a name stands
	// for in a binary, as each has its own arguments. It is not spelled.
	Site uint64
}

// Whole is h at all its sites.
func (h Hook) Whole() Hook {
	h.Site = 0
	return h
}

// IsBare reports whether h names a kind and nothing more.
func (h Hook) IsBare() bool { return h.Name == "" }

// Address reads a Name that is a number in hexadecimal.
func (h Hook) Address() (address uint64, ok bool) {
	digits, isHex := strings.CutPrefix(h.Name, "0x")
	address, err := strconv.ParseUint(digits, 16, 64)
	return address, isHex && err == nil
}

// IsPattern reports whether h holds a wildcard.
func (h Hook) IsPattern() bool {
	return IsPattern(h.Scope) || IsPattern(h.Provider) || IsPattern(h.Name)
}

// String is the canonical spelling, which Parse reads back as h.Whole().
func (h Hook) String() string {
	text := h.Kind.String()
	if h.Source != "" {
		return text + ":" + h.Scope + "@" + h.Source + ":" + h.Name
	}
	for _, part := range []string{h.Scope, h.Provider, h.Name} {
		if part != "" {
			text += ":" + part
		}
	}
	if h.Offset != 0 {
		text += "+" + strconv.FormatUint(h.Offset, 10)
	}
	if h.Detail != "" {
		text += ":" + h.Detail
	}
	if h.Period != 0 {
		text += ":" + strconv.FormatUint(h.Period, 10)
	}
	return text
}

// AttachTo is the target that a program for a Targeted kind is loaded with,
// as in ebpf.ProgramSpec, and "" for other kinds.
func (h Hook) AttachTo() string {
	switch {
	case h.IsBare() || !h.Kind.Targeted():
		return ""
	case h.Kind.ProgramType() == ebpf.StructOps:
		return h.Scope + ":" + h.Name
	}
	return h.Name
}

var profileUnits = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond}

// Interval is the time between the samples of a profile on one CPU.
func (h Hook) Interval() time.Duration {
	if unit, ok := profileUnits[h.Name]; ok {
		return unit * time.Duration(h.Period)
	}
	return time.Second / time.Duration(max(h.Period, 1))
}

// IsPattern reports whether text holds * (any characters) or ? (any one).
func IsPattern(text string) bool { return strings.ContainsAny(text, "*?") }

// Match reports whether the whole of name fits pattern. Unlike in path.Match,
// slashes and brackets are ordinary, as they are in symbols.
func Match(pattern, name string) bool {
	p, n := 0, 0
	star, resume := -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case star >= 0:
			resume++
			p, n = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
