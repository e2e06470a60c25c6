package compile

import (
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/source"
)

// inference works out the types of the maps, aggregations and streams that were
// declared without any. A type only widens, and lasts from one run of typing to the next.
type inference struct {
	*reporter
	pointees func() Pointees
	slots    []*slot
	// widened says that a type has grown after some code used it, so typing must run again.
	widened bool
	// valuesWidened says that the type was that of a map's values, which a probe can read.
	valuesWidened bool
}

// A slot holds the types that are inferred for one map, aggregation or stream.
type slot struct {
	owner      any
	key, value btf.Type
	at         *source.Location // of its first use
}

// restart prepares for a run of typing. If a map's values were read at too narrow a
// type, keys and records that were made from them are wrong too: m[k] may have been
// taken for an int and turn out to be a string. Those types are inferred afresh.
func (types *inference) restart(r *reporter) {
	if types.valuesWidened {
		types.slots = slices.DeleteFunc(types.slots, func(s *slot) bool {
			_, isMap := s.owner.(Map)
			return !isMap
		})
		for _, s := range types.slots {
			s.key = nil
		}
	}
	types.reporter, types.widened, types.valuesWidened = r, false, false
}

func (types *inference) slotOf(owner any) *slot {
	i := slices.IndexFunc(types.slots, func(s *slot) bool { return s.owner == owner })
	if i < 0 {
		i, types.slots = len(types.slots), append(types.slots, &slot{owner: owner, at: types.at})
	}
	return types.slots[i]
}

// keyType widens the type of an owner's keys to take in wanted, and returns it.
func (types *inference) keyType(owner any, wanted btf.Type) btf.Type {
	s := types.slotOf(owner)
	s.key, _ = types.widen(s.key, wanted)
	return s.key
}

// valueType is keyType for a map's values or a stream's records.
func (types *inference) valueType(owner any, wanted btf.Type) btf.Type {
	s := types.slotOf(owner)
	wider, grew := types.widen(s.value, wanted)
	_, isMap := owner.(Map)
	s.value, types.valuesWidened = wider, types.valuesWidened || grew && isMap
	return wider
}

func (types *inference) widen(old, wanted btf.Type) (wider btf.Type, grew bool) {
	if old == nil {
		return wanted, false
	}
	wider, grew = types.widerType(old, wanted)
	types.widened = types.widened || grew
	return wider, grew
}

// define gives the inferred types to their maps and streams. An aggregation gets
// its key's type when its storage is made.
func (types *inference) define() {
	for _, s := range types.slots {
		types.at = s.at
		switch owner := s.owner.(type) {
		case Map:
			if unwritten.marks(s.key) {
				types.refuse("nothing has given this map's keys a type; give it key= and value=, or first attach the probe that writes it")
			}
			// With no key, only an earlier run of typing reached the map.
			if s.key != nil || owner.Key() != nil {
				types.check(owner.Define(final(s.key), final(s.value)))
			}
		case Stream:
			owner.Define(final(s.value))
		}
	}
}

// widerType returns a type that holds the values of both. It returns old if that
// will do, and also if no type will, which storing the value then refuses.
func (types *inference) widerType(old, other btf.Type) (wider btf.Type, grew bool) {
	_, _, isScalar := scalarTypeOf(old)
	_, _, bothScalar := scalarTypeOf(other)
	oldBlob, isBlob := blobShapeOf(old)
	otherBlob, bothBlobs := blobShapeOf(other)
	switch {
	case unwritten.marks(other):
		return old, false
	case unwritten.marks(old):
		return other, true
	case isScalar && bothScalar:
		return widerScalar(old, other)
	case isBlob && bothBlobs:
		if shape, ok := oldBlob.union(otherBlob); ok && shape != oldBlob {
			return other, true
		}
		return old, false
	}
	return types.widerStruct(old, other)
}

// widerScalar orders the stored types of ints: nonNegative, then a pointer, then u64, then s64.
func widerScalar(old, other btf.Type) (wider btf.Type, grew bool) {
	a, _, _ := scalarTypeOf(old)
	b, _, _ := scalarTypeOf(other)
	switch {
	case a.boolean || b.boolean || nonNegative.marks(other):
		return old, false
	case nonNegative.marks(old), b.signed && !a.signed:
		return other, true
	case a.pointee != nil && (b.pointee == nil || !samePointee(a.pointee, b.pointee)):
		return btfbuilder.U64, true
	}
	return old, false
}

// widerStruct widens two tuples of one length item by item, and two records member by member.
func (types *inference) widerStruct(old, other btf.Type) (wider btf.Type, grew bool) {
	a, ok := old.(*btf.Struct)
	b, bothStructs := other.(*btf.Struct)
	if !ok || !bothStructs || a.Name != b.Name || a.Name != recordName && (a.Name != codec.TupleName || len(a.Members) != len(b.Members)) {
		return old, false
	}
	var fields []btfbuilder.Field
	for _, member := range a.Members {
		fields = append(fields, btfbuilder.Field{Name: member.Name, Type: member.Type})
	}
	for _, member := range b.Members {
		i := slices.IndexFunc(fields, func(f btfbuilder.Field) bool { return f.Name == member.Name })
		if i < 0 {
			fields, grew = append(fields, btfbuilder.Field{Name: member.Name, Type: member.Type}), true
			continue
		}
		typ, memberGrew := types.widerType(fields[i].Type, member.Type)
		fields[i].Type, grew = typ, grew || memberGrew
	}
	if !grew {
		return old, false
	}
	return types.structOf(a.Name, fields...), true
}

func (types *inference) structOf(name string, fields ...btfbuilder.Field) btf.Type {
	s, err := btfbuilder.Struct(name, fields...)
	types.check(err)
	return s
}

func samePointee(a, b btf.Type) bool {
	a, b = btf.UnderlyingType(a), btf.UnderlyingType(b)
	x, isStruct := a.(*btf.Struct)
	y, bothStructs := b.(*btf.Struct)
	sameMember := func(m, n btf.Member) bool {
		return m.Name == n.Name && m.Offset == n.Offset && m.BitfieldSize == n.BitfieldSize && btfbuilder.Name(m.Type) == btfbuilder.Name(n.Type)
	}
	// Kernel.Task may give a copy.
	return a == b || btfbuilder.Name(a) == btfbuilder.Name(b) && (!isStruct || !bothStructs || x.Size == y.Size && slices.EqualFunc(x.Members, y.Members, sameMember))
}
