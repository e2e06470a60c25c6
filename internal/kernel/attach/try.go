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

// trials are hooks that every kernel with their kind has, and that seldom fire.
var trials = map[hook.Kind]string{
	hook.Kprobe:        "kprobe:kernel_restart",
	hook.Kretprobe:     "kretprobe:kernel_restart",
	hook.Fentry:        "fentry:kernel_restart",
	hook.Fexit:         "fexit:kernel_restart",
	hook.Tracepoint:    "tracepoint:task:task_rename",
	hook.RawTracepoint: "rawtracepoint:task_rename",
	hook.BTFTracepoint: "tp_btf:task_rename",
	hook.Uprobe:        "uprobe:/proc/self/exe:runtime.main",
	hook.Profile:       "profile:hz:1",
	hook.Software:      "software:alignment-faults:1",
	hook.Hardware:      "hardware:cycles:1000000000",
}

// Try attaches a program that does nothing to a hook of this kind, and
// detaches it again. It finds what Check cannot, such as a missing capability.
func (a *Attacher) Try(ctx context.Context, kind hook.Kind) error {
	if kind.IsUser() {
		kind = hook.Uprobe
	}
	h, err := hook.Parse(trials[kind])
	if err = errors.Join(a.Check(kind), err); err != nil {
		return err
	}
	self, _ := pidns.Find(os.Getpid())
	plan, err := a.Resolve([]hook.Hook{h}, self)
	if err != nil {
		return err
	}
	target := a.Target(plan.Hooks, true)
	spec := ebpf.ProgramSpec{Type: target.Type, AttachType: target.AttachType, AttachTo: target.AttachTo}
	program, err := loadReturning(kind.NeutralResult(), spec, a.types.Cache())
	if err != nil {
		return errno.Explain(err, "load a program")
	}
	defer program.Close()
	link := a.NewLink(plan, &Filter{})
	return errors.Join(link.Add(ctx, plan.Hooks, program, target), link.Close())
}

// HasMulti reports whether one system call can attach many hooks of this kind.
func (a *Attacher) HasMulti(kind hook.Kind) (has bool) {
	switch p := a.providers[kind].(type) {
	case *kprobes:
		has, _ = p.hasMulti()
	case markers:
		has, _ = p.hasMulti()
	case *uprobes:
		has, _ = p.hasMulti()
	}
	return has
}
