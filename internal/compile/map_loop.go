package compile

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// mapView is m.keys(), m.values() or m.items(), which a for statement can go over.
type mapView struct {
	owner *mapValue
	kind  string
}

func (v *mapView) describe() string { return "the " + v.kind + " of a map" }

func viewOf(v value) (*mapView, bool) {
	if m, ok := v.(*mapValue); ok {
		return &mapView{m, "keys"}, true
	}
	view, ok := v.(*mapView)
	return view, ok
}

// entry describes the key and the value that the kernel hands to each iteration.
func (v *mapView) entry(t *typer) (key, content *object) {
	m := v.owner
	switch m.Type() {
	case ebpf.Hash, ebpf.LRUHash, ebpf.PerCPUHash, ebpf.LRUCPUHash:
	default:
		t.refuse("a probe can count and loop over the entries of a hash, but not those of a map of type %s", m.Type())
	}
	typ := m.Key()
	if typ == nil {
		typ = t.types.keyType(m.Map, unwritten.asType())
	}
	handed := func() place { return place{base: &scalar{scalarType: unsigned64}, local: true} }
	return &object{typ: typ, place: handed()}, &object{typ: m.valueType(t, unwritten.asType), place: handed()}
}

// item copies what the loop's variable gets, as the kernel may reuse the entry.
func (v *mapView) item(t *typer, key, content *object) value {
	switch v.kind {
	case "keys":
		return t.memory.load(key, true)
	case "values":
		return t.memory.load(content, true)
	}
	return &tuple{items: []value{t.memory.load(key, true), t.memory.load(content, true)}}
}

func (v *mapView) length(t *typer) *scalar {
	v.entry(t)
	return t.compute(unsigned(32), &countEntriesOp{Map: v.owner})
}

// countEntriesOp walks a hash, since the kernel offers probes no count of its entries.
type countEntriesOp struct{ Map *mapValue }

func (op *countEntriesOp) evaluate(g *generator) ir.Operand {
	return g.op(asm.And, g.ForEach(op.Map, func(_, _ ir.Operand) {}), 0xffffffff)
}

// forEachOp runs its body for each entry of a hash. Key and Value are addresses.
type forEachOp struct {
	Map        *mapValue
	Key, Value *scalar
	Body       []step
}

func (op *forEachOp) generate(g *generator) {
	g.ForEach(op.Map, func(key, value ir.Operand) {
		op.Key.operand, op.Value.operand = key, value
		g.run(op.Body)
	})
}
