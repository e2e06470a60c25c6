package tracer

import (
	"context"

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

// KernelTypes returns the session's view of the kernel's types. It opens nothing.
func KernelTypes(state *script.State) *ktypes.Kernel {
	return script.Shared(state, func() *ktypes.Kernel { return ktypes.New(state.KernelBTF) })
}
