package compile

import "go.starlark.net/syntax"

// bufferPart is a member or an element of a bpf.buffer, as the target of an assignment.
// No other run of the probe shares it, so any operator may update it.
type bufferPart struct{ *object }

// partToAssign finds x[key], if x is in a bpf.buffer.
func partToAssign(t *typer, x, key value) (bufferPart, bool) {
	whole, ok := x.(*object)
	if !ok || !whole.writable {
		return bufferPart{}, false
	}
	return bufferPart{whole.part(t.memory, key)}, true
}

func (p bufferPart) set(t *typer, v value) {
	e := encoder{typer: t, what: "this part of the buffer"}
	if _, _, ok := scalarTypeOf(p.typ); ok {
		e.store(p.object, v)
		return
	}
	t.memory.copyObject(p.place, &object{typ: p.typ, place: localPlace(e.encode(p.typ, v))})
}

func (p bufferPart) update(t *typer, op syntax.Token, v value) {
	p.set(t, t.binary(op, t.memory.load(p.object, true), v))
}
