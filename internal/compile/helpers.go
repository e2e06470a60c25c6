package compile

import (
	"errors"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/fault"
)

const maxArguments = 5

// signature is what the compiler knows of a helper or a kfunc.
type signature struct {
	name        string
	least, most int
	result      scalarType // of no bits if there is none
}

// kernelFunction finds bpf.NAME.
func (t *typer) kernelFunction(name string) value {
	if name == "buffer" {
		return method(func(t *typer, args arguments) value {
			return t.zeroObject(t.typeArgument(t.unpack("bpf.buffer", args, "type")[0], "the argument of bpf.buffer"))
		})
	}
	if helper, ok := assemble.HelperNamed(name); ok {
		return method(func(t *typer, args arguments) value { return t.callKernel(t.helperSignature(helper), args) })
	}
	for _, kfunc := range []string{"bpf_" + name, name} {
		typ, err := t.kernel.Lookup("func " + kfunc)
		if errors.Is(err, fault.ErrUnsupported) {
			t.check(err)
		}
		if fn, ok := typ.(*btf.Func); ok && err == nil {
			proto := fn.Type.(*btf.FuncProto)
			result, _, _ := scalarTypeOf(proto.Return)
			return method(func(t *typer, args arguments) value {
				return t.callKernel(signature{kfunc, len(proto.Params), len(proto.Params), result}, args)
			})
		}
	}
	return t.refuseMissing("this kernel has no helper or kfunc named %s%s", name, fault.Suggest(name, assemble.HelperNames()))
}

var helperResults = map[assemble.Result]scalarType{
	assemble.Int: signed(32), assemble.Long: signed64, assemble.U32: unsigned(32), assemble.U64: unsigned64,
	assemble.Pointer: pointerTo(&btf.Void{}),
}

func (t *typer) helperSignature(helper assemble.Helper) signature {
	s := signature{helper.Name, helper.Args, helper.Args, helperResults[helper.Returns]}
	if helper.Returns == assemble.Long && strings.HasPrefix(helper.Name, "map_") {
		s.result = mapStatus
	}
	if helper.Variadic {
		s.most = maxArguments
	}
	if helper.Pointee != "" {
		s.result.pointee = &btf.Fwd{Name: helper.Pointee}
	}
	return s
}

func (t *typer) callKernel(s signature, args arguments) value {
	if n := len(args.positional); n < s.least || n > min(s.most, maxArguments) || args.names != nil {
		t.refuse("bpf.%s takes %d arguments, by position", s.name, s.least)
	}
	passed := make([]func(*generator) ir.Operand, len(args.positional))
	for i, arg := range args.positional {
		passed[i] = t.helperArgument(arg)
	}
	returned := t.compute(s.result, func(g *generator) ir.Operand {
		operands := make([]ir.Operand, len(passed))
		for i, pass := range passed {
			operands[i] = pass(g)
		}
		if s.result.pointee != nil {
			return g.CallPointer(s.name, operands...)
		}
		return g.Call(s.name, operands...)
	})
	switch {
	case s.result.bits == 0:
		return none
	case s.result.pointee != nil:
		returned.trusted = true
		return returned
	}
	return t.narrow(s.result, 0, func(*generator) ir.Operand { return returned.operand })
}

// helperArgument passes numbers as they are, and anything larger by address.
func (t *typer) helperArgument(v value) func(*generator) ir.Operand {
	fixed := func(operand ir.Operand) func(*generator) ir.Operand {
		return func(*generator) ir.Operand { return operand }
	}
	if o, ok := v.(*object); ok && !o.local {
		v = t.addressOf(o)
	}
	if s, ok := t.asScalar(v); ok {
		return func(g *generator) ir.Operand { return g.LowBits(s.operand, 64) }
	}
	if _, ok := shapeOfBlob(v); ok { // a copy, which ends in a NUL and which the helper may overwrite
		b := t.asBlob(v)
		size := wholeWords(b.size() + 1)
		own := newBuffer(size)
		t.then(func(g *generator) { g.copyBlob(own, size, b) })
		return fixed(own)
	}
	switch v := v.(type) {
	case *context:
		return (*generator).Context
	case *object:
		return func(g *generator) ir.Operand { return g.address(v.place) }
	case *mapValue:
		return fixed(ir.MapRef(lentMap{v.Map}))
	case *streamValue:
		return fixed(ir.MapRef(lentStream{v}))
	case *perfValue:
		return fixed(ir.MapRef(v))
	}
	if !same(v, none) {
		t.refuse("%s cannot be passed to the kernel", v.describe())
	}
	return fixed(ir.Imm(0))
}
