package maplib

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/losses"
	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

func declareMaps() {
	const inferred = " Types left out come from the first probe that uses the map, or from the script's first write."
	for kind, text := range map[ebpf.MapType]string{
		ebpf.Hash:       "A hash map.",
		ebpf.LRUHash:    "A hash map that makes room by evicting keys, which `.evicted` counts.",
		ebpf.PerCPUHash: "A hash map with a value for each CPU.",
		ebpf.LRUCPUHash: "A hash map with a value for each CPU that makes room by evicting keys, which `.evicted` counts.",
	} {
		name := bpfmap.KindName(kind)
		modules.Maps.Func(api.Doc{
			Signature: name + "(key=None, value=None, max_entries=10240, name=None)",
			Text:      text + inferred + " Where a probe keys it by stacks, the default capacity is 65,536 or more.",
			Example:   "m = maps." + name + "(key = btf.string(16), value = btf.u64)\nm[\"cat\"] = 2\nprint(m[\"cat\"])",
		}, func(call *api.Call) (starlark.Value, error) {
			args := mapArgs{kind: kind}
			return args.create(call, &args.key, &args.value, &args.entries, &args.name)
		})
	}
	for kind, text := range map[ebpf.MapType]string{
		ebpf.Array:       "An array, whose slots start as zero.",
		ebpf.PerCPUArray: "An array with a value for each CPU, whose slots start as zero.",
	} {
		name := bpfmap.KindName(kind)
		modules.Maps.Func(api.Doc{
			Signature: name + "(value=None, max_entries=1, name=None)",
			Text:      text + inferred,
			Example:   "m = maps." + name + "(value = btf.u64, max_entries = 4)\nm[3] = 7\nprint(m.values())",
		}, func(call *api.Call) (starlark.Value, error) {
			args := mapArgs{kind: kind}
			return args.create(call, &args.value, &args.entries, &args.name)
		})
	}
	for kind, doc := range map[ebpf.MapType]api.Doc{
		ebpf.ProgramArray: {
			Signature: "prog_array(max_entries=1, name=None)",
			Text:      "An array of programs, for tail calls. A slot takes a program and reads as its id.",
			Example: `jumps = maps.prog_array(4)
jumps[0] = program([asm.mov(R0, 0), asm.exit()], "rawtracepoint")`,
		},
		ebpf.PerfEventArray: {
			Signature: "perf_event_array(max_entries=None, name=None)",
			Text:      "An array of perf events, with at most one slot for each possible CPU. A slot takes a counter that is open on that CPU.",
			Example: `events = maps.perf_event_array()
events[kernel.cpus[0]] = perf.open("cpu-clock")`,
		},
		ebpf.StackTrace: {
			Signature: "stack_trace(max_entries=10240, name=None)",
			Text:      "Stacks by the id that `bpf_get_stackid` gives. Each reads as 127 addresses, innermost first, padded with zeros.",
			Example:   "print(len(maps.stack_trace(128)))",
		},
	} {
		modules.Maps.Func(doc, func(call *api.Call) (starlark.Value, error) {
			args := mapArgs{kind: kind}
			return args.create(call, &args.entries, &args.name)
		})
	}
	modules.Maps.Func(api.Doc{
		Signature: "new(type, key=None, value=None, max_entries=None, name=None, flags=0, inner=None)",
		Text: "A map of any kind, named as bpftool names it. `flags` are the kernel's BPF_F_* bits, and `inner` is a map like " +
			"those that a map of maps will hold. A kind without keys, such as a queue, takes None as its key.",
		Example: `queue = maps.new("queue", value = btf.u32)
queue[None] = 7
print(queue.pop(None))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var args mapArgs
		return args.create(call, (*mapKindArg)(&args.kind), &args.key, &args.value, &args.entries, &args.name, &args.flags, &args.inner)
	})
	modules.Maps.Func(api.Doc{
		Signature: "open(id_or_pinned_path)",
		Text:      "Opens a map that is already in the kernel, with the types that it was made with, or else as unsigned ints and bytes.",
		Example: `m = maps.array(value = btf.s32)
m[0] = -1
print(maps.open(m.id)[0])`,
	}, openMap)
}

type mapArgs struct {
	kind       ebpf.MapType
	key, value *btflib.Type
	entries    unpack.Capacity
	name       string
	flags      uint32
	inner      *mapValue
}

func (a *mapArgs) create(call *api.Call, pointers ...any) (_ starlark.Value, err error) {
	if err := call.Unpack(pointers...); err != nil {
		return nil, err
	}
	spec := bpfmap.Spec{
		Type: a.kind, Name: a.name, Key: a.key.BTF(), Value: a.value.BTF(),
		MaxEntries: uint32(a.entries), Flags: a.flags,
	}
	if a.inner != nil {
		if spec.Inner, err = a.inner.m.Template(); err != nil {
			return nil, fmt.Errorf("inner: %w", err)
		}
	}
	m, err := bpfmap.New(spec)
	if err != nil {
		return nil, err
	}
	m.Introduce(losses.Of(call, bpfmap.KindName(a.kind), a.name).What)
	v := New(call.State, m)
	v.madeAt = images.Now()
	return v, nil
}

func openMap(call *api.Call) (_ starlark.Value, err error) {
	var which starlark.Value
	if err := call.Unpack(&which); err != nil {
		return nil, err
	}
	var m *bpfmap.Map
	var id uint32
	if path, ok := which.(starlark.String); ok {
		m, err = bpfmap.OpenPinned(string(path))
	} else if starlark.AsInt(which, &id) == nil {
		m, err = bpfmap.OpenID(id)
	} else {
		err = fmt.Errorf("got %s, want a map's id or the path where it is pinned", which)
	}
	if err != nil {
		return nil, err
	}
	opened := New(call.State, m)
	opened.shared = true
	if path, ok := which.(starlark.String); ok && holdsStacks(m) {
		if err := stacks.Of(call.State).OpenPinned(string(path)); err != nil {
			return nil, err
		}
	}
	return opened, lendOriginal(call.State, m)
}

func holdsStacks(m *bpfmap.Map) bool { return stacks.In(m.Key()) || stacks.In(m.Value()) }

// lendOriginal tells an LRU map of the script's own that it has a second handle,
// whose writes it does not see.
func lendOriginal(state *script.State, opened *bpfmap.Map) error {
	id, err := opened.ID()
	if err != nil {
		return err
	}
	for _, resource := range state.Resources() {
		if m, ok := resource.(*bpfmap.Map); ok && m.Evicts() {
			if own, _ := m.ID(); own == id { // an untyped map has none
				_, lendErr := m.Lend()
				err = errors.Join(err, lendErr)
			}
		}
	}
	return err
}

type mapKindArg ebpf.MapType

func (a *mapKindArg) Unpack(value starlark.Value) error {
	name, ok := value.(starlark.String)
	if !ok {
		return fmt.Errorf(`got %s, want a name such as "lpm_trie"`, value.Type())
	}
	kind, err := bpfmap.ParseKind(string(name))
	*a = mapKindArg(kind)
	return err
}
