package tracer

import (
	"cmp"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// CodePart is the code for some of the hooks of one attach or program call.
type CodePart struct {
	Hooks []hook.Hook
	Main  *assemble.Func
	// runtime is nil unless the code was compiled from a Starlark function.
	runtime *CompiledRuntime
	// uses are the script's maps and the like that compiled code refers to.
	uses     []any
	compiled origin
	// Loaded is the program that main came from, if it came from one.
	Loaded *Program
}

// Code is what a script gives to run on hooks. Exactly one exported field is set.
type Code struct {
	Function *starlark.Function
	Assembly *assemble.Func
	Loaded   *Program
	// Name, unless empty, replaces the function's as the name of its programs.
	Name string

	skip func(hook.Hook, error) error
	// binary, if set, stands for the file's path in current.hook. The path of a file
	// that is loaded later might not fit in the keys that were sized for the first.
	binary string
}

// Parts turns code into the programs that hooks of one kind need. It leaves out
// the copies of a user function or a line at which the code cannot run.
func (code Code) Parts(call *api.Call, hooks []hook.Hook) ([]CodePart, error) {
	hooks, err := code.runnable(Attacher(call.State), hooks)
	if err != nil {
		return nil, err
	}
	part := CodePart{Hooks: hooks, Main: code.Assembly}
	switch p := code.Loaded; {
	case code.Function != nil:
		return compileProbe(call, code, hooks)
	case p != nil:
		part = CodePart{Hooks: hooks, Main: p.main, runtime: p.runtime, uses: p.uses, compiled: p.compiled, Loaded: p}
		err = p.fits(hooks)
	}
	if err == nil {
		err = part.describeMarkers(call)
	}
	return []CodePart{part}, err
}

func programLoader(state *script.State) *loader.Loader {
	kernel := KernelTypes(state)
	return loader.New(kernel.Cache()).RelocateAgainst(kernel.Override)
}

// LoadPart loads a part as a program that the session owns. If the part is a
// program that is loaded already, unchanged, the result is a second handle on
// it. An empty name means the name of the main function.
func LoadPart(call *api.Call, part CodePart, target loader.Target, name string) (*Program, error) {
	StartWatcherUnseen(call.State)
	program, err := part.load(call, target, name)
	if err != nil {
		return nil, err
	}
	p := ownProgram(call.State, program)
	p.compiled = part.compiled
	if p.runtime, p.hooks, p.uses = part.runtime, part.Hooks, part.uses; p.runtime != nil {
		p.runtime.Join()
	}
	if len(part.Hooks) == 1 && !part.Hooks[0].IsBare() {
		p.Section = part.Hooks[0].String()
	}
	return p, nil
}

func (part CodePart) load(call *api.Call, target loader.Target, name string) (*loader.Program, error) {
	if old := part.Loaded; old != nil {
		target.Flags |= old.BPF.Target.Flags
		name = cmp.Or(name, old.BPF.Name)
		foreign := old.BPF.Main == nil
		if part.Main == old.main && (foreign || target == old.BPF.Target && name == old.BPF.Name) {
			again := *old.BPF
			clone, err := again.Clone()
			again.Program = clone
			return &again, errno.Explain(err, "share program "+name)
		}
		if foreign {
			return nil, fmt.Errorf("bpfsh did not load program %s, and cannot add a pid or cgroup filter to it", name)
		}
	}
	return programLoader(call.State).LoadAs(cmp.Or(name, part.Main.Name), part.Main, target)
}
