package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

var kernelBuiltins = []builtin{
	{signature: "kernel.var(name, type=None, cpu=None)", pure: true, code: builtinKernelVar},
	{signature: "kernel.path(x, limit=1024)", code: builtinPath},
}

// KernelVariable is a global or per-CPU variable of the kernel or of a module.
type KernelVariable struct {
	Address uint64
	Type    btf.Type
	// Offsets is the address of what each of the CPUs adds to Address, or 0 for a global.
	Offsets uint64
	CPUs    int
	CPU     int // whose copy is meant
}

// ThisCPU is the CPU that a probe runs on.
const ThisCPU = -1

// KernelPointer is a pointer that the script has, and KernelObject a struct or an array in place.
type (
	KernelPointer struct {
		Address uint64
		Target  btf.Type
	}
	KernelObject KernelPointer
)

func kernelAddress(address uint64) *scalar {
	return &scalar{scalarType: unsigned64, operand: ir.Imm(int64(address)), literal: true, kernel: true}
}

func (p KernelPointer) captured() value {
	s := kernelAddress(p.Address)
	s.pointee = p.Target
	return s
}

func (o KernelObject) captured() value {
	return &object{typ: o.Target, place: place{base: kernelAddress(o.Address)}}
}

type kernelVariable struct {
	*KernelVariable
	cpu *scalar // if the probe chooses one as it runs
}

func (*kernelVariable) describe() string { return "a kernel.var() (read it as .value)" }

func (v *kernelVariable) attribute(t *typer, name string) value {
	return variableAttribute(t, name, v.Type, func() place {
		if v.Offsets == 0 {
			return place{base: kernelAddress(v.Address)}
		}
		cpu := v.cpu
		if cpu == nil && v.CPU == ThisCPU {
			cpu = helperBits(t, asm.FnGetSmpProcessorId, 0, 31)
		} else if cpu == nil {
			cpu = literal(int64(v.CPU))
		}
		offset := t.memory.loadScalar(t.memory.element(place{base: kernelAddress(v.Offsets)}, byteArray(8), cpu, 0), unsigned64, 8)
		base := t.ints.alu(unsigned64, asm.Add, offset, kernelAddress(v.Address))
		base.kernel = true
		return place{base: base}
	})
}

// variableAttribute is .value or .address of a variable of the kernel or of a program.
func variableAttribute(t *typer, name string, typ btf.Type, locate func() place) value {
	if name != "value" && name != "address" {
		return t.noAttribute("a variable", name, "value", "address")
	}
	o := &object{typ: typ, place: locate()}
	if name == "address" {
		return t.memory.addressOf(o)
	}
	return t.memory.load(o, false)
}

// builtinKernelVar is reached when the CPU is known only at run time.
func builtinKernelVar(t *typer, in invocation) value {
	name, typ := in.args[0], in.args[1]
	if typ == nil {
		typ = none
	}
	if !allConstant(name, typ) {
		t.refuse("the name and the type of a variable must be constants")
	}
	args := starlark.Tuple{name.(*constant).Value, typ.(*constant).Value, starlark.MakeInt(0)}
	v := t.constants.constantResult(starlark.Call(t.script.Thread(), in.callee, args, nil)).(*kernelVariable)
	v.cpu = t.ints.integer(in.args[2], "cpu")
	t.emit(&requireBelowOp{X: v.cpu, Limit: v.CPUs, Reason: fmt.Sprintf("cpu= was not from 0 to %d", v.CPUs-1)})
	return v
}

// requireBelowOp ends the run of the probe unless a value is from 0 to just below a limit.
type requireBelowOp struct {
	X      *scalar
	Limit  int
	Reason string
}

func (op *requireBelowOp) generate(g *generator) {
	g.require(g.number(op.X), asm.JLT, ir.Imm(int64(op.Limit)), op.Reason)
}
