package compile

import (
	"math/bits"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// unifier finds one type for the values that meet in a phi or in a variable that
// a loop changes, makes storage of that type, and copies values into it.
type unifier struct {
	*builder
	constants *constants
	ints      *ints
	blobs     *blobs
	memory    *memory
	// zeroForNone holds the values that may be zero where Starlark has None.
	zeroForNone map[value]bool
}

// unify returns new storage that can hold any of the values, or the value
// itself where they are all the same.
func (u *unifier) unify(name string, values []value) value {
	first := values[0]
	if !slices.ContainsFunc(values, func(v value) bool { return !same(first, v) }) {
		return first
	}
	return u.storageFor(name, values)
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

func (u *unifier) storageFor(name string, values []value) value {
	storage := u.newStorage(name, values)
	if slices.ContainsFunc(values, func(v value) bool { return u.zeroForNone[v] }) {
		u.zeroForNone[storage] = true
	}
	return storage
}

func (u *unifier) newStorage(name string, values []value) value {
	mismatch := func(other value) value {
		advice := "make them the same type"
		if same(other, none) || same(values[0], none) {
			advice = `use 0 or "" in place of None`
		}
		return u.refuse("%s is %s on one path and %s on another, but a value in a probe has one type; %s", name, values[0].describe(), other.describe(), advice)
	}
	if first, ok := u.ints.asScalar(values[0]); ok {
		typ := first.scalarType
		for _, v := range values[1:] {
			s, ok := u.ints.asScalar(v)
			if !ok || s.boolean != typ.boolean {
				mismatch(v)
			}
			typ = unifyScalars(typ, s.scalarType)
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
			return u.memory.newObject(first.typ)
		}
		at := place{base: &scalar{scalarType: unsigned64}}
		if first.extent != nil {
			at.extent = &scalar{scalarType: first.extent.scalarType}
		}
		return &object{typ: first.typ, place: at}
	}
	first, ok := u.constants.asTuple(values[0])
	if !ok && same(values[0], none) {
		mismatch(values[max(0, slices.IndexFunc(values, func(v value) bool { return !same(v, none) }))])
	} else if !ok {
		u.refuse("%s depends on a run-time condition, which only numbers, strings and structs can; use each one inside its own branch of an if", name)
	}
	columns := make([][]value, len(first.items))
	for _, v := range values {
		items, alike := u.constants.itemsLike(first, v)
		if !alike {
			mismatch(v)
		}
		for i, item := range items {
			columns[i] = append(columns[i], item)
		}
	}
	result := &tuple{names: first.names, reading: !slices.ContainsFunc(values, func(v value) bool { return !isReading(v) })}
	for i := range first.items {
		result.items = append(result.items, u.storageFor(name, columns[i]))
	}
	return result
}

// unifyScalars keeps a pointer's type if the other is the same, or is zero.
func unifyScalars(a, b scalarType) scalarType {
	switch {
	case a == b, a.pointee != nil && (b.bits == 0 || b.pointee != nil && samePointee(a.pointee, b.pointee)):
		return a
	case b.pointee != nil && a.bits == 0:
		return b
	}
	return a.union(b)
}

// assign copies a value into storage from unify.
func (u *unifier) assign(storage, v value) {
	if storage == v {
		return
	}
	switch dst := storage.(type) {
	case *scalar:
		src, _ := u.ints.asScalar(v)
		if dst.signed && src.huge() && src.literal {
			u.refuse("%d and negative numbers cannot share one 64-bit value", uint64(src.operand.Imm))
		}
		u.emit(&moveOp{Into: dst, From: src})
	case *blob:
		src := u.blobs.asBlob(v)
		u.emit(&copyBlobOp{To: localPlace(dst.address), Size: dst.size(), From: src})
	case *object:
		src := v.(*object)
		if dst.local {
			u.memory.copyObject(dst.place, src)
		} else {
			if _, isArray := btf.As[*btf.Array](src.typ); isArray { // only a struct can be looked up again by its name
				src = u.memory.pin(src)
			}
			u.assign(dst.base, u.memory.addressOf(src))
		}
		if dst.extent != nil {
			u.assign(dst.extent, src.extent)
		}
	case *tuple:
		items, _ := u.constants.itemsLike(dst, v)
		for i, item := range dst.items {
			u.assign(item, items[i])
		}
	}
}

// moveOp assigns the register of a phi or of a variable that a loop changes.
type moveOp struct{ Into, From *scalar }

func (op *moveOp) generate(g *generator) {
	if op.Into.operand.Reg == 0 {
		op.Into.operand = g.NewReg()
	}
	n := g.number(op.From)
	if op.Into.signed && op.From.huge() {
		g.IfExact(op.Into.operand, func() {
			g.expect(n, asm.JSGE, ir.Imm(0), "a value of 2^63 or more wrapped, where negative values go too; cast() them all to one type")
		})
	}
	g.Set(op.Into.operand, n)
}

// widen gives the ints in storage their full width at once. A counter would
// otherwise gain one bit each time that the body of its loop is typed.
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

// lengthen rounds up the strings that are longer in storage than in before. One
// that a loop appends to would otherwise gain a few bytes each time that the body is typed.
func lengthen(before, storage value) value {
	switch v := storage.(type) {
	case *blob:
		if v.class == text && v.length > before.(*blob).length && v.length < maxString {
			return newBlob(blobShape{text, 1 << bits.Len(uint(v.length-1))})
		}
	case *tuple:
		for i, item := range v.items {
			v.items[i] = lengthen(before.(*tuple).items[i], item)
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
