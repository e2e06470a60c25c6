package tracer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// CompiledRuntime owns the private maps of a compiled function, and its counts
// of faults, which outlast them.
type CompiledRuntime struct {
	state           *script.State
	Faults          []compile.Fault
	counters        *privateMap
	wideResult      *privateMap
	unpaired        *privateMap
	exits           *privateMap
	exitsHeeded     uint64
	entry           *assemble.Func // see compile.Probe
	maps            []*bpfmap.Map
	programs        int
	takesUserStacks bool
	printers        map[uint64]probePrinter

	Counts, seen []uint64
	readErr      error
}

var _ script.LossReporter = (*CompiledRuntime)(nil)

// privateMap is made only if a program that is loaded refers to it.
type privateMap struct {
	runtime *CompiledRuntime
	spec    bpfmap.Spec
	rows    [][]byte
	entries map[uint64][]byte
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
	for key, row := range m.entries {
		if err := made.Update(binary.NativeEndian.AppendUint64(nil, key), row); err != nil {
			return nil, err
		}
	}
	return made.Handle()
}

func (r *CompiledRuntime) newMap(kind ebpf.MapType, name string, size, slots int) *privateMap {
	spec := bpfmap.Spec{Type: kind, Name: name, Key: btfbuilder.U32, Value: bpfmap.Words(size / 8), MaxEntries: uint32(slots)}
	return &privateMap{runtime: r, spec: spec}
}

func (r *CompiledRuntime) Refresh() {
	if r.counters.made == nil || r.counters.made.Closed() {
		return
	}
	var words []byte
	words, r.readErr = r.counters.made.Lookup(bpfmap.Slot(0))
	r.Counts = r.Counts[:0]
	for word := range slices.Chunk(words, 8) {
		r.Counts = append(r.Counts, binary.NativeEndian.Uint64(word))
	}
}

// Errors counts the failures at run time so far. The script has then seen them.
func (r *CompiledRuntime) Errors() ([]lineErrors, error) {
	r.Refresh()
	r.seen = slices.Clone(r.Counts)
	var found []lineErrors
	for i, count := range r.Counts {
		if count > 0 {
			found = append(found, lineErrors{At: r.Faults[i].At, What: r.Faults[i].Reason, Count: count})
		}
	}
	return found, r.readErr
}

func (r *CompiledRuntime) UnseenLosses() (losses []string) {
	r.Refresh()
	for i, count := range r.Counts {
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
		losses = append(losses, fmt.Sprintf("%s: %s (%s; see the link's .errors)", r.Faults[i].At, r.Faults[i].Reason, times))
	}
	return losses
}

// Join and Leave count the programs that use the runtime. Its maps go with the last.
func (r *CompiledRuntime) Join() {
	if r.programs++; r.programs == 1 {
		outputOf(r.state).admit(r.printers)
	}
}

// Leave keeps a runtime with faults to own up to, without its maps, until the
// script has had its chance to look.
func (r *CompiledRuntime) Leave() {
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

func (r *CompiledRuntime) Close() (err error) {
	r.Refresh()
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
	runtime *CompiledRuntime
}

func (k probeKernel) Lookup(name string) (btf.Type, error) {
	return KernelTypes(k.state).Lookup(name)
}

func (k probeKernel) Task() (btf.Type, error) { return KernelTypes(k.state).Task() }

func (k probeKernel) Define(declared *btf.Fwd) (btf.Type, error) {
	return KernelTypes(k.state).Define(declared)
}

func (k probeKernel) ReadsPerfTimes() bool { return perfevent.ProbesReadTimes() }

func (k probeKernel) PIDNamespace() (hook.PIDNamespace, error) {
	return Attacher(k.state).PIDNamespace()
}

func (k probeKernel) Counters(words int) assemble.Map {
	k.runtime.counters = k.runtime.newMap(ebpf.Array, "probe_errors", 8*words, 1)
	return k.runtime.counters
}

func (k probeKernel) Scratch(size, slots int) assemble.Map {
	return k.runtime.newMap(ebpf.PerCPUArray, "probe_scratch", size, slots)
}

func (k probeKernel) Dictionary(rows map[uint64][]byte) assemble.Map {
	spec := bpfmap.Spec{Type: ebpf.Hash, Name: "probe_names", Key: bpfmap.Words(1), MaxEntries: uint32(len(rows))}
	for _, row := range rows {
		spec.Value = bpfmap.Words(len(row) / 8)
		break
	}
	return &privateMap{runtime: k.runtime, spec: spec, entries: rows}
}

func (k probeKernel) Table(rows [][]byte) assemble.Map {
	table := k.runtime.newMap(ebpf.Array, "probe_table", len(rows[0]), len(rows))
	table.rows = rows
	return table
}

func (k probeKernel) StackDepth() int { return perfevent.StackDepth() }

func (k probeKernel) HidesMemory() bool { return lockdown.HidesKernelMemory() }

func (k probeKernel) StackLibrary(user bool) (compile.StackLibrary, error) {
	if user {
		if _, err := k.Lookup("struct maple_tree"); errors.Is(err, ktypes.ErrNotFound) {
			return compile.StackLibrary{}, errno.Lacks("the maple tree of mappings, for user stacks", "6.1")
		}
	}
	k.runtime.takesUserStacks = k.runtime.takesUserStacks || user
	return stacks.Of(k.state).Library(k.state.Running())
}

func (k probeKernel) FrameRoles() assemble.Map {
	// Beyond this many places that fire its hooks, a probe is only slower.
	const places = 4096
	spec := bpfmap.Spec{Type: ebpf.Hash, Name: "probe_frames", Key: bpfmap.Words(1), Value: bpfmap.Words(1), MaxEntries: places}
	return &privateMap{runtime: k.runtime, spec: spec}
}

func (k probeKernel) Text(text string) assemble.Map {
	row := make([]byte, len(text)/8*8+8)
	copy(row, text)
	m := k.runtime.newMap(ebpf.Array, "probe_text", len(row), 1)
	m.rows, m.spec.Flags = [][]byte{row}, unix.BPF_F_RDONLY_PROG
	return frozenMap{m}
}

// frozenMap is a private map whose contents the verifier can rely on.
type frozenMap struct{ *privateMap }

func (m frozenMap) Handle() (*ebpf.Map, error) {
	isNew := m.made == nil
	handle, err := m.privateMap.Handle()
	if err == nil && isNew {
		err = handle.Freeze()
	}
	return handle, err
}

// lineErrors counts one kind of failure at one line.
type lineErrors struct {
	At    source.Location
	What  string // such as "failed read"
	Count uint64
}

// ErrorsByLine is the .errors of programs, or of the link that holds them:
// a dict from "FILE:LINE: what failed" to a count.
func ErrorsByLine(programs ...*Program) (starlark.Value, error) {
	var keys []string
	var asked []*CompiledRuntime
	totals := map[string]uint64{}
	for _, p := range programs {
		if p.runtime == nil || slices.Contains(asked, p.runtime) {
			continue
		}
		asked = append(asked, p.runtime)
		counts, err := p.runtime.Errors()
		if err != nil {
			return nil, err
		}
		for _, count := range counts {
			key := fmt.Sprintf("%s:%d: %s", count.At.File, count.At.Line, count.What)
			if totals[key] == 0 && count.Count > 0 {
				keys = append(keys, key)
			}
			totals[key] += count.Count
		}
	}
	dict := starlark.NewDict(len(keys))
	for _, key := range keys {
		if err := dict.SetKey(starlark.String(key), starlark.MakeUint64(totals[key])); err != nil {
			return nil, err
		}
	}
	return dict, nil
}
