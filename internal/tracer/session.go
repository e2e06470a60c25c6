package tracer

import (
	"context"
	"runtime/debug"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/script"
)

// Attacher returns the session's view of the kernel's hooks.
func Attacher(state *script.State) *attach.Attacher {
	return script.Shared(state, func() *attach.Attacher {
		a := attach.New(KernelTypes(state))
		a.Running = func() context.Context { return script.Context(state.Running()) }
		a.Arrivals.Wake = state.Wake
		return a
	})
}

// A cacheTrimmer gives back the memory of symbols and DWARF once a script has settled down to tracing.
type cacheTrimmer struct{ attacher *attach.Attacher }

var _ script.Unhurried = (*cacheTrimmer)(nil)

func trimCachesLater(state *script.State) {
	script.Shared(state, func() *cacheTrimmer {
		trimmer := &cacheTrimmer{Attacher(state)}
		state.OwnForSession(trimmer)
		return trimmer
	})
}

func (c *cacheTrimmer) Deliver(*starlark.Thread) error {
	if c.attacher.ForgetIdleBinaries(time.Second) {
		go debug.FreeOSMemory()
	}
	return nil
}

func (c *cacheTrimmer) Unhurried() bool { return true }

func (c *cacheTrimmer) Close() error { return nil }

// KernelTypes returns the session's view of the kernel's types. It opens nothing.
func KernelTypes(state *script.State) *ktypes.Kernel {
	return script.Shared(state, func() *ktypes.Kernel { return ktypes.New(state.KernelBTF) })
}
