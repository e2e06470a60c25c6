package tracer

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// compileProbe compiles a function for hooks of one kind, into a part for each
// group of hooks that can share a program. A hook that lacks what the function reads is offered to code.skip, if that is set.
func compileProbe(call *api.Call, code Code, hooks []hook.Hook) ([]CodePart, error) {
	fn, skip := code.Function, code.skip
	if err := KernelTypes(call.State).CheckFile(); err != nil {
		return nil, err
	}
	var parts []CodePart
	contexts := map[hook.Hook]hook.Context{}
	var lacking []lack
	for len(hooks) > 0 {
		target := &ProbeTarget{attacher: Attacher(call.State), Contexts: contexts, Hooks: hooks, binary: code.binary}
		part, err := CompileFor(call, fn, target)
		if err != nil && target.lacks && contexts[hooks[0]].Fit == hook.IfReadable {
			hooks = slices.DeleteFunc(slices.Clone(hooks), func(h hook.Hook) bool {
				alike := h == target.Hooks[0] || target.suits(h) && contexts[h].Fit == hook.IfReadable
				if alike {
					lacking = append(lacking, lack{h, err})
				}
				return alike
			})
			continue
		} else if compile.LacksName(err) && skip != nil && len(target.asked) > 0 && skip(hooks[0], cause(err)) == nil {
			// Its inlined calls go with it.
			hooks = slices.DeleteFunc(slices.Clone(hooks), func(h hook.Hook) bool { return h.Whole() == target.Hooks[0].Whole() })
			continue
		} else if err != nil {
			return nil, err
		}
		hooks = slices.Clone(hooks[1:])
		part.Hooks = target.Hooks[:1:1]
		hooks = slices.DeleteFunc(hooks, func(h hook.Hook) bool {
			shares := target.suits(h)
			if shares {
				part.Hooks = append(part.Hooks, h)
			}
			return shares
		})
		if target.named && len(part.Hooks) < len(target.Hooks) && target.Kind().HasCookie() {
			// current.hook was numbered among hooks that turned out to need other programs.
			target.Hooks = part.Hooks
			if part, err = CompileFor(call, fn, target); err != nil {
				return nil, err
			}
		}
		if code.Name != "" {
			part.rename(code.Name)
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 && len(lacking) > 0 {
		return nil, lacking[0].err
	}
	if skip != nil {
		skipUnserved(lacking, parts, skip)
	}
	return parts, nil
}

func (part CodePart) rename(name string) {
	set := func(fn *assemble.Func, name string) { fn.Name, fn.Signature.Name = name, assemble.Identifier(name) }
	set(part.Main, name)
	if part.isPaired() {
		set(part.runtime.entry, name+"_entry")
	}
}

// cause is a refusal without its place in the script.
func cause(err error) error {
	if located := new(source.Error); errors.As(err, &located) {
		return located.Err
	}
	return err
}

func CompileFor(call *api.Call, fn *starlark.Function, target *ProbeTarget) (CodePart, error) {
	return compileWith(call, fn, target, nil)
}

// compileWith compiles for other kernels, unless other is nil.
func compileWith(call *api.Call, fn *starlark.Function, target *ProbeTarget, other compile.Elsewhere) (CodePart, error) {
	runtime := &CompiledRuntime{state: call.State, printers: map[uint64]probePrinter{}}
	call.IfFails(func() error { return call.Release(runtime) })
	var uses []any
	script, kernel := probeScript{call, runtime, target.Kind(), &uses, other != nil}, probeKernel{call.State, runtime}
	probe, err := compile.CompileElsewhere(fn, script, kernel, target, other)
	if err == nil && runtime.takesUserStacks {
		err = stacks.Of(call.State).CompileHelpers(script, kernel)
	}
	if err != nil {
		return CodePart{}, err
	}
	runtime.Faults, runtime.entry = probe.Faults, probe.Entry
	return CodePart{Hooks: target.Hooks, Main: probe.Main, runtime: runtime, uses: uses, compiled: origin{fn, probe.Main}}, nil
}

// ProbeTarget answers the compiler for the first of some hooks, and remembers
// the questions: another hook can share the program if its answers are the same.
type ProbeTarget struct {
	attacher *attach.Attacher
	Contexts map[hook.Hook]hook.Context
	Hooks    []hook.Hook
	asked    []string
	named    bool
	binary   string // as in Code
	// lacks says that the last answer was no.
	lacks bool
}

func (t *ProbeTarget) Kind() hook.Kind { return t.Hooks[0].Kind }

func (t *ProbeTarget) Arch() hook.Arch { return hook.Native() }

func (t *ProbeTarget) Argument(name string) (hook.Argument, error) {
	if !slices.Contains(t.asked, name) {
		t.asked = append(t.asked, name)
	}
	argument, err := t.argumentOf(t.Hooks[0], name)
	t.lacks = err != nil || argument.Unavailable != ""
	return argument, err
}

func (t *ProbeTarget) argumentOf(h hook.Hook, name string) (_ hook.Argument, err error) {
	context, known := t.Contexts[h]
	if !known {
		if context, err = t.attacher.Context(h); err != nil {
			return hook.Argument{}, err
		}
		t.Contexts[h] = context
	}
	return context.Argument(h, name)
}

func (t *ProbeTarget) Names() []string {
	t.named = true
	hooks := t.Hooks
	if !t.Kind().HasCookie() {
		hooks = hooks[:1]
	}
	names := make([]string, len(hooks))
	for i, h := range hooks {
		h.Scope = cmp.Or(t.binary, h.Scope)
		names[i] = h.String()
	}
	return names
}

func (t *ProbeTarget) suits(h hook.Hook) bool {
	if t.named && !t.Kind().HasCookie() {
		return false
	}
	return !slices.ContainsFunc(t.asked, func(name string) bool {
		first, firstErr := t.argumentOf(t.Hooks[0], name)
		other, otherErr := t.argumentOf(h, name)
		if firstErr != nil || otherErr != nil {
			return firstErr == nil || otherErr == nil
		}
		return !sameArgument(first, other)
	})
}

func sameArgument(a, b hook.Argument) bool {
	sameType := a.Type == b.Type || typegraph.Equal(a.Type, b.Type)
	return sameType && a.Name == b.Name && a.Unavailable == b.Unavailable && reflect.DeepEqual(a.Place, b.Place) && slices.EqualFunc(a.Items, b.Items, sameArgument)
}
