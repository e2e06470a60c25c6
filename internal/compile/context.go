package compile

import (
	"errors"
	"strings"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// context is a probe's argument.
type context struct{}

func (*context) describe() string { return "the context" }

func (*context) evaluate(g *generator) ir.Operand { return g.Context() }

func (c *context) index(t *typer, key value) value {
	name, ok := constantOf[starlark.String](key)
	if !ok {
		t.refuse(`the context is indexed by a constant name, as in ctx["from"]`)
	}
	return c.attribute(t, string(name))
}

func (*context) attribute(t *typer, name string) value {
	arg, err := t.target.Argument(name)
	switch {
	case errors.Is(err, fault.ErrUnsupported):
		t.check(err)
	case err != nil:
		t.refuseMissing("%w", err)
	case arg.Unavailable != "":
		t.refuseMissing("ctx.%s cannot be read here: %s", name, arg.Unavailable)
	case t.elsewhere != nil:
		return anchoredArgument(t, arg)
	}
	return readArgument(t, arg)
}

func readArgument(t *typer, arg hook.Argument) value {
	typ, size, isScalar := scalarTypeOf(arg.Type)
	switch where := arg.Place; {
	case arg.Items != nil:
		items := make([]value, len(arg.Items))
		for i, item := range arg.Items {
			items[i] = t.force(readArgument(t, item))
		}
		return &tuple{items: items}
	case where.Form == hook.Elapsed:
		return t.call.readElapsed(t)
	case where.AtEntry && where.Form != hook.Constant:
		return t.call.read(t, arg)
	case where.Form == hook.Sum && where.Size != 0:
		sum := t.ints.narrow(unsigned(8*where.Size), 0, &registerSumOp{Offset: where.Offset, Terms: where.Terms})
		return t.ints.narrow(typ, 0, sum)
	case where.Form == hook.Sum:
		return t.compute(unsigned64, &registerSumOp{Offset: where.Offset, Terms: where.Terms})
	case where.Form == hook.FunctionAddress:
		return t.compute(unsigned64, &functionAddressOp{})
	case where.Form == hook.ReturnAddress:
		return t.compute(unsigned64, &returnAddressOp{Size: where.Size})
	case where.Form == hook.Constant:
		return t.ints.narrow(typ, 0, literal(where.Offset))
	case where.Form == hook.ContextAddress:
		return t.compute(unsigned64, &contextAddressOp{})
	case where.Form == hook.DataLoc, where.Form == hook.RelLoc:
		return fieldAt(t, arg, t.compute(unsigned(32), &contextFieldOp{Offset: where.Offset, Size: 4}))
	case where.Size != 0:
		return t.memory.loadScalar(argumentObject(t, arg), typ, where.Size)
	case where.Form != hook.Direct, len(where.Through) > 0: // in memory
	case isScalar && t.target.Kind().HasPackedContext() && where.Offset%int64(size) == 0:
		return t.ints.narrow(typ, 0, &contextFieldOp{Offset: where.Offset, Size: size})
	case isScalar && !t.target.Kind().HasPackedContext() && where.Offset%8 == 0:
		untyped := typ == unsigned64 && strings.HasPrefix(arg.Name, "arg") // so it may be any kind of pointer
		return contextWord(t, where.Offset, typ, !untyped && verifierReads(typ))
	}
	return t.memory.load(argumentObject(t, arg), false)
}

// argumentObject is the memory that holds an argument.
func argumentObject(t *typer, arg hook.Argument) *object {
	switch where := arg.Place; {
	case where.Form == hook.InParts:
		return fromRegisters(t, arg)
	case where.Form == hook.AtSum:
		return atSum(t, arg)
	case len(where.Through) > 0:
		pointer := contextWord(t, where.Offset, unsigned64, false)
		for _, offset := range where.Through[:len(where.Through)-1] {
			pointer = t.memory.loadScalar(&object{place: place{base: pointer, offset: offset}}, unsigned64, 8)
		}
		return &object{typ: arg.Type, place: place{base: pointer, offset: where.Through[len(where.Through)-1]}}
	}
	return &object{typ: arg.Type, place: contextPlace(t, arg.Place.Offset)}
}

// verifierReads reports whether a program whose arguments the verifier types
// may load one of this type. It refuses pointers to most things but structs.
func verifierReads(typ scalarType) bool {
	if typ.pointee == nil {
		return true
	}
	switch btf.UnderlyingType(typ.pointee).(type) {
	case *btf.Struct, *btf.Union:
		return true
	}
	return false
}

// contextWord reads a register or an argument slot. direct says that the
// verifier allows a plain load even where it types the arguments.
func contextWord(t *typer, offset int64, typ scalarType, direct bool) *scalar {
	typed := t.target.Kind().Targeted()
	switch {
	case typed && !direct:
		return t.memory.loadScalar(&object{place: contextPlace(t, offset)}, typ, typ.bits/8)
	case typed && typ.pointee != nil:
		pointer := t.compute(typ, &contextPointerOp{Offset: offset})
		pointer.trusted, pointer.argument = true, true
		return pointer
	}
	return t.ints.narrow(typ, 0, &contextFieldOp{Offset: offset, Size: 8})
}

// contextFieldOp loads a number from the context.
type contextFieldOp struct {
	Offset int64
	Size   int
}

func (op *contextFieldOp) evaluate(g *generator) ir.Operand {
	return g.Load(g.Context().Plus(op.Offset), op.Size)
}

// contextPointerOp loads an argument that the verifier knows as a pointer.
type contextPointerOp struct{ Offset int64 }

func (op *contextPointerOp) evaluate(g *generator) ir.Operand {
	pointer := g.LoadPointer(g.Context().Plus(op.Offset))
	if g.target.Kind().IsIterator() { // NULL only after the last object, but the verifier wants each load checked
		g.Branch(pointer, asm.JEq, ir.Imm(0), g.exit)
	}
	return pointer
}

// contextPlace is the context as kernel memory.
func contextPlace(t *typer, offset int64) place {
	base := t.compute(unsigned64, &contextAddressOp{})
	base.kernel = true
	return place{base: base, offset: offset}
}

// contextAddressOp is the address of the context, as a plain number.
type contextAddressOp struct{}

func (*contextAddressOp) evaluate(g *generator) ir.Operand {
	return g.Opaque(g.Context())
}

// fieldAt reads a tracepoint's field that lies after its fixed part, given the word that says where.
func fieldAt(t *typer, arg hook.Argument, where *scalar) value {
	data := t.compute(unsigned64, &fieldAddressOp{Location: where})
	data.kernel = true
	at := place{base: data, extent: t.ints.alu(unsigned(16), asm.RSh, where, literal(16))}
	if arg.Place.Form == hook.RelLoc {
		at.offset = arg.Place.Offset + 4
	}
	if array, ok := btf.UnderlyingType(arg.Type).(*btf.Array); ok && codec.IsChar(array.Type) {
		return &fieldString{&object{typ: btfbuilder.Array(array.Type, 0), place: at}}
	}
	return &object{typ: arg.Type, place: at}
}

// fieldAddressOp is the address of the context plus the offset in a tracepoint's __data_loc word.
type fieldAddressOp struct{ Location *scalar }

func (op *fieldAddressOp) evaluate(g *generator) ir.Operand {
	return g.ALU(asm.Add, g.Opaque(g.Context()), g.op(asm.And, op.Location.operand, 0xffff))
}

// fieldString is a tracepoint's string of any length. It is deferred so that
// str(x, n) can read more or less of it than the default.
type fieldString struct{ chars *object }

func (s *fieldString) describe() string { return "a string" }

func (s *fieldString) resolve(t *typer) value {
	return t.memory.readString(s.chars.place, defaultString, true)
}
