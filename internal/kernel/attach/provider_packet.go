package attach

import (
	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// packetPrograms provides the kinds that take a packet, which have no hooks.
type packetPrograms struct{}

func (packetPrograms) check(kind hook.Kind) error { return hook.OnlyTestRun(kind) }

func (p packetPrograms) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	return nil, p.check(pattern.Kind)
}

func (p packetPrograms) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	return resolved{}, p.check(h.Kind)
}

func (p packetPrograms) context(h hook.Hook) (hook.Context, error) {
	return hook.Context{}, p.check(h.Kind)
}

func (p packetPrograms) attach(_ *Link, s site, _ *ebpf.Program) error { return p.check(s.Kind) }
