package hook

import (
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// The compiler asks an iterator for these among Context.Implicit.
const (
	// ElementArgument is a pointer that is NULL in the run that follows the last object.
	ElementArgument = "the object that is visited"
	// MetaArgument points to the pass's struct bpf_iter_meta. It is there only if the pass can be paused.
	MetaArgument = "the state of the pass"
)

// parseIterator reads NAME[:MAP_ID].
func parseIterator(h *Hook, target string) error {
	name, id, hasMap := strings.Cut(target, ":")
	if _, err := strconv.ParseUint(id, 10, 32); hasMap && err != nil {
		return errShape
	}
	h.Detail = id
	return parseName(h, name)
}

// IteratorContext describes an iterator, given the kernel's function bpf_iter_NAME.
func IteratorContext(h Hook, declaration *btf.Func) Context {
	context := trampolineContext(h, Function{Declaration: declaration})
	meta, element := context.Named[0], context.Named[0]
	for _, argument := range context.Named {
		if _, isPointer := btf.UnderlyingType(argument.Type).(*btf.Pointer); isPointer {
			element = argument
		}
	}
	context.Implicit = map[string]func() Argument{ElementArgument: func() Argument { return element }}
	if CanPause(h) {
		context.Implicit[MetaArgument] = func() Argument { return meta }
	}
	return context
}

// CanPause reports whether a pass of an iterator can be read in parts. The kernel walks cgroups
// in one go, and after a pause it skips the Unix sockets that were left in a bucket.
func CanPause(h Hook) bool { return h.Name != "cgroup" && h.Name != "unix" }
