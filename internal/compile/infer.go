package compile

import (
	"slices"
	"strconv"
	"weak"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Two kinds of s64 that a later line of the probe may still change: one that
// has held no negative value, and one that has only been read.
var (
	naturalType   = &btf.Int{Name: "s64", Size: 8, Encoding: btf.Signed}
	unwrittenType = &btf.Int{Name: "s64", Size: 8, Encoding: btf.Signed}
)

const (
	// constantString is the room left for a constant, so that other probes can
	// use longer ones with the same map.
	constantString = 64
	recordName     = "bpfsh_record"
)

// inference holds the types of the maps and streams that have none yet. It
// lasts from one run of typing to the next.
type inference struct {
	slots   []*slot
	widened bool // code that was already typed saw a narrower type
	misread bool // and that type was of a map's values, which a probe reads
}

// restart prepares for a run. What was read from a map at the wrong type may
// have gone into keys and records, so those are inferred afresh.
func (types *inference) restart() {
	if types.misread {
		types.slots = slices.DeleteFunc(types.slots, func(s *slot) bool {
			s.key = nil
			_, isMap := s.owner.(Map)
			return !isMap
		})
	}
	types.widened, types.misread = false, false
}

type slot struct {
	owner      any
	key, value btf.Type
	at         *source.Location
}

func (t *typer) slotOf(owner any) *slot {
	types := t.types
	i := slices.IndexFunc(types.slots, func(s *slot) bool { return s.owner == owner })
	if i < 0 {
		i, types.slots = len(types.slots), append(types.slots, &slot{owner: owner, at: t.at})
	}
	return types.slots[i]
}

// infer widens a slot's type to take in another.
func (t *typer) infer(inferred *btf.Type, wanted btf.Type) btf.Type {
	if *inferred == nil {
		*inferred = wanted
	} else if wider := t.widerType(*inferred, wanted); wider != *inferred {
		*inferred, t.types.widened = wider, true
	}
	return *inferred
}

// define gives the settled types to their owners.
func (types *inference) define(t *typer) {
	for _, s := range types.slots {
		t.at = s.at
		switch owner := s.owner.(type) {
		case Map:
			if s.key != nil || owner.Key() != nil { // else no entry is used after all
				t.check(owner.Define(s.key, s.value))
			}
		case Stream:
			owner.Define(s.value)
		}
	}
}

// widerType returns old itself if it will do, or if no type holds both.
func (t *typer) widerType(old, other btf.Type) btf.Type {
	oldScalar, _, isScalar := scalarTypeOf(old)
	otherScalar, _, bothScalar := scalarTypeOf(other)
	oldBlob, isBlob := blobShapeOf(old)
	otherBlob, bothBlobs := blobShapeOf(other)
	switch {
	case other == unwrittenType:
	case old == unwrittenType:
		return other
	case isScalar && bothScalar:
		switch {
		case old == other || other == naturalType || old == btfbuilder.S64 || oldScalar.boolean || otherScalar.boolean:
		case old == naturalType || other == btfbuilder.S64:
			return other
		case oldScalar.pointee == nil || otherScalar.pointee == nil || !samePointee(oldScalar.pointee, otherScalar.pointee):
			return btfbuilder.U64
		}
	case isBlob && bothBlobs:
		if shape, ok := oldBlob.union(otherBlob); ok && shape != oldBlob {
			return other
		}
	default:
		return t.widerStruct(old, other)
	}
	return old
}

func (t *typer) widerStruct(old, other btf.Type) btf.Type {
	a, ok := old.(*btf.Struct)
	b, bothStructs := other.(*btf.Struct)
	if !ok || !bothStructs || a.Name != b.Name || a.Name != recordName && (a.Name != codec.TupleName || len(a.Members) != len(b.Members)) {
		return old
	}
	var fields []btfbuilder.Field
	for _, member := range a.Members {
		fields = append(fields, btfbuilder.Field{Name: member.Name, Type: member.Type})
	}
	changed := false
	for _, member := range b.Members {
		i := slices.IndexFunc(fields, func(f btfbuilder.Field) bool { return f.Name == member.Name })
		if i < 0 {
			fields, changed = append(fields, btfbuilder.Field{Name: member.Name, Type: member.Type}), true
		} else if wider := t.widerType(fields[i].Type, member.Type); wider != fields[i].Type {
			fields[i].Type, changed = wider, true
		}
	}
	if !changed {
		return old
	}
	return t.structOf(a.Name, fields...)
}

func (t *typer) structOf(name string, fields ...btfbuilder.Field) btf.Type {
	s, err := btfbuilder.Struct(name, fields...)
	t.check(err)
	return s
}

func samePointee(a, b btf.Type) bool {
	a, b = btf.UnderlyingType(a), btf.UnderlyingType(b)
	_, isStruct := a.(*btf.Struct)
	_, bothStructs := b.(*btf.Struct)
	return a == b || (!isStruct || !bothStructs) && btfbuilder.Name(a) == btfbuilder.Name(b)
}

// storedType is the type in which a map or a stream keeps v.
func (t *typer) storedType(v value) btf.Type {
	if s, ok := t.asScalar(v); ok {
		switch {
		case s.boolean:
			return btfbuilder.Bool
		case s.pointee != nil:
			return t.portable(&btf.Pointer{Target: s.pointee})
		case s.signed:
			return btfbuilder.S64
		case s.huge():
			return btfbuilder.U64
		}
		return naturalType
	}
	if b, ok := blobOf(v); ok {
		if b.class == text && b.literal != nil {
			return blobShape{text, max(constantString, b.length+1)}.storedType()
		}
		return b.storedType()
	}
	if o, ok := v.(*object); ok {
		return t.portable(o.typ)
	}
	parts, ok := t.asTuple(v)
	if _, isFormatted := v.(*formatted); isFormatted {
		t.refuse("a formatted string is made in the script, so a probe can only print it; store its parts as a tuple")
	} else if !ok || len(parts.items) == 0 {
		t.refuse("%s cannot be stored; a probe stores ints, bools, pointers, strings, bytes, stacks, structs and tuples of them", v.describe())
	}
	name := recordName
	fields := make([]btfbuilder.Field, len(parts.items))
	for i, item := range parts.items {
		if fields[i].Type = t.storedType(item); parts.names == nil {
			name, fields[i].Name = codec.TupleName, "_"+strconv.Itoa(i)
		} else {
			fields[i].Name = parts.names[i]
		}
	}
	return t.structOf(name, fields...)
}

func (s blobShape) storedType() btf.Type {
	words := func(name string) btf.Type {
		return &btf.Typedef{Name: name, Type: btfbuilder.Array(btfbuilder.U64, uint32(s.size()/8))}
	}
	switch s.class {
	case text:
		return btfbuilder.String(uint32(s.size()))
	case sizedBytes:
		return words(SizedBytesType)
	case kernelStack:
		return words(KernelStackType)
	case userStack:
		return words(UserStackType)
	}
	return byteArray(s.length)
}

// compilerBlob recognises the typedefs that storedType makes.
func compilerBlob(typ btf.Type) (blobShape, bool) {
	typedef, ok := typ.(*btf.Typedef)
	if !ok {
		return blobShape{}, false
	}
	size, _ := btfbuilder.Sizeof(typ)
	switch typedef.Name {
	case SizedBytesType:
		return blobShape{sizedBytes, size - 8}, size >= 8 && size%8 == 0
	case KernelStackType:
		return blobShape{kernelStack, size}, size == stackSize(kernelStack)
	case UserStackType:
		return blobShape{userStack, size}, size == stackSize(userStack)
	}
	return blobShape{}, false
}

// blobShapeOf is compilerBlob for arrays of chars and of bytes too.
func blobShapeOf(typ btf.Type) (blobShape, bool) {
	array, isArray := btf.UnderlyingType(typ).(*btf.Array)
	if shape, ok := compilerBlob(typ); ok || !isArray {
		return shape, ok
	}
	if codec.IsChar(array.Type) {
		return blobShape{text, int(array.Nelems)}, true
	}
	element, size, _ := scalarTypeOf(array.Type)
	return blobShape{fixedBytes, int(array.Nelems)}, size == 1 && !element.signed && !element.boolean
}

// portable copies a type for a map's BTF, with forward declarations behind its
// pointers: a pointer to task_struct would otherwise bring half a megabyte.
func (t *typer) portable(typ btf.Type) btf.Type {
	members := func(original []btf.Member) []btf.Member {
		copied := slices.Clone(original)
		for i := range copied {
			copied[i].Type, copied[i].Tags = t.portable(copied[i].Type), nil
		}
		return copied
	}
	if _, ok := compilerBlob(typ); ok {
		return typ
	}
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Struct:
		return &btf.Struct{Name: typ.Name, Size: typ.Size, Members: members(typ.Members)}
	case *btf.Union:
		return &btf.Union{Name: typ.Name, Size: typ.Size, Members: members(typ.Members)}
	case *btf.Array:
		if _, _, ok := scalarTypeOf(typ.Type); ok && !isPointer(typ.Type) {
			return typ
		}
		return btfbuilder.Array(t.portable(typ.Type), typ.Nelems)
	case *btf.Pointer:
		switch target := btf.UnderlyingType(typ.Target).(type) {
		case *btf.Struct, *btf.Union:
			return btfbuilder.Pointer(t.declare(target))
		case *btf.FuncProto:
			return btfbuilder.Pointer(&btf.Void{})
		}
		return btfbuilder.Pointer(t.portable(typ.Target))
	}
	return btf.UnderlyingType(typ)
}

func isPointer(typ btf.Type) bool {
	_, ok := btf.UnderlyingType(typ).(*btf.Pointer)
	return ok
}

// Pointees gives the type behind each forward declaration that is still in use.
type Pointees map[weak.Pointer[btf.Fwd]]btf.Type

// declare returns the session's one forward declaration of a struct or union.
func (t *typer) declare(target btf.Type) *btf.Fwd {
	pointees := t.script.Pointees()
	for key, known := range pointees {
		if declared := key.Value(); declared == nil {
			delete(pointees, key)
		} else if known == target {
			return declared
		}
	}
	declared := &btf.Fwd{Name: target.TypeName()}
	if declared.Name == "" {
		declared.Name = "anonymous"
	}
	if _, ok := target.(*btf.Union); ok {
		declared.Kind = btf.FwdUnion
	}
	pointees[weak.Make(declared)] = target
	return declared
}
