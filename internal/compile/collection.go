package compile

import (
	"slices"

	"go.starlark.net/starlark"
)

func (v *tuple) attribute(t *typer, name string) value {
	if i := slices.Index(v.names, name); i >= 0 {
		if v.reading && name == "scaled" {
			requireEstimate(t, v)
		}
		return v.items[i]
	}
	return t.noAttribute(v.describe(), name, v.names...)
}

func (v *tuple) index(t *typer, key value) value {
	if name, ok := constantOf[starlark.String](key); ok {
		return v.attribute(t, string(name))
	}
	return t.comparer.itemAt(v.items, key)
}

func (c *constant) index(t *typer, key value) value {
	if allConstant(key) {
		return t.constants.interpret("a[b]", c, key)
	}
	if _, isString := c.Value.(starlark.String); isString {
		return t.blobs.asBlob(c).index(t, key)
	}
	dict, ok := c.Value.(*starlark.Dict)
	if !ok || dict.Len() == 0 {
		return t.comparer.itemAt(t.constants.elements(c), key)
	}
	return t.comparer.searchDict(dict, key, func(values []value) value {
		t.emit(&abortOp{Reason: "a key was not in the dict"})
		return values[0]
	})
}

func (c *constant) attribute(t *typer, name string) value { return t.constants.member(c, name) }
