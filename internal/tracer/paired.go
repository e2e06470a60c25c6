package tracer

import (
	"encoding/binary"
	"errors"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// mostCalls is how many calls a return probe can await at once. The oldest give way, which also
// clears out those that never return.
const mostCalls = 1 << 15

func (k probeKernel) Calls(keySize, size int) assemble.Map {
	spec := bpfmap.Spec{Type: ebpf.LRUHash, Name: "probe_calls", Key: bpfmap.Words(keySize / 8), Value: bpfmap.Words(size / 8), MaxEntries: mostCalls}
	return &privateMap{runtime: k.runtime, spec: spec}
}

func (k probeKernel) Unpaired() assemble.Map {
	k.runtime.unpaired = k.runtime.newMap(ebpf.Array, "probe_unpaired", 8, 1)
	return k.runtime.unpaired
}

func (r *CompiledRuntime) countUnpaired() (uint64, error) {
	if r.unpaired.made == nil || r.unpaired.made.Closed() { // none of its hooks was attached
		return 0, nil
	}
	word, err := r.unpaired.made.Lookup(bpfmap.Slot(0))
	if err != nil {
		return 0, err
	}
	return binary.NativeEndian.Uint64(word), nil
}

// Entry implements compile.Target.
func (t *ProbeTarget) Entry() compile.Target {
	return &ProbeTarget{attacher: t.attacher, Contexts: t.Contexts, Hooks: attach.EntriesOf(t.Hooks[:1])}
}

// attachEntries attaches the program that saves what a return probe reads of its calls' entries.
func (l *Link) attachEntries(call *api.Call, returns CodePart) (err error) {
	if returns.Loaded != nil {
		return errors.New("this program reads its call's parameters or ctx.elapsed, which takes a second probe; give attach the function itself")
	}
	part := returns
	part.Hooks = attach.EntriesOf(returns.Hooks)
	if part.Main, err = l.filter.Guard(returns.runtime.entry, part.Hooks[0].Kind, call.Caller()); err != nil {
		return err
	}
	target := l.Link.PairedTarget(part.Hooks, part.Main, false)
	program, err := LoadPart(call, part, target, "")
	if err != nil {
		return err
	}
	l.entries = append(l.entries, program)
	return l.Link.AddEntries(call.Context(), returns.Hooks, part.Main, program.BPF.Program, target)
}

func (part CodePart) isPaired() bool { return part.runtime != nil && part.runtime.entry != nil }
