package builtins

import (
	"reflect"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// compileProbe compiles a function for hooks of one kind, into a part for each
// group of hooks that can share a program.
func compileProbe(call *api.Call, fn *starlark.Function, hooks []hook.Hook) ([]codePart, error) {
	if err := kernelTypes(call.State).CheckFile(); err != nil {
		return nil, err
	}
	var parts []codePart
	contexts := map[hook.Hook]hook.Context{}
	for len(hooks) > 0 {
		target := &probeTarget{attacher: attacher(call.State), contexts: contexts, hooks: hooks}
		part, err := compileFor(call, fn, target)
		if err != nil {
			return nil, err
		}
		hooks = slices.Clone(hooks[1:])
		part.hooks = target.hooks[:1:1]
		hooks = slices.DeleteFunc(hooks, func(h hook.Hook) bool {
			shares := target.suits(h)
			if shares {
				part.hooks = append(part.hooks, h)
			}
			return shares
		})
		if target.named && len(part.hooks) < len(target.hooks) && target.Kind().HasCookie() {
			// current.hook was numbered among hooks that turned out to need other programs.
			target.hooks = part.hooks
			if part, err = compileFor(call, fn, target); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func compileFor(call *api.Call, fn *starlark.Function, target *probeTarget) (codePart, error) {
	runtime := &compiledRuntime{state: call.State, printers: map[uint64]probePrinter{}}
	call.IfFails(func() error { return call.Release(runtime) })
	var uses []starlark.Value
	probe, err := compile.Compile(fn, probeScript{call, runtime, &uses}, probeKernel{call.State, runtime}, target)
	if err != nil {
		return codePart{}, err
	}
	runtime.faults = probe.Faults
	return codePart{hooks: target.hooks, main: probe.Main, runtime: runtime, uses: uses}, nil
}

// probeTarget answers the compiler for the first of some hooks, and remembers
// the questions: another hook can share the program if its answers are the same.
type probeTarget struct {
	attacher *attach.Attacher
	contexts map[hook.Hook]hook.Context
	hooks    []hook.Hook
	asked    []string
	named    bool
}

func (t *probeTarget) Kind() hook.Kind { return t.hooks[0].Kind }
func (t *probeTarget) Arch() hook.Arch { return hook.Native() }

func (t *probeTarget) Argument(name string) (hook.Argument, error) {
	if !slices.Contains(t.asked, name) {
		t.asked = append(t.asked, name)
	}
	return t.argumentOf(t.hooks[0], name)
}

func (t *probeTarget) argumentOf(h hook.Hook, name string) (_ hook.Argument, err error) {
	context, known := t.contexts[h]
	if !known {
		if context, err = t.attacher.Context(h); err != nil {
			return hook.Argument{}, err
		}
		t.contexts[h] = context
	}
	return context.Argument(h, name)
}

func (t *probeTarget) Names() []string {
	t.named = true
	hooks := t.hooks
	if !t.Kind().HasCookie() {
		hooks = hooks[:1]
	}
	names := make([]string, len(hooks))
	for i, h := range hooks {
		names[i] = h.String()
	}
	return names
}

func (t *probeTarget) suits(h hook.Hook) bool {
	if t.named && !t.Kind().HasCookie() {
		return false
	}
	return !slices.ContainsFunc(t.asked, func(name string) bool {
		first, firstErr := t.argumentOf(t.hooks[0], name)
		other, otherErr := t.argumentOf(h, name)
		if firstErr != nil || otherErr != nil {
			return firstErr == nil || otherErr == nil
		}
		sameType := first.Type == other.Type || typegraph.Equal(first.Type, other.Type)
		return !sameType || first.Unavailable != other.Unavailable || !reflect.DeepEqual(first.Place, other.Place)
	})
}
