package hook

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// TracepointContext describes a tracepoint with these fields.
func TracepointContext(h Hook, fields []Field, types Types) Context {
	context := Context{Implicit: map[string]func() Argument{CallArgument: callMark(Place{Form: Constant})}}
	for _, field := range fields {
		argument := Argument{Name: field.Name, Place: Place{Form: field.Form, Offset: int64(field.Offset)}}
		switch {
		case strings.HasPrefix(field.Name, "common_") && field.Offset < 8:
			continue // the kernel overwrites these before it runs a program
		case h.Scope == "syscalls" && field.Form != Direct:
			continue // copies of user memory, which only perf and ftrace get
		case h.Scope == "syscalls" && isSyscallArgument(field):
			argument = syscallArgument(field, len(context.Raw), argument.Place, types)
			if field.Name != "ret" {
				context.Raw = append(context.Raw, rawArgument(len(context.Raw), argument.Place))
			}
		default:
			argument.Type = fieldType(field, types)
		}
		context.Named = append(context.Named, argument)
		// A new task returns from a call that it never entered, and may have the address of one that has exited.
		if h.Scope == "raw_syscalls" && argument.Name == "id" {
			context.Implicit[CallArgument] = callMark(argument.Place)
		}
		if argument.Name == "ret" {
			context.Return = &argument
		}
	}
	if len(context.Named) == 0 {
		context.Untyped = h.String() + " has no fields"
	}
	return context
}

func isSyscallArgument(field Field) bool { return field.Form == Direct && field.Offset >= 16 }

// syscallArgument goes by the declared type: the format file gives each
// argument eight unsigned bytes, of which a narrower one leaves the rest undefined.
func syscallArgument(field Field, index int, place Place, types Types) Argument {
	argument := Argument{Name: field.Name, Type: resolve(field.CType, types), Place: place}
	if size := sizeOf(argument.Type); size == 0 || size > 8 {
		argument.Type = wordType
		argument.Unavailable = fmt.Sprintf("the width of its type, %s, is unknown without the kernel's BTF; cast ctx.arg%d", field.CType, index)
	}
	return argument
}

func fieldType(field Field, types Types) btf.Type {
	if !field.IsArray {
		return elementType(field, field.Size, types)
	}
	if field.Form != Direct && field.CType == "cpumask_t" {
		return arrayOf(wordType, 0) // only the words that this machine's CPUs need
	}
	var element btf.Type
	if field.Length > 0 && field.Size%field.Length == 0 {
		element = elementType(field, field.Size/field.Length, types)
	} else if element = resolve(field.CType, types); sizeOf(element) == 0 {
		element = byteType
	}
	switch size := sizeOf(element); {
	case field.Form != Direct:
		return arrayOf(element, 0)
	case size == 0 || field.Size%size != 0:
		return arrayOf(byteType, field.Size)
	default:
		return arrayOf(element, field.Size/size)
	}
}

// elementType is the type of a field, or of its elements, of this size.
func elementType(field Field, size uint32, types Types) btf.Type {
	fitsRegister := size == 1 || size == 2 || size == 4 || size == 8
	composite := strings.HasSuffix(field.CType, "*") || strings.HasPrefix(field.CType, "struct ") || strings.HasPrefix(field.CType, "union ")
	if composite || !fitsRegister || field.CType == "bool" || field.CType == "char" && field.IsArray {
		if typ := resolve(field.CType, types); typ != nil && sizeOf(typ) == size {
			return typ
		}
	}
	switch {
	case !fitsRegister:
		return arrayOf(byteType, size)
	case field.Signed:
		return &btf.Int{Name: field.CType, Size: size, Encoding: btf.Signed}
	}
	return &btf.Int{Name: field.CType, Size: size}
}

// mostRawArguments is the kernel's MAX_BPF_FUNC_ARGS.
const mostRawArguments = 12

func rawArgument(index int, place Place) Argument {
	return Argument{Name: fmt.Sprint("arg", index), Type: wordType, Place: place}
}

// slots are the raw arguments of a context that is an array of words.
func slots(count int) []Argument {
	raw := make([]Argument, count)
	for i := range raw {
		raw[i] = rawArgument(i, Place{Offset: 8 * int64(i)})
	}
	return raw
}

func wordsContext(Arch, Hook) Context { return Context{Raw: slots(mostRawArguments)} }

// RawTracepointContext describes a raw tracepoint, and reports whether the
// kernel's types know it.
func RawTracepointContext(h Hook, types Types) (Context, bool) {
	untyped := Context{Raw: slots(mostRawArguments), Untyped: "the kernel's BTF does not describe " + h.String() + useRaw}
	callback, ok := firstOf[*btf.Typedef](types, "btf_trace_"+h.Name)
	if !ok {
		return untyped, false
	}
	pointer, ok := btf.As[*btf.Pointer](callback.Type)
	if !ok {
		return untyped, false
	}
	proto, ok := btf.As[*btf.FuncProto](pointer.Target)
	if !ok || len(proto.Params) == 0 {
		return untyped, false
	}
	// The typedef names no parameters, but functions made from the same
	// declaration do. The first of each is the callback's private data.
	named := proto.Params
	for _, prefix := range []string{"__probestub_", "__traceiter_", "__bpf_trace_"} {
		if function, ok := firstOf[*btf.Func](types, prefix+h.Name); ok && len(protoOf(function).Params) == len(named) {
			named = protoOf(function).Params
			break
		}
	}
	context := Context{Raw: slots(len(named) - 1)}
	for i, parameter := range proto.Params[1:] {
		if name := named[i+1].Name; name != "" {
			context.Named = append(context.Named, Argument{Name: name, Type: parameter.Type, Place: context.Raw[i].Place})
		} else {
			context.Raw[i].Type = parameter.Type
		}
	}
	if len(context.Named) == 0 {
		context.Untyped = "the kernel's BTF names no arguments of " + h.String() + useRaw
	}
	return context, true
}
