package compile

import (
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// A provisional type is an s64 that a later line of the probe may still change.
// It is a BTF type tag, so that it can be a member of a record or a tuple.
type provisional string

const (
	// unwritten has only been read so far, and so may become any type.
	unwritten provisional = "bpfsh_unwritten"
	// nonNegative has held no negative value, and so may become u64 or a pointer.
	nonNegative provisional = "bpfsh_non_negative"
)

func (p provisional) asType() btf.Type { return &btf.TypeTag{Value: string(p), Type: btfbuilder.S64} }

func (p provisional) marks(typ btf.Type) bool {
	tag, ok := typ.(*btf.TypeTag)
	return ok && tag.Value == string(p)
}

func isProvisional(typ btf.Type) bool { return unwritten.marks(typ) || nonNegative.marks(typ) }

// final is a type as it leaves the compiler, with plain s64 for what was provisional.
func final(typ btf.Type) btf.Type {
	if isProvisional(typ) {
		return btfbuilder.S64
	}
	s, ok := typ.(*btf.Struct)
	if !ok || s.Name != recordName && s.Name != codec.TupleName {
		return typ
	}
	plain := *s
	plain.Members = slices.Clone(s.Members)
	for i, member := range plain.Members {
		plain.Members[i].Type = final(member.Type)
	}
	return &plain
}

// typeName is how messages spell a type.
func typeName(typ btf.Type) string { return btfbuilder.Name(final(typ)) }
