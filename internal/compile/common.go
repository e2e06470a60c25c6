package compile

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// common returns new storage that can hold any of the values, or the value
// itself where they are all the same.
func (t *typer) common(name string, values []value) value {
	first := values[0]
	if !slices.ContainsFunc(values, func(v value) bool { return !same(first, v) }) {
		return first
	}
	return t.storageFor(name, values)
}

func same(a, b value) bool {
	x, isConstant := a.(*constant)
	y, bothConstant := b.(*constant)
	if a == b || !isConstant || !bothConstant || x.Type() != y.Type() {
		return a == b
	}
	equal, err := starlark.Equal(x.Value, y.Value)
	return equal && err == nil
}

func (t *typer) storageFor(name string, values []value) value {
	storage := t.newStorage(name, values)
	if slices.ContainsFunc(values, func(v value) bool { return t.zeroForNone[v] }) {
		t.zeroForNone[storage] = true
	}
	return storage
}

func (t *typer) newStorage(name string, values []value) value {
	mismatch := func(other value) value {
		advice := "make them the same type"
		if same(other, none) || same(values[0], none) {
			advice = `use 0 or "" in place of None`
		}
		return t.refuse("%s is %s on one path and %s on another, but a value in a probe has one type; %s", name, values[0].describe(), other.describe(), advice)
	}
	if first, ok := t.asScalar(values[0]); ok {
		typ := first.scalarType
		for _, v := range values[1:] {
			s, ok := t.asScalar(v)
			if !ok || s.boolean != typ.boolean {
				mismatch(v)
			}
			typ = commonScalar(typ, s.scalarType)
		}
		return &scalar{scalarType: typ}
	}
	if shape, ok := shapeOfBlob(values[0]); ok {
		for _, v := range values[1:] {
			other, ok := shapeOfBlob(v)
			if ok {
				shape, ok = shape.union(other)
			}
			if !ok {
				mismatch(v)
			}
		}
		return newBlob(shape)
	}
	if first, ok := values[0].(*object); ok {
		for _, v := range values[1:] {
			if other, ok := v.(*object); !ok || other.typ != first.typ || other.local != first.local || (other.extent == nil) != (first.extent == nil) {
				mismatch(v)
			}
		}
		if first.local {
			return t.newObject(first.typ)
		}
		at := place{base: &scalar{scalarType: unsigned64}}
		if first.extent != nil {
			at.extent = &scalar{scalarType: first.extent.scalarType}
		}
		return &object{typ: first.typ, place: at}
	}
	first, ok := t.asTuple(values[0])
	if !ok && same(values[0], none) {
		mismatch(values[max(0, slices.IndexFunc(values, func(v value) bool { return !same(v, none) }))])
	} else if !ok {
		t.refuse("%s depends on a run-time condition, which only numbers, strings and structs can; use each one inside its own branch of an if", name)
	}
	columns := make([][]value, len(first.items))
	for _, v := range values {
		items, alike := t.itemsLike(first, v)
		if !alike {
			mismatch(v)
		}
		for i, item := range items {
			columns[i] = append(columns[i], item)
		}
	}
	result := &tuple{names: first.names}
	for i := range first.items {
		result.items = append(result.items, t.storageFor(name, columns[i]))
	}
	return result
}

// commonScalar keeps a pointer's type if the other is the same, or is zero.
func commonScalar(a, b scalarType) scalarType {
	switch {
	case a == b, a.pointee != nil && (b.bits == 0 || b.pointee != nil && samePointee(a.pointee, b.pointee)):
		return a
	case b.pointee != nil && a.bits == 0:
		return b
	}
	return a.union(b)
}

// assign copies a value into storage from common.
func (t *typer) assign(storage, v value) {
	if storage == v {
		return
	}
	switch dst := storage.(type) {
	case *scalar:
		src, _ := t.asScalar(v)
		if dst.signed && src.huge() && src.literal {
			t.refuse("%d and negative numbers cannot share one 64-bit value", uint64(src.operand.Imm))
		}
		t.then(func(g *generator) {
			if dst.operand.Reg == 0 {
				dst.operand = g.NewReg()
			}
			n := g.number(src)
			if dst.signed && src.huge() {
				g.IfExact(dst.operand, func() {
					g.expect(n, asm.JSGE, ir.Imm(0), "a value of 2^63 or more wrapped, where negative values go too; cast() them all to one type")
				})
			}
			g.Set(dst.operand, n)
		})
	case *blob:
		src := t.asBlob(v)
		t.then(func(g *generator) { g.copyBlob(dst.address, dst.size(), src) })
	case *object:
		src := v.(*object)
		if dst.local {
			t.copyObject(dst.place, src)
		} else {
			t.assign(dst.base, t.addressOf(src))
		}
		if dst.extent != nil {
			t.assign(dst.extent, src.extent)
		}
	case *tuple:
		items, _ := t.itemsLike(dst, v)
		for i, item := range dst.items {
			t.assign(item, items[i])
		}
	}
}

// widen makes storage roomy enough for whatever a loop is likely to do to it.
func widen(storage value) value {
	switch v := storage.(type) {
	case *scalar:
		if v.signed {
			v.scalarType = signed64
		} else if !v.boolean && v.bits > 0 && v.bits < natural.bits {
			v.scalarType = natural
		}
	case *tuple:
		for _, item := range v.items {
			widen(item)
		}
	}
	return storage
}

// sameStorage reports whether two results of storageFor have the same type.
func sameStorage(a, b value) bool {
	switch a := a.(type) {
	case *scalar:
		return a.scalarType == b.(*scalar).scalarType
	case *blob:
		return a.blobShape == b.(*blob).blobShape
	case *tuple:
		return slices.EqualFunc(a.items, b.(*tuple).items, sameStorage)
	}
	return true
}
