package attach

import (
	"context"
	"errors"
	"os"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// Try attaches a program that does nothing to a hook of this kind, and
// detaches it again. It finds what Check cannot, such as a missing capability.
// A kind without a trial is only checked.
func (a *Attacher) Try(ctx context.Context, kind hook.Kind) error {
	if kind.Trial() == "" {
		return a.Check(kind)
	}
	h, err := hook.Parse(kind.Trial())
	if err = errors.Join(a.Check(kind), err); err != nil {
		return err
	}
	self, _ := pidns.Find(os.Getpid())
	plan, err := a.Resolve([]hook.Hook{h}, Scope{Process: self})
	if err != nil {
		return err
	}
	target := a.Target(plan.Hooks, true)
	spec := ebpf.ProgramSpec{Type: target.Type, AttachType: target.AttachType, AttachTo: target.AttachTo}
	program, err := loadReturning(h.Kind.NeutralResult(), spec, a.types.Cache())
	if err != nil {
		return errno.Explain(err, "load a program")
	}
	defer program.Close()
	link := a.NewLink(plan, &Filter{})
	return errors.Join(link.Add(ctx, plan.Hooks, nil, program, target), link.Close())
}
