package tracer

import (
	"cmp"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/aggmap"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// probeScript shows the compiler the session's functions and values.
type probeScript struct {
	call    *api.Call
	runtime *CompiledRuntime
	kind    hook.Kind
	uses    *[]any // the maps and the like that the probe refers to
	saving  bool
}

func (s probeScript) Thread() *starlark.Thread { return s.call.Thread }

func (s probeScript) Locate(pos syntax.Position) source.Location { return s.call.Sources.Locate(pos) }

func (s probeScript) Tree(fn *starlark.Function) (*resolve.Function, bool) {
	return s.call.Sources.Function(fn)
}

func (s probeScript) Predeclared(fn *starlark.Function, name string) (starlark.Value, bool) {
	return s.call.Predeclared(fn, name)
}

func (s probeScript) WallTime(nsecs uint64) time.Time { return images.Time(nsecs).Wall().Round(0) }

func (s probeScript) Pointees() compile.Pointees {
	return script.Shared(s.call.State, func() compile.Pointees { return compile.Pointees{} })
}

func (s probeScript) Resource(value starlark.Value) any {
	if namespace, ok := value.(api.Namespace); ok {
		switch namespace.Doc().Name() {
		case string(compile.Current):
			return compile.Current
		case string(compile.BPF):
			return compile.BPF
		}
	}
	owner, ok := value.(interface{ Kernel() any })
	if !ok {
		return nil
	}
	s.use(value)
	switch object := owner.Kernel().(type) {
	case *bpfmap.Global:
		return probeVariable{object}
	case *bpfmap.Map:
		return probeMap{object}
	case *aggmap.Aggregation:
		return probeAggregation{object, s.kind == hook.Profile, s.saving}
	case *stream.Stream:
		return probeStream{object}
	case *perfevent.Counter:
		return compile.PerfCounter{Map: object}
	}
	return owner.Kernel()
}

// use notes a value that the probe refers to, and that it may give types to.
func (s probeScript) use(value starlark.Value) {
	if slices.Contains(*s.uses, any(value)) {
		return
	}
	*s.uses = append(*s.uses, value)
	if typed, ok := value.(typedByUse); ok {
		s.call.IfFails(typed.Checkpoint())
	}
}

type probeMap struct{ *bpfmap.Map }

// Define gives a map that is keyed by stacks as much room as an aggregation would have.
func (m probeMap) Define(key, value btf.Type) error {
	if value = cmp.Or(m.Value(), value); value != nil && stacks.In(key) {
		keySize, _ := btf.Sizeof(key) // Define reports a type without a size
		valueSize, _ := btf.Sizeof(value)
		m.ExpectKeys(aggmap.StackKeys(keySize + valueSize*m.CPUs()))
	}
	return m.Map.Define(key, value)
}

func (m probeMap) Ledger() (assemble.Map, error) { return m.Map.Ledger() }

// probeVariable hides that a variable is a map.
type probeVariable struct{ global *bpfmap.Global }

func (v probeVariable) Handle() (*ebpf.Map, error) { return v.global.Handle() }

func (v probeVariable) Name() string { return v.global.Name() }

func (v probeVariable) Value() btf.Type { return v.global.Value() }

type probeAggregation struct {
	*aggmap.Aggregation
	sampled bool
	// undrained has one half serve both epochs, as no other loader switches them.
	undrained bool
}

func (a probeAggregation) Storage(key btf.Type) (cells compile.Cells, err error) {
	if cells.Control, err = a.Control(); err != nil {
		return cells, err
	}
	if key == nil {
		cells.Unkeyed, err = a.Unkeyed()
		return cells, err
	}
	if stacks.In(key) {
		a.ExpectStacks(a.sampled)
	}
	halves, err := a.Keyed(key)
	if err == nil {
		cells.Halves = [2]assemble.Map{halves[0], halves[1]}
		if a.undrained {
			cells.Halves[1] = halves[0]
		}
		cells.Zero, err = a.Zero()
	}
	return cells, err
}

type probeStream struct{ *stream.Stream }

func (s probeStream) IsRing() bool { return s.Kind() == stream.RingBuf }

func (s probeStream) Recorder() *compile.Recorder {
	r := s.Recording()
	if r == nil {
		return nil
	}
	return &compile.Recorder{Half: r.Half, Arrays: [2]assemble.Map{r.Arrays[0], r.Arrays[1]}, Sent: r.Sent, CPUs: r.CPUs, Stride: r.Stride}
}

func (s probeStream) Lost() (assemble.Map, error) { return s.Failures() }

// CgroupVersion implements compile.Script.
func (s probeScript) CgroupVersion() (int, error) {
	ids := CgroupIDsOf(s.call.State)
	if ids.InProbes == 0 {
		version, err := ids.Choose()
		if err != nil {
			return 0, err
		}
		ids.InProbes = version
		s.call.IfFails(func() error {
			ids.InProbes = 0
			return nil
		})
	}
	return ids.InProbes, nil
}

// A probe gives its maps their types as it is compiled, as it cannot be loaded
// before they have them. If it is refused after all, they are taken back.

// typedByUse is a value that takes its types from the first probe that uses it.
type typedByUse interface {
	// Checkpoint returns a function that takes back the types gained from now on.
	Checkpoint() (restore func() error)
}
