// Package probelib declares current, bpf and the other names that probes use.
package probelib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var currentModule = api.NewModule(api.Doc{
	Signature: "current",
	Text:      "In a probe, the task that is running.",
	Example:   compile.PrintedByProbe("current.pid, current.comm"),
})

var bpfModule = api.NewModule(api.Doc{
	Signature: "bpf",
	Text: "In a probe, `bpf.NAME(...)` calls any helper or kfunc; the prefix `bpf_` is optional. " +
		"Ints, pointers, maps and the context pass as they are, and strings and buffers by address.",
	Example: compile.PrintedByProbe("bpf.get_prandom_u32()"),
})

func onlyInProbes(*api.Call) (starlark.Value, error) { return nil, api.ErrOnlyInProbes }

// declareProbeNames gives a module the names that only the compiler implements.
func declareProbeNames(module *api.Module, namespace compile.Namespace) {
	for _, doc := range compile.Help(namespace) {
		if doc.Name() != doc.Signature {
			module.Func(doc, onlyInProbes)
			continue
		}
		module.Attr(doc, func(*script.State) (starlark.Value, error) {
			return nil, fmt.Errorf("%s.%s %w", namespace, doc.Name(), api.ErrOnlyInProbes)
		})
	}
}

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(currentModule)
	globals.Add(bpfModule)
	declareProbeNames(currentModule, compile.Current)
	declareProbeNames(bpfModule, compile.BPF)
	bpfModule.AddUnlisted(api.Unlisted{Names: assemble.HelperNames, Doc: kernelFunctionDoc, Run: onlyInProbes})
	declareProbeNames(globals, "")
	globals.Func(api.Doc{
		Signature: "nsecs()",
		Text:      "The monotonic clock in nanoseconds, which is the same in a probe and in the script.",
		Example:   "start = nsecs()\n" + compile.PrintedByProbe("nsecs() - start"),
	}, func(call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return starlark.MakeUint64(uint64(images.Now())), nil
	})
}
