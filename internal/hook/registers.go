package hook

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// convention is how an architecture passes integers. Registers are given by
// their offsets in struct pt_regs.
type convention struct {
	arguments, syscall, golang []int64
	result, stack, ip          int64
	flags, goroutine           int64
	// firstOnStack is the offset from the stack pointer, at a function's entry,
	// of the first argument that found no register.
	firstOnStack int64
	// sampleAt is the size of the registers in struct bpf_perf_event_data.
	sampleAt int64
}

func (a Arch) convention() convention {
	if a == ARM64 {
		x := []int64{0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88}
		return convention{arguments: x[:8], syscall: x[:6], golang: x, result: 0, stack: 248, ip: 256, flags: 264, goroutine: 8 * 28, sampleAt: 272}
	}
	const r14, bx, r11, r10, r9, r8, ax, cx, dx, si, di, ip, flags, sp = 8, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 128, 144, 152
	if a == I386 {
		return convention{result: ax, stack: sp, ip: ip, flags: flags, firstOnStack: 4}
	}
	return convention{
		arguments: []int64{di, si, dx, cx, r8, r9},
		syscall:   []int64{di, si, dx, r10, r8, r9},
		golang:    []int64{ax, bx, cx, di, si, r8, r9, r10, r11},
		result:    ax, stack: sp, ip: ip, flags: flags, goroutine: r14, firstOnStack: 8, sampleAt: 168,
	}
}

// rawRegisters are the argument registers, and then words of the stack.
func (c convention) rawRegisters(h Hook) []Argument {
	raw := make([]Argument, mostRawArguments)
	for i := range raw {
		if i < len(c.arguments) {
			raw[i] = rawArgument(i, Place{Offset: c.arguments[i]})
		} else {
			raw[i] = rawArgument(i, c.onStack(8*int64(i-len(c.arguments))))
			if h.Offset != 0 {
				raw[i].Unavailable = "the stack has moved at an offset into the function"
			}
		}
		if h.Kind.IsReturn() {
			raw[i].Unavailable = goneAtReturn(h.Kind)
		}
	}
	return raw
}

func (c convention) onStack(offset int64) Place {
	return Place{Offset: c.stack, Through: []int64{c.firstOnStack + offset}}
}

func goneAtReturn(kind Kind) string {
	return "arguments are gone when a " + kind.String() + " fires, and are saved for it only if it names its function"
}

// largestInRegisters is the size of the largest value that is passed in registers.
const largestInRegisters = 16

// placeParameters follows the System V convention or AAPCS64, for integers and
// structs of them: the kernel passes no floats.
func (a Arch) placeParameters(proto *btf.FuncProto) []Argument {
	c := a.convention()
	register, stack := 0, int64(0)
	if a == AMD64 && sizeOf(proto.Return) > largestInRegisters {
		register++ // the address for the result
	}
	var arguments []Argument
	for _, parameter := range fixedParameters(proto) {
		argument := Argument{Name: parameter.Name, Type: parameter.Type}
		size := sizeOf(parameter.Type)
		byReference := a == ARM64 && size > largestInRegisters
		if byReference {
			size = 8
		}
		words, wide := int(size+7)/8, !byReference && holdsInt128(parameter.Type, 0)
		if a == ARM64 && wide {
			register += register % 2
		}
		switch {
		case words == 0:
			argument.Unavailable = "it has no size"
		case size <= largestInRegisters && register+words <= len(c.arguments):
			argument.Place = Place{Offset: c.arguments[register]}
			if words == 2 && a == AMD64 {
				argument.Unavailable = fmt.Sprintf("it is split between two registers; read ctx.arg%d and ctx.arg%d, or use fentry", register, register+1)
			}
			register += words
		default:
			if wide {
				stack += stack % 16
			}
			argument.Place = c.onStack(stack)
			stack += 8 * int64(words)
			if a == ARM64 {
				register = len(c.arguments)
			}
		}
		if byReference {
			argument.Place.Through = append(argument.Place.Through, 0)
		}
		arguments = append(arguments, argument)
	}
	return arguments
}

// holdsInt128 reports whether a type is aligned to 16 bytes.
func holdsInt128(typ btf.Type, depth int) bool {
	const deepest = 8
	var members []btf.Member
	switch typ := btf.UnderlyingType(typ).(type) {
	case *btf.Int:
		return typ.Size == 16
	case *btf.Struct:
		members = typ.Members
	case *btf.Union:
		members = typ.Members
	}
	for _, member := range members {
		if depth < deepest && holdsInt128(member.Type, depth+1) {
			return true
		}
	}
	return false
}

// UserCode says how a function in a binary takes its arguments.
type UserCode int

const (
	// CCode follows the architecture's own convention.
	CCode UserCode = iota
	// GoCode follows Go's register convention.
	GoCode
	// GoAssembly takes every argument on the stack.
	GoAssembly
)

// UprobeContext describes the registers of a uprobe or a uretprobe.
func UprobeContext(arch Arch, h Hook, code UserCode) Context {
	c := arch.convention()
	context := Context{Raw: c.rawRegisters(h), Untyped: "the parameters of " + h.String() + " are unknown" + useRaw}
	context.Implicit = threadArguments(arch, h)
	context.Implicit[ReturnSizeArgument] = func() Argument {
		return Argument{Type: wordType, Place: Place{Form: Constant, Offset: arch.ReturnAddressSize()}}
	}
	switch {
	case arch == I386:
		for i := range context.Raw {
			context.Raw[i].Place = c.onStack(4 * int64(i))
			context.Raw[i].Place.Size = 4
		}
	case code == GoCode:
		context.Raw = context.Raw[:len(c.golang)]
		for i, register := range c.golang {
			context.Raw[i] = rawArgument(i, Place{Offset: register})
		}
		context.Goroutine = &Argument{Name: GoroutineArgument, Type: wordType, Place: Place{Offset: c.goroutine}}
	case code == GoAssembly:
		for i := range context.Raw {
			context.Raw[i].Place = Place{Offset: c.stack, Through: []int64{8 + 8*int64(i)}}
		}
	}
	if h.Kind.IsReturn() {
		for i := range context.Raw {
			context.Raw[i].Unavailable = goneAtReturn(h.Kind)
		}
		context.Return = &Argument{Name: "ret", Type: wordType, Place: Place{Offset: c.result}}
		if code == GoAssembly || code == GoCode && arch == I386 {
			context.Return.Unavailable = "this Go code leaves its results on the stack, where nothing describes them"
		}
	}
	return context
}

func cFunctionContext(arch Arch, h Hook) Context { return UprobeContext(arch, h, CCode) }

// SampleContext describes a perf event's sample, which is alike on every hook.
func SampleContext(arch Arch, h Hook) Context {
	c := arch.convention()
	return Context{Implicit: threadArguments(arch, h), Named: []Argument{
		{Name: "ip", Type: wordType, Place: Place{Offset: c.ip}},
		{Name: "period", Type: wordType, Place: Place{Offset: c.sampleAt}},
		{Name: "addr", Type: wordType, Place: Place{Offset: c.sampleAt + 8}},
	}}
}
