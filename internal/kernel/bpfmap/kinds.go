package bpfmap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const (
	// DefaultEntries is the capacity of a hash that was given none.
	DefaultEntries = 10240
	// StackDepth is the number of frames in an entry of a stack_trace map.
	StackDepth = 127
)

var (
	u8   = &btf.Int{Name: "u8", Size: 1}
	u32  = &btf.Int{Name: "u32", Size: 4}
	u64  = &btf.Int{Name: "u64", Size: 8}
	s32  = &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	void = &btf.Void{}
)

type kind struct {
	name            string   // as bpftool spells it
	key, value      btf.Type // defaults; a kind with a default value takes no BTF
	entries, flags  uint32
	indexed, perCPU bool
}

var kinds = map[ebpf.MapType]kind{
	ebpf.Hash:                {name: "hash", entries: DefaultEntries},
	ebpf.LRUHash:             {name: "lru_hash", entries: DefaultEntries},
	ebpf.PerCPUHash:          {name: "percpu_hash", entries: DefaultEntries, perCPU: true},
	ebpf.LRUCPUHash:          {name: "lru_percpu_hash", entries: DefaultEntries, perCPU: true},
	ebpf.LPMTrie:             {name: "lpm_trie", entries: DefaultEntries, flags: unix.BPF_F_NO_PREALLOC},
	ebpf.Array:               {name: "array", key: u32, entries: 1, indexed: true},
	ebpf.PerCPUArray:         {name: "percpu_array", key: u32, entries: 1, indexed: true, perCPU: true},
	ebpf.ProgramArray:        {name: "prog_array", key: u32, value: u32, entries: 1, indexed: true},
	ebpf.PerfEventArray:      {name: "perf_event_array", key: u32, value: u32, indexed: true},
	ebpf.CGroupArray:         {name: "cgroup_array", key: u32, value: u32, entries: 1, indexed: true},
	ebpf.ArrayOfMaps:         {name: "array_of_maps", key: u32, value: u32, entries: 1, indexed: true},
	ebpf.HashOfMaps:          {name: "hash_of_maps", value: u32, entries: DefaultEntries},
	ebpf.StackTrace:          {name: "stack_trace", key: u32, value: &btf.Array{Index: u32, Type: u64, Nelems: StackDepth}, entries: DefaultEntries},
	ebpf.DevMap:              {name: "devmap", key: u32, value: u32, entries: 1, indexed: true},
	ebpf.DevMapHash:          {name: "devmap_hash", key: u32, value: u32, entries: DefaultEntries},
	ebpf.CPUMap:              {name: "cpumap", key: u32, value: u32, indexed: true},
	ebpf.XSKMap:              {name: "xskmap", key: u32, value: u32, entries: 1, indexed: true},
	ebpf.SockMap:             {name: "sockmap", key: u32, value: u64, entries: 1, indexed: true},
	ebpf.SockHash:            {name: "sockhash", value: u64, entries: DefaultEntries},
	ebpf.ReusePortSockArray:  {name: "reuseport_sockarray", key: u32, value: u64, entries: 1, indexed: true},
	ebpf.Queue:               {name: "queue", key: void, entries: DefaultEntries},
	ebpf.Stack:               {name: "stack", key: void, entries: DefaultEntries},
	ebpf.BloomFilter:         {name: "bloom_filter", key: void, entries: DefaultEntries},
	ebpf.RingBuf:             {name: "ringbuf", key: void, value: void, entries: 1 << 20},
	ebpf.UserRingbuf:         {name: "user_ringbuf", key: void, value: void, entries: 1 << 20},
	ebpf.Arena:               {name: "arena", key: void, value: void, entries: 1, flags: unix.BPF_F_MMAPABLE},
	ebpf.CGroupStorage:       {name: "cgroup_storage", key: u64},
	ebpf.PerCPUCGroupStorage: {name: "percpu_cgroup_storage", key: u64, perCPU: true},
	ebpf.SkStorage:           {name: "sk_storage", key: s32, flags: unix.BPF_F_NO_PREALLOC},
	ebpf.InodeStorage:        {name: "inode_storage", key: s32, flags: unix.BPF_F_NO_PREALLOC},
	ebpf.TaskStorage:         {name: "task_storage", key: s32, flags: unix.BPF_F_NO_PREALLOC},
	ebpf.CgroupStorage:       {name: "cgrp_storage", key: s32, flags: unix.BPF_F_NO_PREALLOC},
	ebpf.StructOpsMap:        {name: "struct_ops", key: u32, entries: 1},
}

// KindName spells a kind of map as bpftool does.
func KindName(t ebpf.MapType) string {
	return cmp.Or(kinds[t].name, fmt.Sprintf("type %d", uint32(t)))
}

// ParseKind is the inverse of KindName.
func ParseKind(name string) (ebpf.MapType, error) {
	var names []string
	for t, k := range kinds {
		if k.name == name {
			return t, nil
		}
		names = append(names, k.name)
	}
	slices.Sort(names)
	return 0, fmt.Errorf("unknown kind of map %q%s", name, cmp.Or(fault.Suggest(name, names), fmt.Sprintf("; the kinds are %v", names)))
}

func withDefaults(spec Spec) (Spec, error) {
	k := kinds[spec.Type]
	spec.Key, spec.Value = cmp.Or(spec.Key, k.key), cmp.Or(spec.Value, k.value)
	spec.MaxEntries = cmp.Or(spec.MaxEntries, k.entries)
	spec.Flags |= k.flags
	switch ofMaps := spec.Type == ebpf.ArrayOfMaps || spec.Type == ebpf.HashOfMaps; {
	case spec.Type == ebpf.StructOpsMap:
		return spec, errors.New("a struct_ops map is made by struct_ops()")
	case ofMaps && spec.Inner == nil:
		return spec, fmt.Errorf("%s needs inner=, a map like those that it will hold", k.name)
	case !ofMaps && spec.Inner != nil:
		return spec, fmt.Errorf("%s holds no maps, so it takes no inner=", k.name)
	}
	return spec, nil
}

// Template describes maps like this one, for Spec.Inner.
func (m *Map) Template() (*ebpf.MapSpec, error) {
	h, err := m.Handle()
	if err != nil {
		return nil, err
	}
	return &ebpf.MapSpec{Type: h.Type(), KeySize: h.KeySize(), ValueSize: h.ValueSize(), MaxEntries: h.MaxEntries(), Flags: h.Flags()}, nil
}

// Declaration is Template with the names and types, as an object file has them.
func (m *Map) Declaration() (*ebpf.MapSpec, error) {
	spec, err := m.Template()
	if err != nil {
		return nil, err
	}
	if spec.Name, spec.InnerMap = cmp.Or(m.spec.Name, KindName(spec.Type)), m.spec.Inner; kinds[spec.Type].value == nil {
		spec.Key, spec.Value = foreign.ForKernel(m.spec.Key), foreign.ForKernel(m.spec.Value)
	}
	return spec, nil
}

// Filled reports whether something other than a probe may have put entries in it.
func (m *Map) Filled() bool { return m.filled }

// explainInvalid tells the two meanings of EINVAL apart.
func explainInvalid(t ebpf.MapType, action string, err error) error {
	if errors.Is(features.HaveMapType(t), ebpf.ErrNotSupported) {
		return fault.Unsupportedf("this kernel has no %s maps; %s", KindName(t), errno.TryAnotherKernel)
	}
	return fmt.Errorf("cannot %s: the kernel does not take these sizes, types or flags for that kind (%w)", action, err)
}
