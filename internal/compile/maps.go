package compile

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// mapStatus is the result of a map's helpers. They are declared long, but older
// kernels define only 32 bits where they inline the call.
var mapStatus = signed(32)

type mapValue struct{ Map }

func (m *mapValue) describe() string { return "a map" }

func (m *mapValue) isArray() bool { return m.Type() == ebpf.Array || m.Type() == ebpf.PerCPUArray }

// key encodes a key, or goes to misfit if the map can have no such key.
func (m *mapValue) key(t *typer, key value, misfit *joinBlock) ir.Operand {
	switch m.Type() {
	case ebpf.Hash, ebpf.LRUHash, ebpf.PerCPUHash, ebpf.LRUCPUHash, ebpf.Array, ebpf.PerCPUArray, ebpf.LPMTrie:
	default:
		t.refuse("a probe cannot index a map of type %s; pass it to the helper that uses it, as in bpf.NAME(...)", m.Type())
	}
	typ := m.Key()
	if typ == nil {
		typ = t.types.keyType(m.Map, storedType(t, key))
	}
	return encoder{t, "the key of this map", misfit}.encode(typ, key)
}

// valueType infers the type from wanted unless the map has one.
func (m *mapValue) valueType(t *typer, wanted func() btf.Type) btf.Type {
	if typ := m.Value(); typ != nil {
		return typ
	}
	return t.types.valueType(m.Map, wanted())
}

// find gives the address of a key's value, or goes to absent.
func (m *mapValue) find(t *typer, key value, absent *joinBlock) (found *scalar, encodedKey ir.Operand) {
	m.valueType(t, unwritten.asType)
	encodedKey = m.key(t, key, absent)
	found = t.compute(unsigned64, &lookupOp{Map: m, Key: encodedKey})
	t.jumpIf(is(found, asm.JEq, 0), absent)
	return found, encodedKey
}

// lookupOp is the address of a key's value, or zero.
type lookupOp struct {
	Map *mapValue
	Key ir.Operand
}

func (op *lookupOp) evaluate(g *generator) ir.Operand {
	return g.CallPointer(asm.FnMapLookupElem, ir.MapRef(op.Map), op.Key)
}

// findOrInsert gives the address of a key's value, which starts as a copy of
// the memory that zero returns. It goes to failed if there is no room.
func (g *generator) findOrInsert(m, key ir.Operand, zero func() ir.Operand, failed *ir.Label) ir.Operand {
	found := g.NewReg()
	g.Set(found, g.CallPointer(asm.FnMapLookupElem, m, key))
	g.Unless(found, asm.JNE, ir.Imm(0), func() {
		g.insert(m, key, zero()) // this fails harmlessly if another CPU has just added the key
		g.Set(found, g.CallPointer(asm.FnMapLookupElem, m, key))
		g.Branch(found, asm.JEq, ir.Imm(0), failed)
	})
	return found
}

const misfitKey = "an update was dropped because its key does not fit the type of the map's keys"

// withKey runs write on the encoded key, and counts a key that does not fit.
func (m *mapValue) withKey(t *typer, key value, write func(encodedKey ir.Operand)) {
	if slices.Contains(t.iterated, m.Map) { // the kernel would reuse entries under the loop, which might then never end
		t.refuse("a loop over a map may pop its keys, but cannot write to it; write to another map")
	}
	var misfit, done joinBlock
	write(m.key(t, key, &misfit))
	t.jump(&done, nil)
	t.enter(&misfit)
	if t.reachable() {
		t.emit(&faultOp{Reason: misfitKey})
	}
	t.fallInto(&done, nil)
}

func (m *mapValue) noRoom() string {
	if m.isArray() {
		return "an update was dropped because its index is beyond the end of the array"
	}
	return "an update was dropped because the map was full or busy; raise its max_entries"
}

// noteWrite tells a map that wants to know whether a probe adds to its values, or changes them otherwise.
func (m *mapValue) noteWrite(adds bool) {
	if m == nil {
		return
	}
	if noted, ok := m.Map.(interface{ NoteWrite(adds bool) }); ok {
		noted.NoteWrite(adds)
	}
}

func (m *mapValue) put(t *typer, key, v value) {
	encoded := encoder{typer: t, what: "the value of this map"}.encode(m.valueType(t, func() btf.Type { return storedType(t, v) }), v)
	m.withKey(t, key, func(encodedKey ir.Operand) {
		t.emit(&updateOp{Map: m, Key: encodedKey, Value: encoded})
	})
}

// updateOp writes a whole entry.
type updateOp struct {
	Map        *mapValue
	Key, Value ir.Operand
}

func (op *updateOp) generate(g *generator) {
	g.update(op.Map, op.Key, op.Value)
}

// modify runs change on a key's value where it lies, adding the key if need be.
func (m *mapValue) modify(t *typer, key value, change func(found *scalar)) {
	size := wholeWords(t.sizeof(m.valueType(t, unwritten.asType)))
	m.withKey(t, key, func(encodedKey ir.Operand) {
		failed := new(ir.Label)
		change(t.compute(unsigned64, &findOrInsertOp{Map: m, Key: encodedKey, Size: size, Failed: failed}))
		t.emit(&noRoomOp{Label: failed, Reason: m.noRoom()})
	})
}

// findOrInsertOp is the address of a key's value, which starts as zeros.
type findOrInsertOp struct {
	Map    *mapValue
	Key    ir.Operand
	Size   int
	Failed *ir.Label
}

func (op *findOrInsertOp) evaluate(g *generator) ir.Operand {
	if op.Map.isArray() { // it has every slot that it can have
		found := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(op.Map), op.Key)
		g.Branch(found, asm.JEq, ir.Imm(0), op.Failed)
		return found
	}
	return g.findOrInsert(ir.MapRef(op.Map), op.Key, func() ir.Operand {
		zero := newBuffer(op.Size)
		g.zero(zero, op.Size)
		return zero
	}, op.Failed)
}

// noRoomOp is where a findOrInsertOp goes if it fails. Code before it jumps over it.
type noRoomOp struct {
	Label  *ir.Label
	Reason string
}

func (op *noRoomOp) generate(g *generator) {
	var done ir.Label
	g.Jump(&done)
	g.Place(op.Label)
	g.increment(g.counter(op.Reason))
	g.Place(&done)
}

// read gives a part of a key's value, or else fallback, which is zero if it is nil or None.
func (m *mapValue) read(t *typer, key value, part *object, fallback value, remove bool) value {
	var absent, done joinBlock
	found, encodedKey := m.find(t, key, &absent)
	v := t.memory.load(part.within(found), true)
	if remove { // of two CPUs that pop one key, only the one that deletes it gets it
		deleted := t.compute(mapStatus, &deleteOp{Map: m, Key: encodedKey})
		t.jumpIf(is(deleted, asm.JEq, noEntry), &absent)
		t.emit(&expectOp{That: is(deleted, asm.JEq, 0), Reason: "pop left its key in the map, which was busy"})
	}
	t.jump(&done, v)
	t.enter(&absent)
	if wantsNone := same(fallback, none); wantsNone || fallback == nil {
		fallback = zeroLike(t, v, part.typ)
		t.unifier.zeroForNone[fallback] = wantsNone
	}
	return t.fallInto(&done, fallback)
}

// deleteOp removes a key, and gives the helper's status.
type deleteOp struct {
	Map *mapValue
	Key ir.Operand
}

func (op *deleteOp) evaluate(g *generator) ir.Operand {
	return g.remove(op.Map, op.Key)
}

func zeroLike(t *typer, v value, typ btf.Type) value {
	if s, ok := v.(*scalar); ok {
		return &scalar{scalarType: s.scalarType}
	}
	return t.memory.load(t.memory.zeroObject(typ), false)
}

func (m *mapValue) index(t *typer, key value) value { return &entry{owner: m, key: key} }

func (m *mapValue) attribute(t *typer, name string) value {
	switch name {
	case "get", "pop":
	case "fetch_add":
		return m.fetching(name, asm.Add)
	case "fetch_or":
		return m.fetching(name, asm.Or)
	case "keys", "values", "items":
		return method(func(t *typer, args arguments) value {
			unpack(t, name, args)
			return &mapView{m, name}
		})
	default:
		return t.noAttribute("a map", name, "get", "pop", "keys", "values", "items", "fetch_add", "fetch_or")
	}
	return method(func(t *typer, args arguments) value {
		got := unpack(t, name, args, "key", "default?")
		if name == "pop" && m.isArray() {
			t.refuse("an array's slots cannot be removed; assign zero instead")
		}
		if got[1] == nil {
			got[1] = none
		}
		return m.read(t, got[0], &object{typ: m.valueType(t, unwritten.asType)}, got[1], name == "pop")
	})
}

// fetching is an atomic update of a slot that gives the value before, with which CPUs can share out numbers or places.
func (m *mapValue) fetching(name string, alu asm.ALUOp) value {
	return method(func(t *typer, args arguments) value {
		got := unpack(t, name, args, "index", "amount")
		typ, size, ok := scalarTypeOf(m.valueType(t, unwritten.asType))
		if !m.isArray() || !ok || size < 4 {
			t.refuse("%s needs an array of ints of 4 or 8 bytes", name)
		}
		t.needNativeOrder(m.Value(), name)
		m.noteWrite(alu == asm.Add)
		amount := t.ints.integer(got[1], "the amount")
		var absent, done joinBlock
		found, _ := m.find(t, got[0], &absent)
		slot := (&object{typ: m.Value()}).within(found)
		t.jump(&done, t.ints.narrow(typ, 0, &atomicOp{ALU: alu, To: slot.place, Size: size, Amount: amount, bits: typ.bits}))
		t.enter(&absent)
		t.emit(&faultOp{Reason: m.noRoom()})
		return t.fallInto(&done, &scalar{scalarType: typ})
	})
}
