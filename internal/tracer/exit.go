package tracer

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script"
)

var _ script.Consumer = (*CompiledRuntime)(nil)

func (k probeKernel) Exits() assemble.Map {
	if k.runtime.exits == nil {
		k.runtime.exits = k.runtime.newMap(ebpf.Array, "probe_exits", 8, 1)
	}
	return k.runtime.exits
}

// Unhurried implements script.Unhurried.
func (r *CompiledRuntime) Unhurried() bool { return r.exits == nil }

// Deliver ends the script's wait if the probe has called exit. If none is under way, the next one ends.
func (r *CompiledRuntime) Deliver(*starlark.Thread) error {
	if r.exits == nil || r.exits.made == nil || r.exits.made.Closed() {
		return nil
	}
	word, err := r.exits.made.Lookup(bpfmap.Slot(0))
	if err != nil {
		return err
	}
	if count := binary.NativeEndian.Uint64(word); count > r.exitsHeeded && r.state.Interrupt() {
		r.exitsHeeded = count
	}
	return nil
}
