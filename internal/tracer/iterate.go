package tracer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const (
	// objectsAtOnce is how many objects a compiled function visits between deliveries. It writes a byte for each.
	objectsAtOnce = 64
	// textAtOnce is the size of the kernel's buffer for an iterator's text.
	textAtOnce = 32 << 10
)

// Run makes one pass of each of the link's iterators. It returns their text, or None if the code is a function.
func (l *Link) Run(call *api.Call) (starlark.Value, error) {
	if !slices.ContainsFunc(l.Link.Attached, func(h hook.Hook) bool { return h.Kind.IsIterator() }) {
		return nil, fmt.Errorf("only a link to an iter: hook is run; %s fires by itself", l.Summary())
	}
	if l.detached {
		return nil, errors.New("the link is detached")
	}
	if l.Programs[0].runtime != nil {
		return starlark.None, l.Link.Iterate(call.Context(), objectsAtOnce, func(marks []byte) (bool, error) {
			// Asked for more after the end, Linux 6.1 would walk a process's files or mappings again.
			return slices.Contains(marks, compile.EndOfPass), call.Deliver(call.Thread)
		})
	}
	var text strings.Builder
	err := l.Link.Iterate(call.Context(), textAtOnce, func(part []byte) (bool, error) {
		text.Write(part)
		return false, call.Deliver(call.Thread)
	})
	return starlark.String(text.String()), err
}
