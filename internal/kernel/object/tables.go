package object

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

// Table is a struct_ops table that an object defines.
type Table struct {
	// Type is the name of the kernel's struct.
	Type string
	// Members are those that are not zero. The object's struct may have others, which this kernel lacks.
	Members []TableMember
}

// TableMember has either a program or a value.
type TableMember struct {
	btf.Member
	Program string
	Value   []byte
}

// tables reads the tables, and tells each program which member it is for.
func (m *image) tables(spec *ebpf.CollectionSpec) (map[string]*Table, error) {
	tables := map[string]*Table{}
	for i, s := range m.file.Sections {
		if !holdsTables(s) {
			continue
		}
		var section *btf.Datasec
		if spec.Types == nil || spec.Types.TypeByName(s.Name, &section) != nil {
			return nil, fmt.Errorf("section %s has no BTF", s.Name)
		}
		targets := m.relocations(i)
		for _, entry := range section.Vars {
			variable := entry.Type.(*btf.Var)
			layout, ok := btf.As[*btf.Struct](variable.Type)
			if !ok {
				return nil, fmt.Errorf("%s in section %s is not a struct", variable.Name, s.Name)
			}
			table := new(Table)
			table.Type, _, _ = strings.Cut(layout.Name, "___")
			for _, member := range layout.Members {
				size, _ := btf.Sizeof(member.Type)
				offset := uint64(entry.Offset + member.Offset.Bytes())
				value := m.contents(s)[offset:][:size]
				if target, ok := targets[offset]; ok && size > 0 {
					program := spec.Programs[m.functionAt(target, order.Uint64(value))]
					if program == nil || program.Type != ebpf.StructOps {
						return nil, fmt.Errorf("%s.%s is not a program in a struct_ops section", variable.Name, member.Name)
					}
					program.AttachTo = table.Type + ":" + member.Name
					table.Members = append(table.Members, TableMember{Member: member, Program: program.Name})
				} else if slices.ContainsFunc(value, func(b byte) bool { return b != 0 }) {
					table.Members = append(table.Members, TableMember{Member: member, Value: slices.Clone(value)})
				}
			}
			tables[variable.Name] = table
		}
	}
	return tables, nil
}

// functionAt names the function that lies some bytes after a symbol.
func (m *image) functionAt(base elf.Symbol, distance uint64) string {
	for _, s := range m.symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section == base.Section && s.Value == base.Value+distance {
			return s.Name
		}
	}
	return ""
}
