package hook

import (
	"maps"
	"slices"
	"strings"
)

// CallArgument is one of Context.Implicit on a kernel function or a system call. With the
// current task, it tells one call of the hook from the others, alike at its entry and its return.
const CallArgument = "the mark of a call"

// Entry returns the hook at which the calls that return at h begin.
func (h Hook) Entry() (entry Hook, ok bool) {
	if find := h.Kind.facts().entry; find != nil && !h.IsBare() {
		return find(h)
	}
	return Hook{}, false
}

// entryOfKind is the entry of a return hook that differs from it only in its kind.
func entryOfKind(kind Kind) func(Hook) (Hook, bool) {
	return func(h Hook) (Hook, bool) {
		h.Kind = kind
		return h, true
	}
}

func syscallEntry(h Hook) (Hook, bool) {
	call, isExit := strings.CutPrefix(h.Name, "sys_exit")
	h.Name = "sys_enter" + call
	return h, isExit && (h.Scope == "syscalls" || h.Scope == "raw_syscalls")
}

func callMark(place Place) func() Argument {
	return func() Argument { return Argument{Type: wordType, Place: place} }
}

// WithEntry adds to the context of a return what a probe on the call's entry can save for it.
func (c Context) WithEntry(entry Context) Context {
	if own := c; c.Typed != nil && entry.Typed != nil {
		c.Typed = func() Context {
			typed, typedEntry := own.Typed(), entry.Typed()
			typed.Typed = nil
			return typed.WithEntry(typedEntry)
		}
	}
	c.Named, c.Raw = withSaved(c.Named, entry.Named), withSaved(c.Raw, entry.Raw)
	c.Implicit = maps.Clone(c.Implicit)
	c.Implicit["elapsed"] = func() Argument {
		return Argument{Name: "elapsed", Type: wordType, Place: Place{Form: Elapsed}}
	}
	return c
}

// withSaved gives own the arguments of the entry that it lacks, or cannot read.
func withSaved(own, atEntry []Argument) []Argument {
	own = slices.Clone(own)
	for _, saved := range atEntry {
		saved.Place.AtEntry = true
		if i := slices.IndexFunc(own, func(a Argument) bool { return a.Name == saved.Name }); i < 0 {
			own = append(own, saved)
		} else if own[i].Unavailable != "" {
			own[i] = saved
		}
	}
	return own
}
