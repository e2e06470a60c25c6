package compile

import (
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/bounded"
)

// constants works out whatever is known while the probe is compiled, with the
// script's own interpreter, and takes constant collections apart.
type constants struct {
	*reporter
	script Script
}

// capture returns what a probe sees of one of the script's values.
func (cs *constants) capture(v starlark.Value) value {
	resource := cs.script.Resource(v)
	cs.checkCaptured(v, resource)
	switch resource := resource.(type) {
	case Map:
		return &mapValue{resource}
	case Aggregation:
		return &cell{Aggregation: resource}
	case Stream:
		return &streamValue{resource}
	case Variable:
		return &variableValue{resource}
	case *UserVariable:
		return &userVariable{resource}
	case *KernelVariable:
		return &kernelVariable{KernelVariable: resource}
	case KernelPointer:
		return resource.captured()
	case KernelObject:
		return resource.captured()
	case PerfCounter:
		return &perfValue{resource}
	case Namespace:
		return &resource
	}
	return &constant{v}
}

func (cs *constants) literalConstant(e *syntax.Literal) value {
	v, err := starlark.EvalExprOptions(&syntax.FileOptions{}, cs.script.Thread(), e, nil)
	cs.check(err)
	return &constant{v}
}

// interpret has the interpreter work out an expression over constants named
// a, b and so on.
func (cs *constants) interpret(expression string, operands ...value) value {
	names := starlark.StringDict{}
	for i, operand := range operands {
		names[string(rune('a'+i))] = operand.(*constant).Value
	}
	result, err := starlark.EvalOptions(&syntax.FileOptions{}, cs.script.Thread(), "", expression, names)
	return cs.constantResult(result, err)
}

func (cs *constants) constantResult(result starlark.Value, err error) value {
	if err != nil {
		cs.refuse("%s", err.Error()) // not wrapped: its backtrace is not the probe's
	}
	return cs.capture(result)
}

func allConstant(values ...value) bool {
	return !slices.ContainsFunc(values, func(v value) bool { _, ok := v.(*constant); return !ok })
}

// sequence makes a tuple or a list.
func (cs *constants) sequence(items []value, isList bool) value {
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
func (cs *constants) dictionary(keys, values []value) value {
	if allConstant(keys...) && allConstant(values...) {
		return cs.interpret("dict(zip(a, b))", cs.sequence(keys, false), cs.sequence(values, false))
	}
	record := &tuple{items: values, names: []string{}}
	for _, key := range keys {
		name, ok := constantOf[starlark.String](key)
		if !ok || slices.Contains(record.names, string(name)) {
			cs.refuse("a dict with run-time values needs distinct constant strings as its keys; for other keys use maps.hash()")
		}
		record.names = append(record.names, string(name))
	}
	return record
}

// elements lists what a for statement would visit.
func (cs *constants) elements(v value) []value {
	if v, ok := v.(*tuple); ok && v.names == nil {
		return v.items
	}
	iterable, ok := constantOf[starlark.Iterable](v)
	if !ok {
		cs.refuse("a probe cannot iterate over %s here; a for statement can loop over range(), a hash and constants", v.describe())
	}
	var items []value
	for item := range starlark.Elements(iterable) {
		cs.spend(1)
		items = append(items, cs.capture(item))
	}
	return items
}

// asTuple sees constant tuples, lists, structs and dicts as a tuple too.
func (cs *constants) asTuple(v value) (*tuple, bool) {
	c, ok := v.(*constant)
	if !ok {
		result, ok := v.(*tuple)
		return result, ok
	}
	record := &tuple{names: []string{}}
	switch fields := c.Value.(type) {
	case starlark.Tuple, *starlark.List:
		return &tuple{items: cs.elements(v)}, true
	case starlark.IterableMapping:
		for _, item := range fields.Items() {
			name, ok := item[0].(starlark.String)
			if !ok {
				return nil, false
			}
			record.names, record.items = append(record.names, string(name)), append(record.items, cs.capture(item[1]))
		}
	case starlark.HasAttrs:
		if c.Type() != "struct" {
			return nil, false
		}
		for _, name := range fields.AttrNames() {
			record.names, record.items = append(record.names, name), append(record.items, cs.member(c, name))
		}
	default:
		return nil, false
	}
	return record, true
}

// itemsLike gives the items of v in the order of model's, if it has that shape.
func (cs *constants) itemsLike(model *tuple, v value) ([]value, bool) {
	other, ok := cs.asTuple(v)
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

func (cs *constants) member(c *constant, name string) value {
	cs.checkMember(c.Value, name)
	owner, ok := bounded.Methods(c.Value).(starlark.HasAttrs)
	if !ok {
		return cs.noAttribute(c.describe(), name)
	}
	v, err := owner.Attr(name)
	if _, absent := err.(starlark.NoSuchAttrError); absent || v == nil && err == nil { //nolint:errorlint // as the interpreter does
		return cs.noAttribute(c.describe(), name, owner.AttrNames()...)
	}
	return cs.constantResult(v, err)
}
