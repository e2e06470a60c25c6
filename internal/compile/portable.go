package compile

import (
	"slices"
	"weak"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
)

// portable copies a type for a map's BTF, with forward declarations behind its
// pointers: a pointer to task_struct would otherwise bring half a megabyte.
func (types *inference) portable(typ btf.Type) btf.Type {
	members := func(original []btf.Member) []btf.Member {
		copied := slices.Clone(original)
		for i := range copied {
			copied[i].Type, copied[i].Tags = types.portable(copied[i].Type), nil
		}
		return copied
	}
	if _, ok := compilerBlob(typ); ok || isProvisional(typ) {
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
		return btfbuilder.Array(types.portable(typ.Type), typ.Nelems)
	case *btf.Pointer:
		switch target := btf.UnderlyingType(typ.Target).(type) {
		case *btf.Struct, *btf.Union:
			return foreign.Like(typ, btfbuilder.Pointer(types.declare(target)))
		case *btf.FuncProto:
			return foreign.Like(typ, btfbuilder.Pointer(&btf.Void{}))
		}
		return foreign.Like(typ, btfbuilder.Pointer(types.portable(typ.Target)))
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
func (types *inference) declare(target btf.Type) *btf.Fwd {
	pointees := types.pointees()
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
