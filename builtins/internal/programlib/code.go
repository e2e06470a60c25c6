package programlib

import (
	"cmp"
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// CodePart is the code for some of the hooks of one attach or program call.
type CodePart struct {
	Hooks []hook.Hook
	Main  *assemble.Func
	// runtime is nil unless the code was compiled from a Starlark function.
	runtime probeRuntime
	// uses are the script's maps and the like that compiled code refers to.
	uses []starlark.Value
	// Loaded is the program that main came from, if it came from one.
	Loaded *Program
}

// probeRuntime is what a compiled program keeps beside its instructions.
type probeRuntime interface {
	// Errors counts its failures at run time so far. The script has then seen them.
	Errors() ([]lineErrors, error)
	// Join and Leave count the programs that use it. Its maps go with the last.
	Join()
	Leave()
}

// An objectProgram is a program in an object file, not loaded.
type objectProgram interface {
	starlark.Value
	Origin() (file *object.Object, name string)
}

// lineErrors counts one kind of failure at one line.
type lineErrors struct {
	At    source.Location
	What  string // such as "failed read"
	Count uint64
}

// CodeParts turns the code argument of attach, program or struct_ops into the
// programs that hooks of one kind need.
func CodeParts(call *api.Call, code starlark.Value, hooks []hook.Hook) ([]CodePart, error) {
	part := CodePart{Hooks: hooks}
	switch code := code.(type) {
	case *starlark.List, starlark.Tuple:
		flat, err := asmlib.FlattenInstructions(code)
		if err != nil {
			return nil, err
		}
		part.Main = assemble.Split("main", flat, call.Caller())
	case *asmlib.Func:
		part.Main = code.Code
	case *Program:
		if err := code.fits(hooks); err != nil {
			return nil, err
		}
		part.Main, part.runtime, part.uses, part.Loaded = code.main, code.runtime, code.uses, code
	case objectProgram:
		_, name := code.Origin()
		return nil, fmt.Errorf("program %s is not loaded; take it from the result of the object's create(), or give its .instructions", name)
	case *starlark.Function:
		return compileProbe(call, code, hooks)
	}
	if part.Main == nil {
		return nil, fmt.Errorf("code is a %s; give a function, a list of instructions, an asm.func or a loaded program", code.Type())
	}
	return []CodePart{part}, nil
}

// fits refuses hooks whose context the program would misread.
func (p *Program) fits(hooks []hook.Hook) error {
	if _, err := p.Descriptor(); err != nil || len(hooks) == 0 {
		return err
	}
	if want := hooks[0].Kind.ProgramType(); want != p.Program.Type() {
		return fmt.Errorf("%s is a %s program, and %s runs %s programs; load its code for that hook",
			p.Program.Name, loader.TypeName(p.Program.Type()), hooks[0], loader.TypeName(want))
	}
	if p.runtime != nil && len(p.hooks) > 0 && !p.hooks[0].IsBare() && !slices.Equal(p.hooks, hooks) {
		return fmt.Errorf("%s was compiled for the arguments of %s; give the function itself for other hooks", p.Program.Name, p.hooks[0])
	}
	return nil
}

// SectionOf returns the hook that code names for itself, if it does.
func SectionOf(code starlark.Value) (string, bool) {
	switch p := code.(type) {
	case *Program:
		return p.Section, p.Section != ""
	case objectProgram:
		file, name := p.Origin()
		return file.Section(name), true
	}
	return "", false
}

func programLoader(state *script.State) *loader.Loader {
	kernel := tracer.KernelTypes(state)
	return loader.New(kernel.Cache()).RelocateAgainst(kernel.Override)
}

// LoadPart loads a part as a program that the session owns. If the part is a
// program that is loaded already, unchanged, the result is a second handle on
// it. An empty name means the name of the main function.
func LoadPart(call *api.Call, part CodePart, target loader.Target, name string) (*Program, error) {
	tracer.StartWatcherUnseen(call.State)
	program, err := part.load(call, target, name)
	if err != nil {
		return nil, err
	}
	p := newProgramValue(call.State, program)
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
		target.Flags |= old.Program.Target.Flags
		name = cmp.Or(name, old.Program.Name)
		foreign := old.Program.Main == nil
		if part.Main == old.main && (foreign || target == old.Program.Target && name == old.Program.Name) {
			again := *old.Program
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

// ErrorsByLine is the .errors of programs, or of the link that holds them:
// a dict from "FILE:LINE: what failed" to a count.
func ErrorsByLine(programs ...*Program) (starlark.Value, error) {
	var keys []string
	var asked []probeRuntime
	totals := map[string]uint64{}
	for _, p := range programs {
		if p.runtime == nil || slices.Contains(asked, p.runtime) {
			continue
		}
		asked = append(asked, p.runtime)
		counts, err := p.runtime.Errors()
		if err != nil {
			return nil, err
		}
		for _, count := range counts {
			key := fmt.Sprintf("%s:%d: %s", count.At.File, count.At.Line, count.What)
			if totals[key] == 0 && count.Count > 0 {
				keys = append(keys, key)
			}
			totals[key] += count.Count
		}
	}
	dict := starlark.NewDict(len(keys))
	for _, key := range keys {
		if err := dict.SetKey(starlark.String(key), starlark.MakeUint64(totals[key])); err != nil {
			return nil, err
		}
	}
	return dict, nil
}
