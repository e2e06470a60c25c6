package compile

import (
	"strconv"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

const (
	// constantString is the room left for a constant, so that other probes can
	// use longer ones with the same map.
	constantString = 64
	recordName     = "bpfsh_record"
)

// storedType is the type in which a map or a stream keeps v.
func storedType(t *typer, v value) btf.Type {
	if s, ok := t.ints.asScalar(v); ok {
		switch {
		case s.boolean:
			return btfbuilder.Bool
		case s.pointee != nil:
			return t.types.portable(&btf.Pointer{Target: s.pointee})
		case s.signed:
			return btfbuilder.S64
		case s.huge():
			return btfbuilder.U64
		}
		return nonNegative.asType()
	}
	if b, ok := blobOf(v); ok {
		if b.class == text && b.literal != nil {
			return blobShape{text, max(constantString, b.length+1)}.storedType()
		}
		return b.storedType()
	}
	if o, ok := v.(*object); ok {
		return t.types.portable(o.typ)
	}
	parts, ok := t.constants.asTuple(v)
	if _, isFormatted := v.(*formatted); isFormatted {
		t.refuse("a formatted string is made in the script, so a probe can only print it; store its parts as a tuple")
	} else if !ok || len(parts.items) == 0 {
		t.refuse("%s cannot be stored; a probe stores ints, bools, pointers, strings, bytes, stacks, structs and tuples of them", v.describe())
	}
	name := recordName
	fields := make([]btfbuilder.Field, len(parts.items))
	for i, item := range parts.items {
		fields[i].Type = storedType(t, item)
		if parts.names == nil {
			name, fields[i].Name = codec.TupleName, "_"+strconv.Itoa(i)
		} else {
			fields[i].Name = parts.names[i]
		}
	}
	return t.types.structOf(name, fields...)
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
