// Package attach finds hooks in the running kernel and attaches programs to
// them. Every probe runs only while a descriptor holds it, so none outlives bpfsh.
//
// Each provider_*.go knows one kind of hook, or a few that work alike, and
// providers.go is their table. The Attacher, the Plan and the Link serve all kinds
// through that table. The other files are machinery that providers call.
package attach

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/arrivals"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// Attacher remembers what it has learnt of the kernel. Use it from one goroutine.
type Attacher struct {
	// Running gives the context of the present call, whose end cuts short the conversion of a binary's DWARF.
	Running func() context.Context
	// Arrivals wakes the caller when a link has to catch up with its processes.
	Arrivals arrivals.Queue

	types     *ktypes.Kernel
	providers map[hook.Kind]provider
	internals func() (internals, error)
	gates     gates
}

// New returns an attacher that has not looked at the kernel yet.
func New(types *ktypes.Kernel) *Attacher {
	a := &Attacher{Running: context.Background, types: types, internals: errno.Once(readInternals)}
	a.providers = newProviders(a)
	return a
}

// Kinds returns the kinds that can be attached, where the kernel has them.
func (a *Attacher) Kinds() []hook.Kind {
	return slices.DeleteFunc(hook.Kinds(), func(kind hook.Kind) bool { return !kind.IsAttachable() })
}

// Check reports why this kernel, or these privileges, rule a kind out.
func (a *Attacher) Check(kind hook.Kind) error {
	_, err := a.provider(kind)
	return err
}

// Context describes what a probe can read on a bare kind, or on one hook of a Plan.
func (a *Attacher) Context(h hook.Hook) (hook.Context, error) {
	if h.IsBare() {
		return hook.BareContext(hook.Native(), h.Kind), nil
	}
	context, err := a.providers[h.Kind].context(h)
	entry, paired := h.Entry()
	if err != nil || !paired {
		return context, err
	}
	atEntry, err := a.providers[entry.Kind].context(entry)
	return context.WithEntry(atEntry), err
}

// PIDNamespace returns bpfsh's own. It opens no BTF in the initial namespace.
func (a *Attacher) PIDNamespace() (hook.PIDNamespace, error) { return pidns.Own(a.kernelGraph) }

// Target says how to load one program for these hooks of one kind. With multi,
// it may be for a multi link, which other hooks cannot use.
func (a *Attacher) Target(hooks []hook.Hook, multi bool) loader.Target {
	h := hooks[0]
	target := loader.Target{Type: h.Kind.ProgramType(), AttachType: h.Kind.AttachType(), AttachTo: h.AttachTo()}
	if p, ok := a.providers[h.Kind].(multiProvider); ok && multi && a.prefersMulti(hooks) {
		target.AttachType = p.multiType(hooks)
	}
	if p, ok := a.providers[h.Kind].(targetNamer); ok && !h.IsBare() {
		target.AttachTo = p.attachTo(h)
	}
	return target
}

func (a *Attacher) prefersMulti(hooks []hook.Hook) bool {
	// A multi link asks only for CAP_PERFMON, where a single uprobe needs CAP_SYS_ADMIN.
	if len(hooks) > 1 || !errno.Capable(unix.CAP_SYS_ADMIN) {
		return true
	}
	p, ok := a.providers[hooks[0].Kind].(multiPreferrer)
	return ok && p.prefersMulti()
}

// HasMulti reports whether one system call can attach many hooks of this kind.
func (a *Attacher) HasMulti(kind hook.Kind) bool {
	p, ok := a.providers[kind].(multiProvider)
	return ok && p.hasMulti()
}

// NeedsWatcher reports whether attaching a plan will make things that no descriptor holds.
func (a *Attacher) NeedsWatcher(plan *Plan) bool {
	return slices.ContainsFunc(kindsOf(plan.Hooks), func(kind hook.Kind) bool {
		p, ok := a.providers[kind].(watched)
		return ok && p.needsWatcher()
	})
}
