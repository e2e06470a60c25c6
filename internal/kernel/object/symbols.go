package object

import (
	"debug/elf"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// takeKernelSymbols returns what the object declares with __ksym, by name. The library
// takes only variables without a type, so each becomes void in the image.
func (m *image) takeKernelSymbols() map[string]*assemble.Symbol {
	var section *btf.Datasec
	if m.types == nil || m.types.TypeByName(".ksyms", &section) != nil {
		return nil
	}
	found := map[string]*assemble.Symbol{}
	for _, entry := range section.Vars {
		name := entry.Type.TypeName()
		weak := slices.ContainsFunc(m.symbols, func(s elf.Symbol) bool { return s.Name == name && elf.ST_BIND(s.Info) == elf.STB_WEAK })
		found[name] = &assemble.Symbol{Declaration: entry.Type, Weak: weak}
	}

	// A variable's record is four words: its name, its kind, its type and its linkage.
	const kindVar, recordSize = 14 << 24, 16
	raw := m.contents(m.file.Section(".BTF"))
	word := func(data []byte, i int) uint32 { return order.Uint32(data[4*i:]) }
	body := raw[word(raw, 1):]
	records, names := body[word(raw, 2):][:word(raw, 3)], body[word(raw, 4):]
	for ; len(records) >= recordSize; records = records[4:] {
		if word(records, 1) == kindVar && word(records, 3) == uint32(btf.ExternVar) && int(word(records, 0)) < len(names) &&
			found[unix.ByteSliceToString(names[word(records, 0):])] != nil {
			clear(records[8:12])
		}
	}
	return found
}

// hookedPrototypes returns the declaration that the object has of the function which a section names.
// libbpf compares every declaration with its kernel's, whether or not code refers to it.
func (o *Object) hookedPrototypes(section string) (prototypes []*btf.Func) {
	_, name, _ := strings.Cut(section, "/")
	for _, candidate := range []string{name, "bpf_lsm_" + name} {
		if s := o.symbols[candidate]; s != nil && !s.Weak {
			if fn, ok := s.Declaration.(*btf.Func); ok {
				prototypes = append(prototypes, fn)
			}
		}
	}
	return prototypes
}
