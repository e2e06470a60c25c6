package signature

import (
	"context"
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	converter "github.com/bpfsh/bpfsh/btfbuilder/dwarf"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// types gives DWARF's types as BTF. Structs come from the converter, which runs
// when the first is needed.
type types struct {
	path   string
	debug  *objfile.DWARF
	ctx    context.Context // of the call to Describe
	spec   *btf.Spec       // of the whole program
	byUnit map[*objfile.Unit]*btf.Spec
	err    error // the converter's
	made   map[objfile.Ref]btf.Type
	shapes shapes
}

func (t *types) shape(typ *entry) shape {
	if t.shapes == nil {
		t.shapes = shapes{}
	}
	return t.shapes.of(typ, 0)
}

// of gives a declaration for what it cannot describe.
func (t *types) of(typ *entry, depth int) btf.Type {
	if typ == nil {
		return btfbuilder.Void
	}
	if t.made == nil {
		t.made = map[objfile.Ref]btf.Type{}
	}
	if typ.checkDepth(depth); t.made[typ.Ref] == nil {
		t.made[typ.Ref] = t.convert(typ, depth)
	}
	return t.made[typ.Ref]
}

func (t *types) convert(typ *entry, depth int) btf.Type {
	target := func() btf.Type { return t.of(typ.typ(), depth+1) }
	name, size := cdecl.BTFName(typ.name()), uint32(typ.number(dwarf.AttrByteSize))
	switch typ.Tag {
	case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		if to := typ.typ().underlying(); to != nil && to.Tag == dwarf.TagSubroutineType {
			return btfbuilder.Pointer(btfbuilder.Void)
		}
		return btfbuilder.Pointer(target())
	case dwarf.TagSubroutineType: // Go's function value
		return btfbuilder.Pointer(btfbuilder.Void)
	case dwarf.TagConstType:
		return &btf.Const{Type: target()}
	case dwarf.TagVolatileType, dwarf.TagRestrictType, dwarf.TagAtomicType:
		return target()
	case dwarf.TagTypedef:
		if inner := typ.typ(); inner != nil && inner.isComposite() && inner.name() == "" {
			return t.lookUp(typ)
		}
		return &btf.Typedef{Name: name, Type: target()}
	case dwarf.TagArrayType:
		array := target()
		for _, length := range slices.Backward(typ.dimensions()) {
			array = btfbuilder.Array(array, uint32(length))
		}
		return array
	case dwarf.TagBaseType:
		if base := baseType(typ); base != nil {
			return base
		}
	case dwarf.TagEnumerationType:
		return t.enum(typ, name, size, depth)
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
		return t.lookUp(typ)
	}
	return &btf.Fwd{Name: name}
}

func baseType(typ *entry) btf.Type {
	name, size := typ.name(), uint32(typ.number(dwarf.AttrByteSize))
	switch typ.number(dwarf.AttrEncoding) {
	case encodingFloat, encodingComplex:
		return &btf.Float{Name: name, Size: size}
	case encodingBoolean:
		return &btf.Int{Name: name, Size: size, Encoding: btf.Bool}
	case encodingSigned, encodingSignedChar:
		return &btf.Int{Name: name, Size: size, Encoding: btf.Signed}
	case encodingUnsigned, encodingByte, encodingUTF:
		return &btf.Int{Name: name, Size: size}
	}
	return nil
}

func (t *types) enum(typ *entry, name string, size uint32, depth int) btf.Type {
	enum := &btf.Enum{Name: name, Size: size}
	for _, child := range typ.children() {
		value := child.number(dwarf.AttrConstValue)
		enum.Signed = enum.Signed || value < 0
		enum.Values = append(enum.Values, btf.EnumValue{Name: child.name(), Value: uint64(value)})
	}
	if base, ok := btf.UnderlyingType(t.of(typ.typ(), depth+1)).(*btf.Int); ok {
		enum.Signed = base.Encoding == btf.Signed
	}
	return enum
}

func (e *entry) isComposite() bool {
	return e.Tag == dwarf.TagStructType || e.Tag == dwarf.TagClassType || e.Tag == dwarf.TagUnionType
}

// lookUp finds a struct, or the typedef that names one, in the converter's
// output. Source files and namespaces may each have their own of one name.
func (t *types) lookUp(typ *entry) btf.Type {
	if found := t.lookUpInUnit(typ); found != nil {
		return found
	}
	if t.spec == nil && t.err == nil {
		t.spec, t.err = t.convertUnits(nil)
	}
	return t.pick(typ, t.spec)
}

// mostSingleUnits is how many units are converted alone before converting all is cheaper.
const mostSingleUnits = 8

// lookUpInUnit spares the conversion of a whole program, where that could add nothing:
// the struct's own unit defines all that it leads to. Otherwise it returns nil.
func (t *types) lookUpInUnit(typ *entry) btf.Type {
	spec, tried := t.byUnit[typ.Unit]
	if !tried && t.spec == nil && len(t.byUnit) < mostSingleUnits && !typ.flag(dwarf.AttrDeclaration) && typ.Unit.SelfContained() {
		if t.byUnit == nil {
			t.byUnit = map[*objfile.Unit]*btf.Spec{}
		}
		spec, _ = t.convertUnits(typ.Unit) // the conversion of all meets the same error
		t.byUnit[typ.Unit] = spec
	}
	found := t.pick(typ, spec)
	for reached := range typegraph.Reachable(found) {
		_, declared := reached.(*btf.Fwd)
		if enum, ok := reached.(*btf.Enum); declared || ok && len(enum.Values) == 0 {
			return nil
		}
	}
	return found
}

// convertUnits converts one unit, or all if that is nil.
func (t *types) convertUnits(only *objfile.Unit) (*btf.Spec, error) {
	result, err := converter.ConvertOpen(t.ctx, t.debug, only)
	if err != nil {
		return nil, err
	}
	return result.Table.Spec()
}

// pick gives a declaration if the spec is nil, or lacks the type.
func (t *types) pick(typ *entry, spec *btf.Spec) btf.Type {
	declaration := &btf.Fwd{Name: cdecl.BTFName(typ.name())}
	if typ.Tag == dwarf.TagUnionType {
		declaration.Kind = btf.FwdUnion
	}
	if spec == nil || declaration.Name == "" {
		return declaration
	}
	candidates := slices.DeleteFunc(typesNamed(spec, declaration.Name), func(candidate btf.Type) bool {
		_, isTypedef := candidate.(*btf.Typedef)
		_, composite := typegraph.Members(btf.UnderlyingType(candidate))
		return !composite || isTypedef != (typ.Tag == dwarf.TagTypedef)
	})
	if len(candidates) > 1 && !typ.flag(dwarf.AttrDeclaration) {
		if i := slices.IndexFunc(candidates, func(c btf.Type) bool { return matcher{t, map[pair]bool{}}.same(typ, c) }); i >= 0 {
			return candidates[i]
		}
	}
	if len(candidates) != 1 {
		return declaration
	}
	return candidates[0]
}

func typesNamed(spec *btf.Spec, name string) (found []btf.Type) {
	if !strings.Contains(name, "___") {
		found, _ = spec.AnyTypesByName(name)
		return found
	}
	// The library takes such a name for a CO-RE flavour, and may panic on it.
	for typ, err := range spec.All() {
		if err == nil && typ.TypeName() == name {
			found = append(found, typ)
		}
	}
	return found
}

type pair struct {
	objfile.Ref
	btf.Type
}

// A matcher tells whether a BTF type reads as a DWARF type does, all the way down.
type matcher struct {
	*types
	assumed map[pair]bool
}

func (m matcher) same(want *entry, got btf.Type) bool {
	want, got = want.underlying(), btf.UnderlyingType(got)
	if want == nil {
		_, void := got.(*btf.Void)
		return void
	}
	if m.assumed[pair{want.Ref, got}] {
		return true
	}
	m.assumed[pair{want.Ref, got}] = true
	switch want.Tag {
	case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		pointer, ok := got.(*btf.Pointer)
		return ok && m.same(want.typ(), pointer.Target)
	case dwarf.TagArrayType:
		element := want.typ()
		for depth := 0; element.underlying() != nil && element.underlying().Tag == dwarf.TagArrayType; depth++ {
			element.checkDepth(depth)
			element = element.underlying().typ()
		}
		array, ok := got.(*btf.Array)
		for inner := array; inner != nil; inner, _ = btf.UnderlyingType(array.Type).(*btf.Array) {
			array = inner
		}
		size, _ := btfbuilder.Sizeof(got)
		return ok && int64(size) == m.shape(want).size && m.same(element, array.Type)
	case dwarf.TagBaseType:
		if integer, ok := baseType(want).(*btf.Int); ok && integer.Size > 0 {
			other, ok := got.(*btf.Int)
			return ok && other.Size == integer.Size && other.Encoding == integer.Encoding
		}
		_, isInteger := got.(*btf.Int)
		return !isInteger
	case dwarf.TagEnumerationType, dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
		if got.TypeName() != cdecl.BTFName(want.name()) {
			return false
		}
		return want.flag(dwarf.AttrDeclaration) || !want.isComposite() || m.sameMembers(want, got)
	}
	return true
}

func (m matcher) sameMembers(want *entry, got btf.Type) bool {
	members, ok := typegraph.Members(got)
	if size, _ := btfbuilder.Sizeof(got); !ok || int64(size) != want.number(dwarf.AttrByteSize) {
		return false
	}
	fields := slices.DeleteFunc(want.children(), func(e *entry) bool { return !e.isField() })
	// The converter leaves out the members that it cannot describe.
	return (len(members) > 0 || len(fields) == 0) && !slices.ContainsFunc(members, func(member btf.Member) bool {
		return !slices.ContainsFunc(fields, func(field *entry) bool {
			if cdecl.BTFName(field.name()) != member.Name || field.number(dwarf.AttrBitSize) != int64(member.BitfieldSize) {
				return false
			}
			bit, _ := field.bitOffset(m.shape(field.typ()).size)
			return bit == int64(member.Offset) && m.same(field.typ(), member.Type)
		})
	})
}
