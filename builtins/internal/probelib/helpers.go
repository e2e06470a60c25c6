package probelib

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// kernelFunctionDoc is the help of bpf.NAME.
func kernelFunctionDoc(state *script.State, name string) (api.Doc, bool) {
	if helper, ok := assemble.HelperNamed(name); ok {
		return api.Doc{
			Signature: fmt.Sprintf("%s(%s)", name, helper.Parameters),
			Text: fmt.Sprintf("The kernel's helper number %d, which `man 7 bpf-helpers` describes. It returns %s. It is for %s.",
				helper.Number, resultOf(helper), cmp.Or(helper.Callers().Words, "every kind of hook")),
		}, true
	}
	for _, kfunc := range []string{"bpf_" + name, name} {
		typ, _ := tracer.KernelTypes(state).Lookup("func " + kfunc)
		function, ok := typ.(*btf.Func)
		if !ok {
			continue
		}
		proto := function.Type.(*btf.FuncProto)
		var names, types []string
		for _, parameter := range proto.Params {
			names, types = append(names, cmp.Or(parameter.Name, "*args")), append(types, btfbuilder.Name(parameter.Type))
		}
		return api.Doc{
			Signature: fmt.Sprintf("%s(%s)", name, strings.Join(names, ", ")),
			Text: fmt.Sprintf("The kernel function `%s %s(%s)`. A probe may call it if the kernel offers it as a kfunc.",
				btfbuilder.Name(proto.Return), kfunc, strings.Join(types, ", ")),
		}, true
	}
	return api.Doc{}, false
}

func resultOf(helper assemble.Helper) string {
	if helper.Pointee != "" {
		return "a pointer to a struct " + helper.Pointee
	}
	return map[assemble.Result]string{
		assemble.Nothing: "nothing", assemble.Int: "an int", assemble.Long: "a long",
		assemble.U32: "a u32", assemble.U64: "a u64", assemble.Pointer: "a pointer",
	}[helper.Returns]
}
