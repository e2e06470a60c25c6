package attach

import (
	"context"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
)

// EntriesOf returns the hooks at which the calls of some return hooks begin.
func EntriesOf(returns []hook.Hook) []hook.Hook {
	entries := make([]hook.Hook, len(returns))
	for i, h := range returns {
		entries[i], _ = h.Entry()
	}
	return entries
}

// PairedTarget is Target for either of two programs that know a call by its stack pointer.
func (l *Link) PairedTarget(hooks []hook.Hook, code *assemble.Func, loaded bool) loader.Target {
	if p, ok := l.attacher.providers[hooks[0].Kind].(stackPointerLoser); ok && p.multiLosesStackPointer() {
		return l.attacher.Target(hooks, false)
	}
	return l.Target(hooks, code, loaded)
}

// multiLosesStackPointer holds where multi links are built on the function graph tracer, which
// saves only some registers at a return. Those are the ones without slots.
func (k *kprobes) multiLosesStackPointer() bool {
	known, _ := k.internals()
	return !known.multiHasSlots
}

// AddEntries comes before Add for the same return hooks. It attaches a program to the entries
// of their calls. A return hook whose entry cannot be attached is skipped.
func (l *Link) AddEntries(ctx context.Context, returns []hook.Hook, code *assemble.Func, program *ebpf.Program, target loader.Target) error {
	before := len(l.probes)
	err := l.addSites(ctx, EntriesOf(returns), code, program, target, func(s site, err error) error {
		if err == nil {
			return nil
		}
		l.withoutEntry = append(l.withoutEntry, returns[s.cookie])
		return l.Skip(returns[s.cookie], err)
	})
	// An entry that is missed shows as a return without one.
	for i := range l.probes[before:] {
		l.probes[before+i].missed = nil
	}
	return err
}

// CountUnpaired adds to Missed the returns whose entries were not seen. Close reads it
// first, since calls lose their entries while the probes are being removed.
func (l *Link) CountUnpaired(count func() (uint64, error)) {
	l.probes = append(l.probes, probe{missed: count})
}

func (l *Link) lacksEntry(s site) bool { return slices.Contains(l.withoutEntry, s.Hook) }
