package hook

import (
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
)

const useRaw = "; use ctx.arg0, ctx.arg1 and so on"

// Function is what is known of a kernel function.
type Function struct {
	// Declaration is nil if BTF lacks the function.
	Declaration *btf.Func
	// Doubt, if set, says why the code may not follow its declaration.
	Doubt string
	// Syscall holds the fields of the sys_enter tracepoint, if the function is
	// a system call's wrapper.
	Syscall []Field
	// Types resolves the types in Syscall.
	Types Types
}

func protoOf(function *btf.Func) *btf.FuncProto {
	if proto, ok := function.Type.(*btf.FuncProto); ok {
		return proto
	}
	return &btf.FuncProto{Return: voidType}
}

// fixedParameters leaves out the "..." of a variadic function.
func fixedParameters(proto *btf.FuncProto) []btf.FuncParam {
	if n := len(proto.Params); n > 0 && isVoid(proto.Params[n-1].Type) {
		return proto.Params[:n-1]
	}
	return proto.Params
}

func isVoid(typ btf.Type) bool {
	_, void := btf.UnderlyingType(typ).(*btf.Void)
	return void || typ == nil
}

// FunctionContext describes a kprobe, kretprobe, fentry or fexit on function.
func FunctionContext(arch Arch, h Hook, function Function) Context {
	var context Context
	if h.Kind.Targeted() {
		context = trampolineContext(h, function)
	} else {
		context = kprobeContext(arch, h, function)
	}
	if len(context.Raw) > 0 {
		own := syscallArguments(arch, context.Raw[0].Place, function)
		context.Named = append(own, slices.DeleteFunc(context.Named, func(wrapper Argument) bool {
			return slices.ContainsFunc(own, func(a Argument) bool { return a.Name == wrapper.Name })
		})...)
	}
	context.Named = slices.DeleteFunc(context.Named, func(a Argument) bool { return a.Name == "" })
	if reason := whyNoParameters(h, function); reason != "" {
		for i := range context.Named {
			context.Named[i].Unavailable = reason
		}
	}
	switch {
	case len(context.Named) > 0:
	case function.Declaration == nil:
		context.Untyped = "the kernel's BTF does not describe " + h.Name + useRaw
	default:
		context.Untyped = h.Name + " has no named parameters"
	}
	if result := context.Return; result != nil && isVoid(result.Type) {
		result.Unavailable = h.Name + " returns nothing"
	}
	return context
}

func unknownFunctionContext(arch Arch, h Hook) Context { return FunctionContext(arch, h, Function{}) }

func whyNoParameters(h Hook, function Function) string {
	switch {
	case h.Kind.IsReturn() && !h.Kind.Targeted(): // only a trampoline saves them
		return goneAtReturn(h.Kind)
	case h.Offset != 0:
		return "at an offset into the function, its registers may hold something else" + useRaw + " for what they hold there"
	case function.Doubt != "":
		return function.Doubt + useRaw
	}
	return ""
}

func kprobeContext(arch Arch, h Hook, function Function) Context {
	c := arch.convention()
	context := Context{Raw: c.rawRegisters(h), Implicit: threadArguments(arch, h)}
	atEntry := Place{Form: Sum, Terms: []Term{{c.stack, 1}}}
	if h.Kind.IsReturn() {
		atEntry.Offset = -arch.ReturnAddressSize()
	}
	context.Implicit[CallArgument] = callMark(atEntry)
	result := Argument{Name: "ret", Type: wordType, Place: Place{Offset: c.result}}
	if function.Syscall != nil {
		result.Type = longType
	}
	if function.Declaration != nil {
		proto := protoOf(function.Declaration)
		context.Named = arch.placeParameters(proto)
		if function.Doubt == "" {
			result.Type = proto.Return
		}
		if size := sizeOf(result.Type); size > largestInRegisters || size > 8 && arch == AMD64 {
			result.Unavailable = "it does not fit in one register"
		}
	}
	if h.Kind.IsReturn() {
		context.Return = &result
	}
	return context
}

// trampolineContext describes fentry and fexit, which get each parameter in
// whole words, and then the result.
func trampolineContext(h Hook, function Function) Context {
	// One frame of the trampoline serves both ends of a call.
	context := Context{Implicit: map[string]func() Argument{CallArgument: callMark(Place{Form: ContextAddress})}}
	if function.Declaration == nil {
		return context
	}
	proto, words := protoOf(function.Declaration), 0
	for _, parameter := range fixedParameters(proto) {
		context.Named = append(context.Named, Argument{Name: parameter.Name, Type: parameter.Type, Place: Place{Offset: 8 * int64(words)}})
		words += int(sizeOf(parameter.Type)+7) / 8
	}
	context.Raw = slots(words)
	if h.Kind.Result() == ResultIsErrno {
		context.Implicit[FailureArgument] = failureArgument(h, proto.Return)
	}
	if h.Kind.IsReturn() {
		context.Return = &Argument{Name: "ret", Type: proto.Return, Place: Place{Offset: 8 * int64(words)}}
	}
	return context
}

// syscallArguments reaches a system call's own arguments through the saved
// registers that its wrapper gets as its one parameter.
func syscallArguments(arch Arch, saved Place, function Function) []Argument {
	registers := arch.convention().syscall
	var arguments []Argument
	for _, field := range function.Syscall {
		if i := len(arguments); isSyscallArgument(field) && i < len(registers) {
			place := Place{Offset: saved.Offset, Through: []int64{registers[i]}}
			arguments = append(arguments, syscallArgument(field, i, place, function.Types))
		}
	}
	return arguments
}

// CopyOf returns the function that the compiler made name from, as vfs_read for
// vfs_read.isra.0, and whether name is such a copy.
func CopyOf(name string) (original string, isCopy bool) {
	original, _, isCopy = strings.Cut(name, ".")
	return original, isCopy
}
