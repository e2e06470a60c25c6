package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

const (
	defaultString = 256
	maxString     = 4096
)

// readString reads a C string of up to limit characters. If mayBeLonger, one
// that goes on after them is counted as truncated.
func (t *typer) readString(src place, limit int, mayBeLonger bool) *blob {
	s := newBlob(blobShape{text, limit})
	t.spend(limit / 64)
	t.then(func(g *generator) {
		g.zero(s.address, wholeWords(limit+1))
		withNUL := ir.Imm(int64(limit + 1))
		room := withNUL
		if src.extent != nil { // which need not hold a NUL
			room = g.op(asm.Add, g.Clamp(src.extent.operand, limit), 1)
		}
		n := g.probeRead("_str", s.address, room, src)
		if !src.local {
			g.expect(n, asm.JSGE, ir.Imm(0), failedRead)
		}
		if mayBeLonger {
			g.Unless(n, asm.JNE, withNUL, func() {
				var whole ir.Label
				if src.extent != nil {
					g.Branch(src.extent.operand, asm.JLE, ir.Imm(int64(limit)), &whole)
				}
				next, rest := newBuffer(1), src
				rest.offset += int64(limit)
				g.probeRead("", next, ir.Imm(1), rest)
				g.expect(g.Load(next, 1), asm.JEq, ir.Imm(0),
					fmt.Sprintf("a string was truncated to %d bytes; str(pointer, n) reads up to %d", limit, maxString))
				g.Place(&whole)
			})
		}
	})
	return s
}

// asMemory undoes the reading of a char array as a string.
func asMemory(v value) value {
	if s, ok := v.(*blob); ok && s.array != nil {
		return s.array
	}
	return v
}

// source is the memory that str or bytes reads, and its size if that is known.
func (t *typer) source(v value, callee string) (src place, size int) {
	if o, ok := asMemory(v).(*object); ok {
		if array, ok := btf.UnderlyingType(o.typ).(*btf.Array); ok && array.Nelems <= 1 && !o.local {
			return o.place, 0
		}
		return o.place, t.sizeof(o.typ)
	}
	return place{base: t.integer(v, "the pointer given to "+callee)}, 0
}

func builtinStr(t *typer, args arguments) value {
	got := t.unpack("str", args, "x", "n?")
	limit := defaultString
	if got[1] != nil {
		limit = t.size(got[1], "the length given to str", maxString)
	}
	switch x := got[0].(type) {
	case *blob:
		if x.class == text && (got[1] == nil || limit >= x.length) {
			return x
		}
		if x.class == text || x.class == fixedBytes {
			return t.readString(localPlace(x.address), min(limit, x.length), limit < x.length)
		}
	case *object:
		if _, isArray := btf.UnderlyingType(x.typ).(*btf.Array); isArray {
			src, size := t.source(x, "str")
			if size > 0 && size <= limit {
				return t.readString(src, size, false)
			}
			return t.readString(src, limit, true)
		}
	default:
		if address, ok := t.asScalar(x); ok && !address.boolean && (address.huge() || got[1] != nil) {
			return t.readString(place{base: address}, limit, true)
		}
	}
	if got[1] != nil {
		t.refuse("str(x, n) reads a C string from a pointer, and this is %s", got[0].describe())
	}
	return t.laterCall(starlark.Universe["str"], args)
}

func builtinBytes(t *typer, args arguments) value {
	got := t.unpack("bytes", args, "pointer", "n?", "limit?")
	src, size := t.source(got[0], "bytes")
	if got[1] == nil {
		if size == 0 {
			t.refuse("bytes needs to know how many to read: bytes(pointer, n)")
		}
		got[1] = literal(int64(size))
	}
	n := t.integer(got[1], "the length given to bytes")
	if src.local && (!n.literal || n.operand.Imm > int64(size)) {
		t.refuse("the length must be a constant of at most %d, the size of %s", size, got[0].describe())
	}
	if src.extent != nil {
		t.then(func(g *generator) {
			g.expect(g.number(n), asm.JLE, src.extent.operand, "bytes went past the end of the tracepoint's field")
		})
	}
	if n.literal {
		b := newBlob(blobShape{fixedBytes, t.size(n, "the length given to bytes", maxString)})
		t.then(func(g *generator) {
			g.zero(b.address.Plus(int64(b.size()-8)), 8)
			g.readInto(b.address, n.operand, src)
		})
		return b
	}
	limit := defaultString
	if got[2] != nil {
		limit = t.size(got[2], "the limit given to bytes", maxString)
	}
	b := newBlob(blobShape{sizedBytes, limit})
	t.then(func(g *generator) {
		length := g.number(n)
		if n.signed {
			g.expect(length, asm.JSGE, ir.Imm(0), "bytes was given a negative length, and read nothing")
			length = g.pick(length, asm.JSGE, ir.Imm(0), length, ir.Imm(0))
		}
		g.expect(length, asm.JLE, ir.Imm(int64(limit)), fmt.Sprintf("bytes were truncated to %d; pass a larger limit=, or min(n, %d)", limit, limit))
		g.zero(b.address, b.size())
		length = g.Clamp(length, limit)
		g.Store(b.address, 8, length)
		g.readInto(b.address.Plus(8), length, src)
	})
	return b
}

func (t *typer) typeArgument(v value, what string) btf.Type {
	if c, ok := v.(*constant); ok {
		if typ, ok := c.Value.(interface{ BTF() btf.Type }); ok {
			return typ.BTF()
		}
	}
	t.refuse("%s must be a type such as btf.s32, not %s", what, v.describe())
	return nil
}

func builtinCast(t *typer, args arguments) value {
	got := t.unpack("cast", args, "value", "type")
	v, to := asMemory(got[0]), t.typeArgument(got[1], "the second argument of cast")
	if b, ok := v.(*blob); ok && b.class == fixedBytes {
		v = t.view(b, byteArray(b.length))
	}
	if o, ok := v.(*object); ok {
		if !o.local {
			v = t.addressOf(o)
		} else if !isPointer(to) && t.sizeof(to) <= t.sizeof(o.typ) {
			return t.load(&object{typ: to, place: o.place}, false)
		}
	}
	x, isScalar := t.asScalar(v)
	typ, _, ok := scalarTypeOf(to)
	switch {
	case !isScalar:
		t.refuse("%s cannot be cast to %s", got[0].describe(), btfbuilder.Name(to))
	case !ok:
		t.refuse("%s cannot be cast to %s; for an address, cast to btf.pointer(type)", x.describe(), btfbuilder.Name(to))
	case typ.boolean:
		return t.boolean(func(yes, no *point) { t.truth(v, yes, no) })
	case typ.pointee != nil:
		pointer := t.compute(typ, func(g *generator) ir.Operand { return g.LowBits(x.operand, 64) })
		pointer.trusted, pointer.argument, pointer.kernel = x.trusted, x.argument, x.kernel
		return pointer
	}
	return t.narrow(typ, 0, func(g *generator) ir.Operand { return g.LowBits(g.number(x), typ.bits) })
}
