package object

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Instance is one set of an object's maps and variables in the kernel.
type Instance struct {
	object *Object
	*Storage
	// Holds is the caller's, for what must last as long as any code refers to the maps.
	Holds any
}

// Storage is the part of an instance that needs closing.
type Storage struct {
	collection *ebpf.Collection
	closed     bool
}

// Create makes fresh maps and variables. It pins nothing, whatever the source asks.
func (o *Object) Create(cache *btf.Cache) (*Instance, error) {
	spec := &ebpf.CollectionSpec{Maps: map[string]*ebpf.MapSpec{}, Variables: o.spec.Variables, Types: o.spec.Types, ByteOrder: o.spec.ByteOrder}
	for name, declared := range o.spec.Maps {
		m := *declared
		m.Pinning = ebpf.PinNone
		if m.Type == ebpf.ProgramArray {
			m.Contents = nil // see Install
		}
		spec.Maps[name] = &m
		if m.MaxEntries == 0 && needsEntries(m.Type) {
			return nil, fmt.Errorf("map %s has no max_entries, which its own loader would set; set .maps[%q].max_entries before create()", name, name)
		}
	}
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: cache})
	if err != nil {
		return nil, errno.Explain(err, "create the maps of "+o.Path)
	}
	o.latest = &Instance{object: o, Storage: &Storage{collection: collection}}
	return o.latest, nil
}

func needsEntries(typ ebpf.MapType) bool {
	switch typ {
	case ebpf.Hash, ebpf.Array, ebpf.PerCPUHash, ebpf.PerCPUArray, ebpf.LRUHash, ebpf.LRUCPUHash, ebpf.StackTrace, ebpf.RingBuf:
		return true
	}
	return false
}

// Close lets go of the maps. Loaded programs keep those that they use.
func (s *Storage) Close() error {
	s.closed = true
	s.collection.Close()
	return nil
}

// Code returns a program's functions, which use this instance's maps.
func (i *Instance) Code(program string) (*assemble.Func, error) { return i.object.code(program, i) }

// Map returns a handle of the caller's own on a map.
func (i *Instance) Map(name string) (*ebpf.Map, error) {
	handle, err := i.collection.Maps[name].Clone()
	return handle, errno.Explain(err, "share map "+name)
}

// Install puts a program in each slot of a prog_array that the source gives it.
func (i *Instance) Install(name string, program *ebpf.Program) error {
	for mapName, spec := range i.object.spec.Maps {
		for _, entry := range spec.Contents {
			if wanted, _ := entry.Value.(string); spec.Type != ebpf.ProgramArray || wanted != name {
				continue
			}
			if err := i.collection.Maps[mapName].Put(entry.Key, program); err != nil {
				return errno.Explain(err, "put program "+name+" in map "+mapName)
			}
		}
	}
	return nil
}

// Variable returns a global variable, which is read and written in place.
func (i *Instance) Variable(name string) (*ebpf.Variable, error) {
	if i.closed {
		return nil, fmt.Errorf("variable %s is closed", name)
	}
	return i.collection.Variables[name], nil
}
