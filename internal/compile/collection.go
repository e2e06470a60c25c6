package compile

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/bounded"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// maxChoices bounds a constant that is searched at run time, entry by entry.
const maxChoices = 1024

// sequence makes a tuple or a list.
func (t *typer) sequence(items []value, isList bool) value {
	if !allConstant(items...) {
		return &tuple{items: items}
	}
	values := make(starlark.Tuple, len(items))
	for i, item := range items {
		values[i] = item.(*constant).Value
	}
	if isList {
		return &constant{starlark.NewList(values)}
	}
	return &constant{values}
}

// dictionary makes a constant dict, or else a record.
func (t *typer) dictionary(keys, values []value) value {
	if allConstant(keys...) && allConstant(values...) {
		return t.interpret("dict(zip(a, b))", t.sequence(keys, false), t.sequence(values, false))
	}
	record := &tuple{items: values, names: []string{}}
	for _, key := range keys {
		name, ok := constantOf[starlark.String](key)
		if !ok || slices.Contains(record.names, string(name)) {
			t.refuse("a dict with run-time values needs distinct constant strings as its keys; for other keys use maps.hash()")
		}
		record.names = append(record.names, string(name))
	}
	return record
}

func (t *typer) comprehension(e *syntax.Comprehension) value {
	var keys, values []value
	var clause func(int)
	clause = func(i int) {
		if i == len(e.Clauses) {
			body := e.Body
			if entry, ok := body.(*syntax.DictEntry); ok {
				keys, body = append(keys, t.eval(entry.Key)), entry.Value
			}
			values = append(values, t.eval(body))
			return
		}
		switch c := e.Clauses[i].(type) {
		case *syntax.ForClause:
			for _, item := range t.elements(t.eval(c.X)) {
				t.bind(c.Vars, item)
				clause(i + 1)
			}
		case *syntax.IfClause:
			keep, ok := t.eval(c.Cond).(*constant)
			if !ok {
				t.refuse("the condition of a comprehension must be a constant; use a for statement")
			}
			if keep.Truth() {
				clause(i + 1)
			}
		}
	}
	clause(0)
	if e.Curly {
		return t.dictionary(keys, values)
	}
	return t.sequence(values, true)
}

// elements lists what a for statement would visit.
func (t *typer) elements(v value) []value {
	if v, ok := v.(*tuple); ok && v.names == nil {
		return v.items
	}
	iterable, ok := constantOf[starlark.Iterable](v)
	if !ok {
		t.refuse("a probe cannot iterate over %s here; it can loop over range() and over constants", v.describe())
	}
	var items []value
	for item := range starlark.Elements(iterable) {
		t.spend(1)
		items = append(items, t.capture(item))
	}
	return items
}

// asTuple sees constant tuples, lists, structs and dicts as a tuple too.
func (t *typer) asTuple(v value) (*tuple, bool) {
	c, ok := v.(*constant)
	if !ok {
		result, ok := v.(*tuple)
		return result, ok
	}
	record := &tuple{names: []string{}}
	switch fields := c.Value.(type) {
	case starlark.Tuple, *starlark.List:
		return &tuple{items: t.elements(v)}, true
	case starlark.IterableMapping:
		for _, item := range fields.Items() {
			name, ok := item[0].(starlark.String)
			if !ok {
				return nil, false
			}
			record.names, record.items = append(record.names, string(name)), append(record.items, t.capture(item[1]))
		}
	case starlark.HasAttrs:
		if c.Type() != "struct" {
			return nil, false
		}
		for _, name := range fields.AttrNames() {
			record.names, record.items = append(record.names, name), append(record.items, c.attribute(t, name))
		}
	default:
		return nil, false
	}
	return record, true
}

// itemsLike gives the items of v in the order of model's, if it has that shape.
func (t *typer) itemsLike(model *tuple, v value) ([]value, bool) {
	other, ok := t.asTuple(v)
	if !ok || len(other.items) != len(model.items) || len(other.names) != len(model.names) {
		return nil, false
	}
	items := slices.Clone(other.items)
	for i, name := range model.names {
		at := slices.Index(other.names, name)
		if at < 0 {
			return nil, false
		}
		items[i] = other.items[at]
	}
	return items, true
}

func (v *tuple) attribute(t *typer, name string) value {
	if i := slices.Index(v.names, name); i >= 0 {
		return v.items[i]
	}
	return t.noAttribute(v.describe(), name, v.names...)
}

func (v *tuple) index(t *typer, key value) value {
	if name, ok := constantOf[starlark.String](key); ok {
		return v.attribute(t, string(name))
	}
	return t.itemAt(v.items, key)
}

func (t *typer) itemAt(items []value, key value) value {
	position := t.position(key, len(items))
	if position.literal {
		return items[position.operand.Imm]
	}
	keys := make([]value, len(items)-1)
	for i := range keys {
		keys[i] = literal(int64(i))
	}
	return t.search(position, keys, items, func() value { return items[len(keys)] })
}

// position checks an index, which counts from the end if it is negative.
func (t *typer) position(key value, length int) *scalar {
	i, n := t.integer(key, "an index"), int64(length)
	if i.literal || length == 0 {
		at := i.operand.Imm
		if i.signed {
			at += n
		}
		if at < 0 || at >= n {
			t.refuse("the index is out of range: there are %d items", n)
		}
		return literal(at)
	}
	return t.positionBelow(i, literal(n))
}

// positionBelow is position at run time.
func (t *typer) positionBelow(i, length *scalar) *scalar {
	return t.compute(length.scalarType, func(g *generator) ir.Operand {
		at := g.number(i)
		if i.signed {
			at = g.ALU(asm.Add, at, g.ALU(asm.And, g.op(asm.ArSh, at, 63), length.operand))
		}
		g.require(at, asm.JLT, length.operand, "an index was out of range")
		return at
	})
}

// search gives the value that goes with the first key equal to wanted.
func (t *typer) search(wanted value, keys, values []value, otherwise func() value) value {
	if len(keys) > maxChoices {
		t.refuse("a probe searches at most %d constants, and this has %d; put them in a maps.hash()", maxChoices, len(keys))
	}
	var done point
	for i, key := range keys {
		var found, next point
		t.equal(wanted, key, &found, &next)
		t.arrive(&found)
		t.jump(&done, values[i])
		t.arrive(&next)
	}
	if t.reachable() {
		t.jump(&done, otherwise())
	}
	return t.arrive(&done)
}

func (t *typer) searchDict(dict *starlark.Dict, key value, otherwise func(values []value) value) value {
	var keys, values []value
	for k, v := range dict.Entries() {
		keys, values = append(keys, t.capture(k)), append(values, t.capture(v))
	}
	return t.search(key, keys, values, func() value { return otherwise(values) })
}

func (c *constant) index(t *typer, key value) value {
	if allConstant(key) {
		return t.interpret("a[b]", c, key)
	}
	dict, ok := c.Value.(*starlark.Dict)
	if !ok || dict.Len() == 0 {
		return t.itemAt(t.elements(c), key)
	}
	return t.searchDict(dict, key, func(values []value) value {
		t.then(func(g *generator) { g.require(ir.Imm(0), asm.JNE, ir.Imm(0), "a key was not in the dict") })
		return values[0]
	})
}

func (c *constant) attribute(t *typer, name string) value {
	owner, ok := bounded.Methods(c.Value).(starlark.HasAttrs)
	if !ok {
		return t.noAttribute(c.describe(), name)
	}
	v, err := owner.Attr(name)
	if _, absent := err.(starlark.NoSuchAttrError); absent || v == nil && err == nil { //nolint:errorlint // as the interpreter does
		return t.noAttribute(c.describe(), name, owner.AttrNames()...)
	}
	return t.constantResult(v, err)
}
