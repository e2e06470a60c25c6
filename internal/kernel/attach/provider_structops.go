package attach

import (
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/structops"
)

// tableMembers provides struct_ops, whose members only have a context here:
// package structops registers a whole table of them at once.
type tableMembers struct{ *Attacher }

func (tableMembers) check(kind hook.Kind) error {
	return fmt.Errorf("%s hooks cannot be attached this way", kind)
}

func (t tableMembers) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	return nil, t.check(pattern.Kind)
}

func (t tableMembers) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	return resolved{}, t.check(h.Kind)
}

func (t tableMembers) context(h hook.Hook) (hook.Context, error) {
	return structops.Context(t.types, h)
}

func (t tableMembers) attach(_ *Link, s site, _ *ebpf.Program) error { return t.check(s.Kind) }
