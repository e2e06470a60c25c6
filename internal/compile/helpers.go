package compile

import (
	"errors"
	"strings"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/fault"
)

var helperBuiltins = []builtin{
	{
		signature: "bpf.buffer(type)",
		help:      "Zeroed memory for a helper to fill, which then reads as that type. A probe can also assign to its members and elements.",
		example: `def probe(ctx):
    name = bpf.buffer(btf.string(16))
    bpf.get_current_comm(name, 16)
    print(str(name))

program(probe, "rawtracepoint").run()`,
		code: func(t *typer, in invocation) value {
			buffer := t.memory.zeroObject(typeArgument(t, in.args[0], "the argument of bpf.buffer"))
			t.memory.assumeLayout(buffer.typ, nil)
			buffer.writable = true
			return buffer
		},
	},
}

const maxArguments = 5

// signature is what the compiler knows of a helper or a kfunc.
type signature struct {
	name        string
	helper      asm.BuiltinFunc // zero for a kfunc
	least, most int
	result      scalarType // of no bits if there is none
}

// kernelFunction finds bpf.NAME.
func kernelFunction(t *typer, name string) value {
	if helper, ok := assemble.HelperNamed(name); ok {
		return method(func(t *typer, args arguments) value { return callKernel(t, helperSignature(t, helper), args) })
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
				return callKernel(t, signature{kfunc, 0, len(proto.Params), len(proto.Params), result}, args)
			})
		}
	}
	return t.refuseMissing("this kernel has no helper or kfunc named %s%s", name, fault.Suggest(name, assemble.HelperNames()))
}

var helperResults = map[assemble.Result]scalarType{
	assemble.Int: signed(32), assemble.Long: signed64, assemble.U32: unsigned(32), assemble.U64: unsigned64,
	assemble.Pointer: pointerTo(&btf.Void{}),
}

func helperSignature(t *typer, helper assemble.Helper) signature {
	s := signature{helper.Name, helper.Number, helper.Args, helper.Args, helperResults[helper.Returns]}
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

func callKernel(t *typer, s signature, args arguments) value {
	if n := len(args.positional); n < s.least || n > min(s.most, maxArguments) || args.names != nil {
		t.refuse("bpf.%s takes %d arguments, by position", s.name, s.least)
	}
	call := &kernelCallOp{Name: s.name, helper: s.helper, returnsPointer: s.result.pointee != nil}
	for _, arg := range args.positional {
		call.Args = append(call.Args, helperArgument(t, arg))
	}
	if strings.HasPrefix(s.name, "probe_read") {
		buffer, isBuffer := args.positional[0].(*object)
		if size, ok := args.positional[1].(*scalar); ok && isBuffer && buffer.writable {
			call.Args[1] = &bufferSizeOp{Size: size, Most: t.sizeof(buffer.typ)}
		}
	}
	returned := t.compute(s.result, call)
	switch {
	case s.result.bits == 0:
		return none
	case s.result.pointee != nil:
		returned.trusted = true
		return returned
	}
	return t.ints.narrow(s.result, 0, returned)
}

// bufferSizeOp is a size in a buffer of Most bytes, bounded in the way that the verifier follows.
type bufferSizeOp struct {
	Size *scalar
	Most int
}

func (op *bufferSizeOp) evaluate(g *generator) ir.Operand {
	size := g.number(op.Size)
	g.expect(size, asm.JLE, ir.Imm(int64(op.Most)), "a size was outside its buffer, and the whole buffer was used")
	return g.Clamp(size, op.Most)
}

// kernelCallOp calls the helper or kfunc that a probe names as bpf.NAME.
type kernelCallOp struct {
	Name           string
	Args           []computation
	helper         asm.BuiltinFunc // zero for a kfunc
	returnsPointer bool
}

func (op *kernelCallOp) evaluate(g *generator) ir.Operand {
	args := evaluateAll(g, op.Args)
	switch {
	case op.helper == 0:
		return g.CallKfunc(op.Name, op.returnsPointer, args...)
	case op.returnsPointer:
		return g.CallPointer(op.helper, args...)
	}
	return g.Call(op.helper, args...)
}

// helperOp calls a helper that takes and returns numbers.
type helperOp struct {
	Helper asm.BuiltinFunc
	Args   []computation
}

func (op *helperOp) evaluate(g *generator) ir.Operand {
	return g.Call(op.Helper, evaluateAll(g, op.Args)...)
}

func evaluateAll(g *generator, args []computation) []ir.Operand {
	operands := make([]ir.Operand, len(args))
	for i, arg := range args {
		operands[i] = arg.evaluate(g)
	}
	return operands
}

// helperArgument passes numbers as they are, and anything larger by address.
func helperArgument(t *typer, v value) computation {
	if o, ok := v.(*object); ok && !o.local {
		v = t.memory.addressOf(o)
	}
	if s, ok := t.ints.asScalar(v); ok {
		return &castWordOp{X: s}
	}
	if _, ok := shapeOfBlob(v); ok { // a copy, which ends in a NUL and which the helper may overwrite
		b := t.blobs.asBlob(v)
		size := wholeWords(b.size() + 1)
		own := localPlace(newBuffer(size))
		t.emit(&copyBlobOp{To: own, Size: size, From: b})
		return own
	}
	switch v := v.(type) {
	case *context:
		return v
	case *object:
		return v.place
	case *mapValue:
		return &scalar{operand: ir.MapRef(lentMap{v.Map})}
	case *streamValue:
		return &scalar{operand: ir.MapRef(lentStream{v})}
	case *perfValue:
		return &scalar{operand: ir.MapRef(v)}
	}
	if !same(v, none) {
		t.refuse("%s cannot be passed to the kernel", v.describe())
	}
	return literal(0)
}
