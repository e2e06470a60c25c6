package flat

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// typeIDs maps types to IDs by identity, at a fraction of the cost of a
// map[btf.Type].
type typeIDs struct {
	types []btf.Type // by ID-1
	slots slots
}

func address(t btf.Type) uintptr { return reflect.ValueOf(t).Pointer() }

func hashAddress(p uintptr) uint32 {
	hi, lo := bits.Mul64(uint64(p), 0x9e3779b97f4a7c15)
	return uint32((hi ^ lo) >> 16)
}

func (m *typeIDs) find(t btf.Type, hash uint32) uint32 {
	mask := uint32(len(m.slots) - 1)
	for i := hash & mask; m.slots[i] != 0; i = (i + 1) & mask {
		if id := uint32(m.slots[i]); uint32(m.slots[i]>>32) == hash && m.types[id-1] == t {
			return id
		}
	}
	return 0
}

func (m *typeIDs) add(t btf.Type, hash uint32) uint32 {
	if m.types = append(m.types, t); m.slots.crowded(len(m.types)) {
		m.slots = m.slots.doubled()
	}
	m.slots.put(uint64(hash)<<32 | uint64(len(m.types)))
	return uint32(len(m.types))
}

// TypeID returns the ID that Encode gave to typ.
func (t *Table) TypeID(typ btf.Type) (uint32, bool) {
	if _, void := typ.(*btf.Void); void {
		return 0, true
	}
	if t.ids == nil || typ == nil || reflect.TypeOf(typ).Kind() != reflect.Pointer {
		return 0, false
	}
	id := t.ids.find(typ, hashAddress(address(typ)))
	return id, id != 0
}

type encoder struct {
	ids     typeIDs
	out     Records
	strings Strings
	namer   Namer
	tags    []uint32 // whole records, which go last
	err     error    // of the type being encoded
}

// Encode flattens the given types and all that they refer to.
func Encode(types []btf.Type) (*Table, error) {
	e := &encoder{ids: typeIDs{make([]btf.Type, 0, len(types)), newSlots(nil, len(types))}}
	e.out.Reset(len(types), 8*len(types))
	e.strings.Reset(len(types) + len(types)/2)
	e.namer.Strings, e.namer.Records = &e.strings, &e.out

	// Kernels before 6.3 misjudge a data section that precedes its variables.
	var sections []btf.Type
	for i, t := range types {
		if section, ok := t.(*btf.Datasec); ok && section != nil {
			sections = append(sections, t)
			for _, v := range section.Vars {
				e.ref(v.Type)
			}
		} else {
			e.ref(taggedBy(t))
		}
		if e.err != nil {
			return nil, fmt.Errorf("type %d of %d: %w", i+1, len(types), e.err)
		}
	}
	for _, t := range sections {
		e.ref(t)
	}
	for i := 0; i < len(e.ids.types); i++ {
		t := e.ids.types[i]
		if e.encode(t, uint32(i+1)); e.err != nil {
			return nil, fmt.Errorf("%s %q: %w", strings.ToLower(reflect.TypeOf(t).Elem().Name()), t.TypeName(), e.err)
		}
		e.out.End()
	}
	e.namer.Flush()
	for ; len(e.tags) > 0; e.tags = e.tags[4:] {
		e.out.Add(e.tags[:4]...)
	}
	ids := e.ids
	t := &Table{types: e.out, strings: e.strings.data, bigEndian: hostBigEndian, ids: &ids}
	if _, err := t.check(); err != nil {
		return nil, err
	}
	return t, nil
}

// taggedBy returns t, unless it is one of the declaration tags that iterating
// over a btf.Spec yields. Those have an unexported type, and are encoded from
// the Tags of the type that they are on, which is returned instead.
func taggedBy(t btf.Type) btf.Type {
	switch t.(type) {
	case nil, *btf.Func, *btf.FuncProto, *btf.Struct, *btf.Pointer:
		return t
	}
	if v := reflect.Indirect(reflect.ValueOf(t)); v.IsValid() && v.Type().Name() == "declTag" {
		target, _ := v.FieldByName("Type").Interface().(btf.Type)
		return target
	}
	return t
}

func (e *encoder) failf(format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
}

func (e *encoder) ref(t btf.Type) uint32 {
	if _, void := t.(*btf.Void); void {
		return 0
	}
	v := reflect.ValueOf(t)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		e.err = errors.New("a type is nil; use *btf.Void for void")
		return 0
	}
	hash := hashAddress(uintptr(v.UnsafePointer()))
	if id := e.ids.find(t, hash); id != 0 {
		return id
	}
	return e.ids.add(t, hash)
}

func (e *encoder) checkName(text string) {
	if len(text) > maxString || strings.IndexByte(text, 0) >= 0 {
		e.failf("the name %.80q contains a NUL or is over %d bytes long", text, maxString)
	}
}

// putNamed appends a name and the words that follow it.
func (e *encoder) putNamed(name string, words ...uint32) {
	e.checkName(name)
	e.out.Words = append(e.out.Words, 0)
	e.namer.name(len(e.out.Words)-1, name)
	e.put(words...)
}

func (e *encoder) put(words ...uint32) {
	for _, word := range words { //nolint:staticcheck // too few to repay a call to copy them
		e.out.Words = append(e.out.Words, word)
	}
}

func (e *encoder) info(k Kind, items int, flag bool) uint32 {
	if items > MaxItems {
		e.failf("it has %d items, and BTF allows %d", items, MaxItems)
	}
	if flag {
		return Info(k, items) | Flag
	}
	return Info(k, items)
}

func (e *encoder) tag(id uint32, index int, values []string) {
	for _, value := range values {
		e.checkName(value)
		e.tags = append(e.tags, e.strings.Add(value), Info(DeclTag, 0), id, uint32(index))
	}
}

func (e *encoder) encode(t btf.Type, id uint32) {
	switch t := t.(type) {
	case *btf.Int:
		if t.Size > 16 {
			e.failf("it has %d bytes, and BTF allows 16", t.Size)
		}
		e.putNamed(t.Name, Info(Int, 0), t.Size, uint32(t.Encoding)<<24|8*t.Size)
	case *btf.Float:
		e.putNamed(t.Name, Info(Float, 0), t.Size)
	case *btf.Pointer:
		e.put(0, Info(Pointer, 0), e.ref(t.Target))
	case *btf.Array:
		e.put(0, Info(Array, 0), 0, e.ref(t.Type), e.ref(t.Index), t.Nelems)
	case *btf.Struct:
		e.composite(id, Struct, t.Name, t.Size, t.Members, t.Tags)
	case *btf.Union:
		e.composite(id, Union, t.Name, t.Size, t.Members, t.Tags)
	case *btf.Enum:
		e.enum(t)
	case *btf.Fwd:
		e.putNamed(t.Name, e.info(Fwd, 0, t.Kind == btf.FwdUnion), 0)
	case *btf.Typedef:
		e.putNamed(t.Name, Info(Typedef, 0), e.ref(t.Type))
		e.tag(id, -1, t.Tags)
	case *btf.Volatile:
		e.put(0, Info(Volatile, 0), e.ref(t.Type))
	case *btf.Const:
		e.put(0, Info(Const, 0), e.ref(t.Type))
	case *btf.Restrict:
		e.put(0, Info(Restrict, 0), e.ref(t.Type))
	case *btf.TypeTag:
		e.putNamed(t.Value, Info(TypeTag, 0), e.ref(t.Type))
	case *btf.Func:
		e.putNamed(t.Name, Info(Func, int(uint16(t.Linkage))), e.ref(t.Type))
		e.tag(id, -1, t.Tags)
		for i, tags := range t.ParamTags {
			e.tag(id, i, tags)
		}
	case *btf.FuncProto:
		e.put(0, e.info(Proto, len(t.Params), false), e.ref(t.Return))
		for _, p := range t.Params {
			e.putNamed(p.Name, e.ref(p.Type))
		}
	case *btf.Var:
		e.putNamed(t.Name, Info(Var, 0), e.ref(t.Type), uint32(t.Linkage))
		e.tag(id, -1, t.Tags)
	case *btf.Datasec:
		e.putNamed(t.Name, e.info(Datasec, len(t.Vars), false), t.Size)
		for _, v := range t.Vars {
			e.put(e.ref(v.Type), v.Offset, v.Size)
		}
	default:
		e.failf("BTF has no kind for %T", t)
	}
}

func (e *encoder) composite(id uint32, k Kind, name string, size uint32, members []btf.Member, tags []string) {
	bitfields := false
	for i := range members {
		bitfields = bitfields || members[i].BitfieldSize > 0
	}
	e.putNamed(name, e.info(k, len(members), bitfields), size)
	e.tag(id, -1, tags)
	for i := range members {
		m := &members[i]
		if bitfields && m.Offset > MaxBitfieldOffset {
			e.failf("member %q is at bit %d, and beside bitfields BTF allows %d", m.Name, m.Offset, MaxBitfieldOffset)
		}
		if m.BitfieldSize > math.MaxUint8 {
			e.failf("bitfield %q has %d bits, and BTF allows 255", m.Name, m.BitfieldSize)
		}
		e.putNamed(m.Name, e.ref(m.Type), uint32(m.BitfieldSize<<24|m.Offset))
		e.tag(id, i, m.Tags)
	}
}

func (e *encoder) enum(t *btf.Enum) {
	if t.Size > 4 {
		e.putNamed(t.Name, e.info(Enum64, len(t.Values), t.Signed), t.Size)
		for _, v := range t.Values {
			e.putNamed(v.Name, uint32(v.Value), uint32(v.Value>>32))
		}
		return
	}
	e.putNamed(t.Name, e.info(Enum, len(t.Values), t.Signed), t.Size)
	for _, v := range t.Values {
		if t.Signed && int64(v.Value) != int64(int32(v.Value)) || !t.Signed && v.Value > math.MaxUint32 {
			e.failf("the value %#x of %q does not fit in 32 bits", v.Value, v.Name)
		}
		e.putNamed(v.Name, uint32(v.Value))
	}
}
