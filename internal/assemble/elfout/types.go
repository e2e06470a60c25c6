package elfout

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

var (
	order       = binary.NativeEndian
	intType     = &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	voidPointer = &btf.Pointer{Target: &btf.Void{}}
)

// types gathers the sections .BTF and .BTF.ext.
type types struct {
	builder                      btf.Builder
	err                          error
	datasecs                     []*btf.Datasec
	outlines                     map[outlineKey]btf.Type
	funcInfo, lineInfo, coreInfo infoTable
}

func (t *types) id(typ btf.Type) uint32 {
	id, err := t.builder.Add(typ)
	t.err = cmp.Or(t.err, err)
	return uint32(id)
}

// declare puts a variable or an extern function in the BTF of a section.
func (t *types) declare(section string, entry btf.VarSecinfo) *btf.Datasec {
	i := slices.IndexFunc(t.datasecs, func(d *btf.Datasec) bool { return d.Name == section })
	if i < 0 {
		i, t.datasecs = len(t.datasecs), append(t.datasecs, &btf.Datasec{Name: section})
	}
	t.datasecs[i].Vars = append(t.datasecs[i].Vars, entry)
	return t.datasecs[i]
}

func (t *types) addRelocation(section string, offset int, r *assemble.Relocation) {
	root := r.Root
	if r.Fact != assemble.LocalTypeID && r.Fact != assemble.TypeMatches {
		root = t.outline(root, false)
	}
	path := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(r.Path), "[]")), ":")
	t.coreInfo.add(section, uint32(offset), t.id(root), path, uint32(r.Fact))
}

type outlineKey struct {
	typ           btf.Type
	behindPointer bool
}

// outline copies as much of a type as a loader compares with its kernel's. One pointer
// would otherwise bring most of the kernel's types along.
func (t *types) outline(typ btf.Type, behindPointer bool) btf.Type {
	key := outlineKey{typ, behindPointer}
	if known := t.outlines[key]; known != nil {
		return known
	}
	members := func(original []btf.Member) (copied []btf.Member) {
		for _, m := range original {
			if m.Tags = nil; isPointer(m.Type) {
				m.Type = voidPointer
			} else {
				m.Type = t.outline(m.Type, false)
			}
			copied = append(copied, m)
		}
		return copied
	}
	result := btf.QualifiedType(typ)
	switch typ := result.(type) {
	case *btf.Struct:
		if result = (&btf.Struct{Name: typ.Name}); !behindPointer {
			result = &btf.Struct{Name: typ.Name, Size: typ.Size, Members: members(typ.Members)}
		}
	case *btf.Union:
		if result = (&btf.Union{Name: typ.Name}); !behindPointer {
			result = &btf.Union{Name: typ.Name, Size: typ.Size, Members: members(typ.Members)}
		}
	case *btf.Typedef:
		result = &btf.Typedef{Name: typ.Name, Type: t.outline(typ.Type, behindPointer)}
	case *btf.Array:
		result = &btf.Array{Index: intType, Type: t.outline(typ.Type, behindPointer), Nelems: typ.Nelems}
	case *btf.Pointer:
		result = &btf.Pointer{Target: t.outline(typ.Target, true)}
	case *btf.FuncProto:
		proto := &btf.FuncProto{Return: t.outline(typ.Return, true)}
		for _, param := range typ.Params {
			proto.Params = append(proto.Params, btf.FuncParam{Name: param.Name, Type: t.outline(param.Type, true)})
		}
		result = proto
	}
	if t.outlines == nil {
		t.outlines = map[outlineKey]btf.Type{}
	}
	t.outlines[key] = result
	return result
}

func isPointer(typ btf.Type) bool {
	_, ok := btf.As[*btf.Pointer](typ)
	return ok
}

// An infoTable has records for each section of code. A field is a uint32 or a string.
type infoTable struct {
	sections []string
	records  map[string][][]any
}

func (t *infoTable) add(section string, fields ...any) {
	if t.records == nil {
		t.records = map[string][][]any{}
	}
	if t.records[section] == nil {
		t.sections = append(t.sections, section)
	}
	t.records[section] = append(t.records[section], fields)
}

func (t *infoTable) encode(names *stringTable) (out []byte) {
	if len(t.sections) == 0 {
		return nil
	}
	out = order.AppendUint32(out, uint32(4*len(t.records[t.sections[0]][0])))
	for _, section := range t.sections {
		out = order.AppendUint32(order.AppendUint32(out, names.offset(section)), uint32(len(t.records[section])))
		for _, field := range slices.Concat(t.records[section]...) {
			if text, ok := field.(string); ok {
				field = names.offset(text)
			}
			out = order.AppendUint32(out, field.(uint32))
		}
	}
	return out
}

// marshal returns both sections. The strings of the second go at the end of the first.
func (t *types) marshal() (table, ext []byte, err error) {
	for _, section := range t.datasecs {
		t.id(section)
	}
	if table, err = t.builder.Marshal(nil, nil); err != nil || t.err != nil {
		return nil, nil, cmp.Or(t.err, err)
	}
	const stringsLengthAt, magicAndVersion, extHeaderSize = 20, 4, 32
	start := len(table) - int(order.Uint32(table[stringsLengthAt:]))
	names := &stringTable{data: slices.Clone(table[start:])}
	ext = order.AppendUint32(slices.Clone(table[:magicAndVersion]), extHeaderSize)
	var body []byte
	for _, info := range []*infoTable{&t.funcInfo, &t.lineInfo, &t.coreInfo} {
		encoded := info.encode(names)
		ext = order.AppendUint32(order.AppendUint32(ext, uint32(len(body))), uint32(len(encoded)))
		body = append(body, encoded...)
	}
	order.PutUint32(table[stringsLengthAt:], uint32(len(names.data)))
	return append(table[:start], names.data...), append(ext, body...), nil
}
