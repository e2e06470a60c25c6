package object

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// image is an object's bytes, changed where the library refuses what libbpf takes.
type image struct {
	data    []byte
	file    *elf.File
	symbols []elf.Symbol
	types   *btf.Spec // as they were at first, or nil
}

var order = binary.NativeEndian

func newImage(data []byte) (*image, error) {
	file, err := objfile.Parse(data)
	if err != nil {
		return nil, err
	}
	m := &image{data: data, file: file.File}
	if m.symbols, err = m.file.Symbols(); err != nil {
		return nil, err
	}
	// Our own parser comes first, as it refuses BTF on which the library's recursion would overflow the stack.
	if section := file.Section(".BTF"); section != nil {
		table, err := btfbuilder.Parse(slices.Clone(m.contents(section)), nil)
		if err != nil {
			return nil, err
		}
		m.types, err = table.Spec()
		return m, err
	}
	return m, nil
}

func (m *image) contents(s *elf.Section) []byte { return m.data[s.Offset:][:s.Size] }

// relocations returns the symbol that each offset of a section refers to.
func (m *image) relocations(of int) map[uint64]elf.Symbol {
	targets := map[uint64]elf.Symbol{}
	for _, s := range m.file.Sections {
		if s.Type != elf.SHT_REL || int(s.Info) != of {
			continue
		}
		for entry := range slices.Chunk(m.contents(s), int(unsafe.Sizeof(elf.Rel64{}))) {
			if n := elf.R_SYM64(order.Uint64(entry[8:])); n > 0 {
				targets[order.Uint64(entry)] = m.symbols[n-1]
			}
		}
	}
	return targets
}

// strengthenMaps makes weak maps global, as usdt.bpf.h has them. That differs only for a linker.
func (m *image) strengthenMaps() {
	table := m.data[m.file.SectionByType(elf.SHT_SYMTAB).Offset:]
	for i, s := range m.symbols {
		if elf.ST_BIND(s.Info) == elf.STB_WEAK && int(s.Section) < len(m.file.Sections) && m.file.Sections[s.Section].Name == ".maps" {
			table[(i+1)*elf.Sym64Size+int(unsafe.Offsetof(elf.Sym64{}.Info))] = elf.ST_INFO(elf.STB_GLOBAL, elf.ST_TYPE(s.Info))
		}
	}
}

func holdsTables(s *elf.Section) bool {
	name := strings.TrimPrefix(s.Name, "?")
	return name == ".struct_ops" || name == ".struct_ops.link"
}

// hideTables gives the sections of struct_ops tables a type that the library passes over.
func (m *image) hideTables() {
	headers := m.data[order.Uint64(m.data[unsafe.Offsetof(elf.Header64{}.Shoff):]):]
	for i, s := range m.file.Sections {
		if holdsTables(s) {
			order.PutUint32(headers[uintptr(i)*unsafe.Sizeof(elf.Section64{})+unsafe.Offsetof(elf.Section64{}.Type):], uint32(elf.SHT_NOBITS))
		}
	}
}

// The library does not know this variable of libbpf's. Each load of its address is marked, to be pointed at a map that says yes.
const (
	hasCookie     = "LINUX_HAS_BPF_COOKIE"
	hasCookieMark = 0x0c00c1e5
	hasCookieMap  = ".rodata.cookie"
)

func (m *image) markCookieTests() {
	const immediateAt = 4
	for i, s := range m.file.Sections {
		if s.Flags&elf.SHF_EXECINSTR == 0 {
			continue
		}
		for offset, target := range m.relocations(i) {
			if target.Name == hasCookie {
				order.PutUint32(m.data[s.Offset+offset+immediateAt:], hasCookieMark)
			}
		}
	}
}

// prepareKconfig answers the test for cookies, and drops the typedefs around integers. The library
// would refuse the usual `extern __u32 LINUX_KERNEL_VERSION`.
func prepareKconfig(spec *ebpf.CollectionSpec) {
	var section *btf.Datasec
	if spec.Types == nil || spec.Types.TypeByName(".kconfig", &section) != nil {
		return
	}
	section.Vars = slices.DeleteFunc(section.Vars, func(entry btf.VarSecinfo) bool {
		if entry.Type.TypeName() != hasCookie {
			return false
		}
		spec.Maps[hasCookieMap] = &ebpf.MapSpec{
			Name: hasCookieMap, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1, Flags: unix.BPF_F_RDONLY_PROG,
			Contents: []ebpf.MapKV{{Key: uint32(0), Value: []byte{1, 0, 0, 0, 0, 0, 0, 0}}},
		}
		return true
	})
	for _, entry := range section.Vars {
		if variable, ok := entry.Type.(*btf.Var); ok {
			if integer, ok := btf.As[*btf.Int](variable.Type); ok {
				variable.Type = integer
			}
		}
	}
}

// hideFunctions has the verifier check a __hidden function at each call, as libbpf does.
func (m *image) hideFunctions(types *btf.Spec) {
	for _, s := range m.symbols {
		var fn *btf.Func
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && elf.ST_VISIBILITY(s.Other) == elf.STV_HIDDEN && types != nil && types.TypeByName(s.Name, &fn) == nil {
			fn.Linkage = btf.StaticFunc
		}
	}
}
