package builtins

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script"
)

// compiledRuntime owns the private maps of a compiled function, and its counts
// of faults, which outlast them.
type compiledRuntime struct {
	state      *script.State
	faults     []compile.Fault
	counters   *privateMap
	wideResult *privateMap
	maps       []*bpfmap.Map
	programs   int
	printers   map[uint64]probePrinter

	counts, seen []uint64
	readErr      error
}

var _ script.LossReporter = (*compiledRuntime)(nil)

// privateMap is made only if a program that is loaded refers to it.
type privateMap struct {
	runtime *compiledRuntime
	spec    bpfmap.Spec
	rows    [][]byte
	made    *bpfmap.Map
}

func (m *privateMap) String() string { return m.spec.Name }

func (m *privateMap) Handle() (*ebpf.Map, error) {
	if m.made != nil {
		return m.made.Handle()
	}
	made, err := bpfmap.New(m.spec)
	if err != nil {
		return nil, err
	}
	r := m.runtime
	if r.maps == nil {
		r.state.Own(r)
	}
	m.made, r.maps = made, append(r.maps, made)
	for i, row := range m.rows {
		if err := made.Update(bpfmap.Slot(uint32(i)), row); err != nil {
			return nil, err
		}
	}
	return made.Handle()
}

func (r *compiledRuntime) newMap(kind ebpf.MapType, name string, size, slots int) *privateMap {
	spec := bpfmap.Spec{Type: kind, Name: name, Key: btfbuilder.U32, Value: bpfmap.Words(size / 8), MaxEntries: uint32(slots)}
	return &privateMap{runtime: r, spec: spec}
}

func (r *compiledRuntime) refresh() {
	if r.counters.made == nil || r.counters.made.Closed() {
		return
	}
	var words []byte
	words, r.readErr = r.counters.made.Lookup(bpfmap.Slot(0))
	r.counts = r.counts[:0]
	for word := range slices.Chunk(words, 8) {
		r.counts = append(r.counts, binary.NativeEndian.Uint64(word))
	}
}

func (r *compiledRuntime) Errors() ([]lineErrors, error) {
	r.refresh()
	r.seen = slices.Clone(r.counts)
	var found []lineErrors
	for i, count := range r.counts {
		if count > 0 {
			found = append(found, lineErrors{At: r.faults[i].At, What: r.faults[i].Reason, Count: count})
		}
	}
	return found, r.readErr
}

func (r *compiledRuntime) UnseenLosses() (losses []string) {
	r.refresh()
	for i, count := range r.counts {
		var seen uint64
		if i < len(r.seen) {
			seen = r.seen[i]
		}
		if count <= seen {
			continue
		}
		times := fmt.Sprintf("%d times", count-seen)
		if count-seen == 1 {
			times = "once"
		}
		if seen > 0 {
			times += " since the script last looked"
		}
		losses = append(losses, fmt.Sprintf("%s: %s (%s; see the link's .errors)", r.faults[i].At, r.faults[i].Reason, times))
	}
	return losses
}

func (r *compiledRuntime) Join() {
	if r.programs++; r.programs == 1 {
		outputOf(r.state).admit(r.printers)
	}
}

// Leave keeps a runtime with faults to own up to, without its maps, until the
// script has had its chance to look.
func (r *compiledRuntime) Leave() {
	if r.programs--; r.programs > 0 {
		return
	}
	outputOf(r.state).retire(r.printers)
	err := r.Close()
	if len(r.UnseenLosses()) == 0 {
		err = errors.Join(err, r.state.Release(r))
	}
	r.readErr = errors.Join(r.readErr, err)
}

func (r *compiledRuntime) Close() (err error) {
	r.refresh()
	for _, m := range r.maps {
		if !m.Closed() {
			err = errors.Join(err, m.Close())
		}
	}
	return err
}

// probeKernel answers the compiler's questions about the running kernel.
type probeKernel struct {
	state   *script.State
	runtime *compiledRuntime
}

func (k probeKernel) Lookup(name string) (btf.Type, error) { return kernelTypes(k.state).Lookup(name) }
func (k probeKernel) ReadsPerfTimes() bool                 { return perfevent.ProbesReadTimes() }

func (k probeKernel) PIDNamespace() (hook.PIDNamespace, error) {
	return attacher(k.state).PIDNamespace()
}

func (k probeKernel) Counters(words int) assemble.Map {
	k.runtime.counters = k.runtime.newMap(ebpf.Array, "probe_errors", 8*words, 1)
	return k.runtime.counters
}

func (k probeKernel) Scratch(size, slots int) assemble.Map {
	return k.runtime.newMap(ebpf.PerCPUArray, "probe_scratch", size, slots)
}

func (k probeKernel) Table(rows [][]byte) assemble.Map {
	table := k.runtime.newMap(ebpf.Array, "probe_table", len(rows[0]), len(rows))
	table.rows = rows
	return table
}
