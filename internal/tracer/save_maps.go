package tracer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/assemble/elfout"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/perfevent"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// mapSaver declares the maps of the programs that are being saved.
type mapSaver struct {
	call     *api.Call
	programs []NamedProgram
	saved    map[*ebpf.Map]*elfout.Map
	// owners are the script's maps and streams.
	owners map[*ebpf.Map]any
	// compiled are the operands of compiled code. Those without an owner are its bookkeeping, and start empty.
	compiled map[assemble.Map]bool
	// variables has the script's name for each maps.var, which has none of its own.
	variables map[*bpfmap.Global]string
}

func newMapSaver(call *api.Call, programs []NamedProgram) *mapSaver {
	s := &mapSaver{call, programs, map[*ebpf.Map]*elfout.Map{}, map[*ebpf.Map]any{}, map[assemble.Map]bool{}, map[*bpfmap.Global]string{}}
	for depth := 1; depth < call.Thread.CallStackDepth(); depth++ {
		frame := call.Thread.DebugFrame(depth)
		if fn, ok := frame.Callable().(*starlark.Function); ok {
			for i := range frame.NumLocals() {
				binding, value := frame.Local(i)
				s.noteName(binding.Name, value)
			}
			s.noteNames(fn)
		}
	}
	return s
}

func (s *mapSaver) noteNames(fn *starlark.Function) {
	for i := range fn.NumFreeVars() {
		binding, value := fn.FreeVar(i)
		s.noteName(binding.Name, value)
	}
	globals := fn.Globals()
	for _, name := range globals.Keys() {
		s.noteName(name, globals[name])
	}
}

func (s *mapSaver) noteName(name string, value starlark.Value) {
	if variable, ok := kernelSide(value).(*bpfmap.Global); ok && s.variables[variable] == "" {
		s.variables[variable] = name
	}
}

// kernelSide is what stands behind one of the script's values, or nil.
func kernelSide(value any) any {
	if owner, ok := value.(interface{ Kernel() any }); ok {
		return owner.Kernel()
	}
	return nil
}

func (s *mapSaver) noteCompiled(part CodePart, name string) {
	part.runtime.counters.spec.Name = name + "_errors"
	s.noteNames(part.compiled.function)
	for _, value := range part.uses {
		if owner, ok := kernelSide(value).(assemble.Map); ok {
			if handle, err := owner.Handle(); err == nil {
				s.owners[handle] = owner
			}
		}
	}
	for _, ins := range assemble.Flatten(part.Main) {
		s.compiled[ins.Map] = true
	}
}

func (s *mapSaver) Kfunc(name string) (*btf.Func, error) {
	return programLoader(s.call.State).Kfunc(name)
}

func (s *mapSaver) Map(operand assemble.Map, byAddress bool) (*elfout.Map, error) {
	handle, err := operand.Handle()
	if err != nil || s.saved[handle] != nil {
		return s.saved[handle], err
	}
	owner := s.owners[handle]
	if owner == nil {
		owner = kernelSide(operand)
	}
	var m *bpfmap.Map
	switch owner := owner.(type) {
	case *perfevent.Counter:
		return nil, errors.New("a perf counter cannot be saved: bpfsh opens its events")
	case *bpfmap.Map:
		m = owner
	case *bpfmap.Global:
		m = owner.Map
	default:
		if m, err = adoptCopy(handle); err != nil {
			return nil, err
		}
		defer m.Close()
		if name := assemble.MapName(operand); name != "?" {
			m.Describe(name, nil, nil)
		}
	}
	spec, err := m.Declaration()
	if err != nil {
		return nil, err
	}
	saved := &elfout.Map{MapSpec: *spec}
	if variable, ok := owner.(*bpfmap.Global); ok {
		saved.Name = cmp.Or(s.variables[variable], saved.Name)
	}
	events, isStream := owner.(*stream.Stream)
	if isStream {
		saved.Record = foreign.ForKernel(events.Record())
	}
	startsEmpty := isStream || owner == nil && s.compiled[operand]
	switch {
	case byAddress && startsEmpty:
		saved.Data = make([]byte, spec.ValueSize)
	case byAddress:
		saved.Data, err = m.Lookup(bpfmap.Slot(0))
	case spec.InnerMap == nil && (spec.Type == ebpf.ArrayOfMaps || spec.Type == ebpf.HashOfMaps):
		err = fmt.Errorf("map %s cannot be saved: the kernel does not say what kind of maps it holds", spec.Name)
	case !startsEmpty && m.Filled():
		err = s.saveEntries(m, saved)
	}
	if spec.Type == ebpf.PerfEventArray {
		saved.MaxEntries = 0 // so that the loader counts its own CPUs
	}
	s.saved[handle] = saved
	return saved, err
}

func adoptCopy(handle *ebpf.Map) (*bpfmap.Map, error) {
	clone, err := handle.Clone()
	if err != nil {
		return nil, errno.Explain(err, "read a map")
	}
	return bpfmap.Adopt(clone)
}

// saveEntries keeps the only entries that an object can hold: its own programs in a prog_array.
func (s *mapSaver) saveEntries(m *bpfmap.Map, saved *elfout.Map) error {
	switch m.Type() {
	case ebpf.RingBuf, ebpf.UserRingbuf, ebpf.PerfEventArray, ebpf.SkStorage, ebpf.InodeStorage, ebpf.TaskStorage, ebpf.CgroupStorage:
		return nil // what they hold belongs to readers and to the kernel's objects
	case ebpf.Queue, ebpf.Stack, ebpf.BloomFilter, ebpf.CGroupArray, ebpf.XSKMap:
		return fmt.Errorf("map %s cannot be saved: it may have entries, and an object's maps start empty", saved.Name)
	}
	saved.Programs = map[uint32]string{}
	return m.Each(s.call.Context(), func(key, value []byte) error {
		if m.Dense() && !slices.ContainsFunc(value, func(b byte) bool { return b != 0 }) {
			return nil
		}
		if m.Type() != ebpf.ProgramArray {
			return fmt.Errorf("map %s cannot be saved: it has entries, and an object's maps start empty; clear it, and fill it after loading the object", saved.Name)
		}
		slot := binary.NativeEndian.Uint32(key)
		for _, p := range s.programs {
			if id, _ := p.ID(); id == binary.NativeEndian.Uint32(value) {
				saved.Programs[slot] = p.Name
				return nil
			}
		}
		return fmt.Errorf("slot %d of map %s holds a program that is not being saved; save that one too", slot, saved.Name)
	})
}
