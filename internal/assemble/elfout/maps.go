package elfout

import (
	"debug/elf"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
)

// Map is a map as an object declares it.
type Map struct {
	ebpf.MapSpec
	// Data is the value of an array that code reaches by address. It becomes a global variable.
	Data []byte
	// Programs names what the slots of a prog_array hold.
	Programs map[uint32]string
	// Record, if set, is the type of a stream's records. The object has it as NAME_record.
	Record btf.Type
}

const wordSize = 8

func (w *writer) referToMap(ins *assemble.Instruction) (*symbol, error) {
	byAddress := ins.Raw.Src == asm.PseudoMapValue
	m, err := w.operands.Map(ins.Map, byAddress)
	if err != nil {
		return nil, err
	}
	if byAddress != (m.Data != nil) {
		return nil, fmt.Errorf("map %s is used both as a map and by the address of its value, and an object can have it only one way", m.Name)
	}
	if w.maps[m] == nil && byAddress {
		w.maps[m] = w.addVariables(m)
	} else if w.maps[m] == nil {
		w.maps[m], w.declared = w.addMap(m), append(w.declared, m)
	}
	ins.Raw.Src, ins.Raw.Constant = 0, int64(uint64(ins.Raw.Constant)>>32)
	return w.maps[m], nil
}

// addVariables gives an array's value a data section of its own, and returns that section's symbol.
func (w *writer) addVariables(m *Map) *symbol {
	prefix, flags := ".data.", elf.SHF_ALLOC|elf.SHF_WRITE
	if m.Flags&unix.BPF_F_RDONLY_PROG != 0 {
		prefix, flags = ".rodata.", elf.SHF_ALLOC
	}
	var variables []btf.VarSecinfo
	name := w.freshName(strings.TrimPrefix(m.Name, "."))
	if original, ok := m.Value.(*btf.Datasec); ok {
		for _, entry := range original.Vars {
			v := *entry.Type.(*btf.Var)
			v.Name = w.freshName(v.Name)
			variables = append(variables, btf.VarSecinfo{Type: &v, Offset: entry.Offset, Size: entry.Size})
		}
	} else {
		variables = append(variables, btf.VarSecinfo{Type: &btf.Var{Name: name, Type: m.Value, Linkage: btf.GlobalVar}, Size: m.ValueSize})
	}
	in := w.section(prefix+name, flags)
	in.data = m.Data
	for _, entry := range variables {
		w.addVariable(in, entry)
	}
	return in.symbol
}

func (w *writer) addVariable(in *section, entry btf.VarSecinfo) *symbol {
	v, binding := entry.Type.(*btf.Var), elf.STB_GLOBAL
	if v.Linkage == btf.StaticVar {
		binding = elf.STB_LOCAL
	}
	w.declare(in.name, entry).Size = uint32(len(in.data))
	return w.symbol(symbol{v.Name, elf.ST_INFO(binding, elf.STT_OBJECT), in, int(entry.Offset), int(entry.Size)})
}

func (w *writer) addMap(m *Map) *symbol {
	name, definition := w.freshName(m.Name), define(&m.MapSpec)
	if m.Record != nil {
		w.id(&btf.Typedef{Name: name + "_record", Type: m.Record})
	}
	size := int(definition.Size)
	if len(m.Programs) > 0 {
		addValues(definition, entryPrototype)
		size += wordSize * int(1+slices.Max(slices.Collect(maps.Keys(m.Programs))))
	}
	in := w.section(".maps", elf.SHF_ALLOC|elf.SHF_WRITE)
	start := len(in.data)
	in.data = append(in.data, make([]byte, size)...)
	return w.addVariable(in, btf.VarSecinfo{Type: &btf.Var{Name: name, Type: definition, Linkage: btf.GlobalVar}, Offset: uint32(start), Size: uint32(size)})
}

// define makes the struct that libbpf's __uint and __type macros would.
func define(spec *ebpf.MapSpec) *btf.Struct {
	definition := new(btf.Struct)
	add := func(name string, target btf.Type) {
		definition.Members = append(definition.Members, btf.Member{Name: name, Type: &btf.Pointer{Target: target}, Offset: btf.Bits(8 * definition.Size)})
		definition.Size += wordSize
	}
	number := func(name string, n uint32) {
		if n != 0 {
			add(name, btfbuilder.Array(intType, n))
		}
	}
	typed := func(name string, typ btf.Type, size uint32) {
		if typ != nil && size > 0 {
			add(name, typ)
		} else {
			number(name+"_size", size)
		}
	}
	number("type", uint32(spec.Type))
	number("max_entries", spec.MaxEntries)
	number("map_flags", spec.Flags)
	number("map_extra", uint32(spec.MapExtra))
	typed("key", spec.Key, spec.KeySize)
	typed("value", spec.Value, spec.ValueSize)
	if spec.InnerMap != nil {
		addValues(definition, define(spec.InnerMap))
	}
	return definition
}

func addValues(definition *btf.Struct, element btf.Type) {
	values := btf.Member{Name: "values", Type: btfbuilder.Array(&btf.Pointer{Target: element}, 0), Offset: btf.Bits(8 * definition.Size)}
	definition.Members = append(definition.Members, values)
}

// fillProgramArrays comes after the last program, as a slot may hold any of them.
func (w *writer) fillProgramArrays() {
	for _, m := range w.declared {
		at := w.maps[m]
		for _, slot := range slices.Sorted(maps.Keys(m.Programs)) {
			offset := at.offset + int(define(&m.MapSpec).Size) + wordSize*int(slot)
			at.section.relocations = append(at.section.relocations, relocation{offset, relocateWord, w.entries[m.Programs[slot]]})
		}
	}
}
