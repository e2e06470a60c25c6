package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var readBuiltins = []builtin{
	{signature: "str(x, n=None, limit=None)", pure: true, readsMemory: true, code: builtinStr},
	{signature: "bytes(pointer, n=None, limit=None)", pure: true, readsMemory: true, code: builtinBytes},
	{signature: "cast(value, type)", code: builtinCast},
}

// asMemory undoes the reading of a char array as a string.
func asMemory(v value) value {
	if s, ok := v.(*blob); ok && s.array != nil {
		return s.array
	}
	return v
}

// regionOf is the memory that str or bytes reads, and its size if that is known.
func regionOf(t *typer, v value, callee string) (src place, size int) {
	if o, ok := asMemory(v).(*object); ok {
		if array, ok := btf.UnderlyingType(o.typ).(*btf.Array); ok && array.Nelems <= 1 && !o.local {
			return o.place, 0
		}
		return t.memory.pin(o).place, t.sizeof(o.typ)
	}
	return place{base: t.ints.integer(v, "the pointer given to "+callee)}, 0
}

func builtinStr(t *typer, in invocation) value {
	x, sized := in.args[0], in.args[1] != nil || in.args[2] != nil
	if s, ok := x.(*blob); ok && s.class == text && !sized {
		return s
	}
	src, size, ok := charsOf(t, x, sized)
	if !ok && sized {
		t.refuse("str(x, n) reads a C string from a pointer, and this is %s", x.describe())
	} else if !ok {
		return later(t, in.written, callOf(starlark.Universe["str"]))
	}
	limit, isPrefix := defaultString, false
	if in.args[2] != nil {
		limit = t.ints.size(in.args[2], "the limit given to str", maxString)
	}
	if in.args[1] != nil {
		if n := t.ints.integer(in.args[1], "the length given to str"); n.literal && in.args[2] == nil {
			limit = t.ints.size(n, "the length given to str", maxString)
			isPrefix = limit < defaultString // a greater one asks for room
		} else {
			src.extent = t.compute(unsigned64, &stringExtentOp{Length: n, Field: src.extent})
		}
	}
	if size > 0 && size <= limit {
		return t.memory.readString(src, size, false)
	}
	return t.memory.readString(src, limit, !isPrefix)
}

// charsOf finds the C string that str reads from v, and the size of what holds it if that is known.
func charsOf(t *typer, v value, anyInt bool) (src place, size int, ok bool) {
	switch x := v.(type) {
	case *blob:
		return localPlace(x.address), x.length, x.class == text || x.class == fixedBytes
	case *object:
		if _, ok = btf.UnderlyingType(x.typ).(*btf.Array); ok {
			src, size = regionOf(t, x, "str")
		}
		return src, size, ok
	}
	address, ok := t.ints.asScalar(v)
	return place{base: address}, 0, ok && !address.boolean && (address.huge() || anyInt)
}

// stringExtentOp is the length given to str, kept within a tracepoint's field if there is one.
type stringExtentOp struct{ Length, Field *scalar }

func (op *stringExtentOp) evaluate(g *generator) ir.Operand {
	length := g.number(op.Length)
	if op.Length.signed {
		g.expect(length, asm.JSGE, ir.Imm(0), "str was given a negative length, and read nothing")
		length = g.orZero(length)
	}
	if op.Field != nil {
		length = g.pick(length, asm.JLE, op.Field.operand, length, op.Field.operand)
	}
	return length
}

func builtinBytes(t *typer, in invocation) value {
	src, size := regionOf(t, in.args[0], "bytes")
	if in.args[1] == nil {
		if size == 0 {
			t.refuse("bytes needs to know how many to read: bytes(pointer, n)")
		}
		in.args[1] = literal(int64(size))
	}
	n := t.ints.integer(in.args[1], "the length given to bytes")
	if src.local && (!n.literal || n.operand.Imm > int64(size)) {
		t.refuse("the length must be a constant of at most %d, the size of %s", size, in.args[0].describe())
	}
	if src.extent != nil {
		t.emit(&extentCheckOp{Length: n, Extent: src.extent})
	}
	if n.literal {
		b := newBlob(blobShape{fixedBytes, t.ints.size(n, "the length given to bytes", maxString)})
		t.emit(&readBytesOp{Into: b, From: src})
		return b
	}
	limit := defaultString
	if in.args[2] != nil {
		limit = t.ints.size(in.args[2], "the limit given to bytes", maxString)
	}
	b := newBlob(blobShape{sizedBytes, limit})
	t.emit(&readSizedBytesOp{Into: b, From: src, Length: n})
	return b
}

// extentCheckOp counts a read that goes past the end of a tracepoint's field.
type extentCheckOp struct{ Length, Extent *scalar }

func (op *extentCheckOp) generate(g *generator) {
	g.expect(g.number(op.Length), asm.JLE, op.Extent.operand, "bytes went past the end of the tracepoint's field")
}

// readBytesOp reads a constant number of bytes.
type readBytesOp struct {
	Into *blob
	From place
}

func (op *readBytesOp) generate(g *generator) {
	g.zero(op.Into.address.Plus(int64(op.Into.size()-8)), 8)
	g.readInto(op.Into.address, ir.Imm(int64(op.Into.length)), op.From)
}

// readSizedBytesOp reads a number of bytes that is known only at run time.
type readSizedBytesOp struct {
	Into   *blob
	From   place
	Length *scalar
}

func (op *readSizedBytesOp) generate(g *generator) {
	length, limit := g.number(op.Length), op.Into.length
	if op.Length.signed {
		g.expect(length, asm.JSGE, ir.Imm(0), "bytes was given a negative length, and read nothing")
		length = g.pick(length, asm.JSGE, ir.Imm(0), length, ir.Imm(0))
	}
	g.expect(length, asm.JLE, ir.Imm(int64(limit)), fmt.Sprintf("bytes were truncated to %d; pass a larger limit=, or min(n, %d)", limit, limit))
	g.zero(op.Into.address, op.Into.size())
	length = g.Clamp(length, limit)
	g.Store(op.Into.address, 8, length)
	g.readInto(op.Into.address.Plus(8), length, op.From)
}

func builtinCast(t *typer, in invocation) value {
	v, to := asMemory(in.args[0]), typeArgument(t, in.args[1], "the second argument of cast")
	if b, ok := v.(*blob); ok && b.class == fixedBytes {
		v = t.memory.view(b, byteArray(b.length))
	}
	if o, ok := v.(*object); ok {
		if !o.local {
			v = t.memory.addressOf(o)
		} else if !isPointer(to) && t.sizeof(to) <= t.sizeof(o.typ) {
			t.memory.assumeLayout(to, nil)
			return t.memory.load(&object{typ: to, place: o.place}, false)
		}
	}
	x, isScalar := t.ints.asScalar(v)
	typ, _, ok := scalarTypeOf(to)
	_, isContext := v.(*context)
	switch {
	case isContext:
		t.refuse("the context needs no cast: read its members by name, as ctx.arg0 and so on, or as ctx.regs; bpfsh list -v HOOK shows them")
	case !isScalar:
		t.refuse("%s cannot be cast to %s", in.args[0].describe(), btfbuilder.Name(to))
	case !ok:
		t.refuse("%s cannot be cast to %s; for an address, cast to btf.pointer(type)", x.describe(), btfbuilder.Name(to))
	case typ.boolean:
		return t.boolean(func(yes, no *joinBlock) { t.comparer.truth(v, yes, no) })
	case typ.pointee != nil:
		pointer := t.compute(typ, &castWordOp{X: x})
		pointer.trusted, pointer.argument, pointer.kernel = x.trusted, x.argument, x.kernel
		return pointer
	}
	return t.ints.narrow(typ, 0, &castIntOp{X: x, Bits: typ.bits})
}

// castWordOp is castIntOp for all 64 bits. A pointer keeps the type that the verifier knows.
type castWordOp struct{ X *scalar }

func (op *castWordOp) evaluate(g *generator) ir.Operand {
	return g.LowBits(op.X.operand, 64)
}

// castIntOp says that only the low bits of an int matter, so that it may have overflowed.
type castIntOp struct {
	X    *scalar
	Bits int
}

func (op *castIntOp) evaluate(g *generator) ir.Operand {
	return g.LowBits(g.number(op.X), op.Bits)
}
