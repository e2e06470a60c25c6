package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// entry is m[key], a part of that, or a variable's value, before it is known
// whether the probe reads it or assigns to it.
type entry struct {
	owner    *mapValue
	key      value
	variable Variable // in place of owner and key
	// part lies at an offset from no base. It is nil for the whole value.
	part *object
	// field names the part where the map's type is being inferred.
	field string
}

func (e *entry) describe() string { return "an entry of a map" }

// within places a part in the value at the given address.
func (o *object) within(base *scalar) *object {
	placed := *o
	placed.base, placed.local = base, true
	return &placed
}

// target is the part that the entry names. If the map has no type yet, that
// part's type takes in wanted.
func (e *entry) target(t *typer, wanted func() btf.Type) *object {
	whole := func(typ btf.Type) *object { return &object{typ: typ, place: place{local: true}} }
	switch {
	case e.part != nil:
		return e.part
	case e.variable != nil:
		return whole(e.variable.Value())
	case e.field == "":
		return whole(e.owner.valueType(t, wanted))
	}
	return whole(e.owner.valueType(t, func() btf.Type {
		return t.types.structOf(recordName, btfbuilder.Field{Name: e.field, Type: wanted()})
	})).member(t.memory, e.field)
}

// hasParts reports whether a dot or an index after the entry stays within it.
func (e *entry) hasParts(t *typer) bool {
	typ := e.target(t, unwritten.asType).typ
	if _, ok := compilerBlob(typ); ok {
		return false
	}
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Struct:
		return typ.Name != codec.TupleName
	case *btf.Array:
		return !codec.IsChar(typ.Type)
	case *btf.Union:
		return true
	}
	return unwritten.marks(typ) && e.owner != nil && e.owner.Value() == nil && e.part == nil && e.field == ""
}

func (e *entry) attribute(t *typer, name string) value {
	return e.index(t, &constant{starlark.String(name)})
}

func (e *entry) index(t *typer, key value) value {
	inner := *e
	if name, ok := constantOf[starlark.String](key); ok && e.owner != nil && e.part == nil && e.field == "" {
		inner.field = string(name)
		inner.target(t, unwritten.asType)
	} else {
		inner.part = e.target(t, unwritten.asType).part(t.memory, key)
	}
	return &inner
}

func (e *entry) resolve(t *typer) value {
	part := e.target(t, unwritten.asType)
	if e.variable != nil {
		return t.memory.load(part.within(e.variableAddress()), true)
	}
	return e.owner.read(t, e.key, part, nil, false)
}

func (e *entry) variableAddress() *scalar { return &scalar{operand: ir.MapValue(e.variable)} }

func (e *entry) modify(t *typer, part *object, change func(*object)) {
	if e.variable != nil {
		change(part.within(e.variableAddress()))
		return
	}
	e.owner.modify(t, e.key, func(found *scalar) { change(part.within(found)) })
}

func (e *entry) encoder(t *typer) encoder {
	switch {
	case e.variable != nil:
		return encoder{typer: t, what: "this variable"}
	case e.field != "" && e.part == nil:
		return encoder{typer: t, what: "the member " + e.field}
	}
	return encoder{typer: t, what: "the value of this map"}
}

func (e *entry) set(t *typer, v value) {
	e.owner.noteWrite(false)
	if e.owner != nil && e.part == nil && e.field == "" {
		e.owner.put(t, e.key, v)
		return
	}
	part := e.target(t, func() btf.Type { return storedType(t, v) })
	if _, _, ok := scalarTypeOf(part.typ); ok {
		e.modify(t, part, func(dst *object) { e.encoder(t).store(dst, v) })
		return
	}
	encoded := &object{typ: part.typ, place: localPlace(e.encoder(t).encode(part.typ, v))}
	e.modify(t, part, func(dst *object) { t.memory.copyObject(dst.place, encoded) })
}

func (e *entry) update(t *typer, op syntax.Token, v value) {
	alu, isAtomic := atomicOps[op]
	if !isAtomic {
		t.refuse("only +=, -=, &=, |= and ^= stay exact when CPUs race; write x = x %s y where that does not matter", op)
	}
	e.owner.noteWrite(alu == asm.Add)
	amount := t.ints.integer(v, "the right side of "+op.String()+"=")
	if op == syntax.MINUS {
		op, amount = syntax.PLUS, t.ints.arithmetic(op, literal(0), amount)
	}
	part := e.target(t, func() btf.Type {
		if alu == asm.Add && !amount.signed || alu == asm.And {
			return nonNegative.asType()
		}
		return storedType(t, amount)
	})
	typ, size, ok := scalarTypeOf(part.typ)
	if !ok || typ.boolean || size < 4 || part.bits > 0 {
		t.refuse("%s= needs an int of 4 or 8 bytes, and %s is %s", op, e.encoder(t).what, withArticle(typeName(part.typ)))
	}
	t.needNativeOrder(part.typ, op.String()+"=")
	if size == 8 && (alu == asm.Or || alu == asm.Xor) {
		e.encoder(t).fit(amount, typ, part)
	}
	e.modify(t, part, func(dst *object) {
		if size == 8 && alu == asm.Add {
			t.emit(&atomicAddOp{To: dst.place, Amount: amount, Signed: typ.signed})
			return
		}
		before := t.ints.narrow(typ, 0, &atomicOp{ALU: alu, To: dst.place, Size: size, Amount: amount, bits: typ.bits})
		if size == 4 || alu == asm.And && typ.signed && amount.huge() {
			e.encoder(t).fit(t.ints.arithmetic(op, before, amount), typ, dst)
		}
	})
}

// needNativeOrder refuses an atomic update of an int whose bytes the CPU would take in the wrong order.
func (t *typer) needNativeOrder(typ btf.Type, update string) {
	if foreign.TargetOf(typ).BigEndian {
		t.refuse("%s cannot update a big-endian int atomically; keep it in one of this machine's types, or assign to it", update)
	}
}

// atomicAddOp adds to a word in local memory, and counts a fault if that wraps.
type atomicAddOp struct {
	To     place
	Amount *scalar
	Signed bool
}

func (op *atomicAddOp) generate(g *generator) {
	g.addWord(g.address(op.To), op.Amount, op.Signed)
}

// atomicOp updates an int in local memory, and gives its old value.
type atomicOp struct {
	ALU    asm.ALUOp
	To     place
	Size   int
	Amount *scalar
	bits   int
}

func (op *atomicOp) evaluate(g *generator) ir.Operand {
	n := g.number(op.Amount)
	if op.ALU == asm.And { // the old value masks it
		n = g.LowBits(n, op.bits)
	}
	return g.Atomic(op.ALU, g.address(op.To), op.Size, n)
}

type variableValue struct{ Variable }

func (v *variableValue) describe() string { return "a maps.var() (read it as .value)" }

func (v *variableValue) attribute(t *typer, name string) value {
	if name != "value" {
		return t.noAttribute("a variable", name, "value")
	}
	return &entry{variable: v.Variable}
}
