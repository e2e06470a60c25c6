package tracer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"weak"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// Program is a program in the kernel, with what it needs to keep running.
type Program struct {
	*loadedProgram
	state *script.State
	BPF   *loader.Program
	// main is an empty stand-in for a program that bpfsh did not load.
	main *assemble.Func
	// uses are the maps and the like that compiled code refers to. Assembly has
	// them as the operands of main.
	uses     []any
	compiled origin
	hooks    []hook.Hook
	Section  string
	id       uint32
}

// loadedProgram is the part of a program that the session owns.
type loadedProgram struct {
	descriptor *ebpf.Program
	value      weak.Pointer[Program]
	runtime    *CompiledRuntime
	stats      io.Closer // holds the machine-wide switch on
	closed     bool
}

// ownProgram has the session own a program while anything refers to it.
func ownProgram(state *script.State, program *loader.Program) *Program {
	p := &Program{state: state, BPF: program, main: program.Main}
	p.loadedProgram = &loadedProgram{descriptor: program.Program, value: weak.Make(p)}
	if p.main == nil {
		p.main = &assemble.Func{Name: program.Name}
	}
	script.OwnWhileHeld(state, p.loadedProgram, p)
	return p
}

// Resource implements script.Handle.
func (p *Program) Resource() io.Closer { return p.loadedProgram }

// Keep is for a program that can be reached, or has effects, without its value.
func (p *Program) Keep() { p.state.Keep(p.loadedProgram) }

func (p *loadedProgram) Close() error {
	p.closed = true
	if value := p.value.Value(); value != nil {
		value.uses, value.compiled = nil, origin{} // so that a detached link holds no map
	}
	if p.runtime != nil {
		defer p.runtime.Leave()
	}
	if p.stats != nil {
		return errors.Join(p.stats.Close(), p.descriptor.Close())
	}
	return p.descriptor.Close()
}

func (p *Program) Descriptor() (*ebpf.Program, error) {
	if p.closed {
		return nil, fmt.Errorf("program %s is closed", p.BPF.Name)
	}
	return p.BPF.Program, nil
}

func (p *Program) ID() (_ uint32, err error) {
	if _, err = p.Descriptor(); err == nil && p.id == 0 {
		p.id, err = p.BPF.ID()
	}
	return p.id, err
}

func (p *Program) KernelStats() (*ebpf.ProgramStats, error) {
	handle, err := p.Descriptor()
	if err != nil {
		return nil, err
	}
	stats, err := handle.Stats()
	return stats, errno.Explain(err, "read statistics")
}

// holdOriginal has a second handle on one of the script's programs hold the
// first, and so the maps that the program writes to.
func (p *Program) holdOriginal() error {
	id, err := p.ID()
	if err != nil {
		return err
	}
	for _, resource := range p.state.Resources() {
		if loaded, ok := resource.(*loadedProgram); ok && loaded != p.loadedProgram {
			if other := loaded.value.Value(); other != nil && other.BPF.Main != nil {
				if otherID, _ := other.ID(); otherID == id {
					p.uses = append(p.uses, other)
				}
			}
		}
	}
	return nil
}

// fits refuses hooks whose context the program would misread.
func (p *Program) fits(hooks []hook.Hook) error {
	if _, err := p.Descriptor(); err != nil || len(hooks) == 0 {
		return err
	}
	if want := hooks[0].Kind.ProgramType(); want != p.BPF.Type() {
		return fmt.Errorf("%s is a %s program, and %s runs %s programs; load its code for that hook",
			p.BPF.Name, loader.TypeName(p.BPF.Type()), hooks[0], loader.TypeName(want))
	}
	if p.runtime != nil && len(p.hooks) > 0 && !p.hooks[0].IsBare() && !slices.Equal(p.hooks, hooks) {
		return fmt.Errorf("%s was compiled for the arguments of %s; give the function itself for other hooks", p.BPF.Name, p.hooks[0])
	}
	return nil
}

// Adopt has the session own a program that was opened rather than loaded.
func Adopt(state *script.State, opened *loader.Program) (*Program, error) {
	p := ownProgram(state, opened)
	return p, p.holdOriginal()
}

// Hooks returns the hooks that the program was loaded for.
func (p *Program) Hooks() []hook.Hook { return p.hooks }

// Code returns the instructions that the program was loaded from.
func (p *Program) Code() *assemble.Func {
	if p.uses != nil { // the instructions name the kernel's maps, not the script's values
		p.Keep()
	}
	return p.main
}

// Release lets go of the program, but not of its maps: a link or a map may go on running it.
func (p *Program) Release() error {
	uses := p.uses
	defer func() { p.uses = uses }()
	return p.state.Release(p)
}

func (p *Program) takesUserStacks() bool { return p.runtime != nil && p.runtime.takesUserStacks }

// Run has the kernel run the program once, and returns its whole result.
func (p *Program) Run(args []uint64, cpu int) (starlark.Int, error) {
	if p.takesUserStacks() {
		stacks.AdoptSelf(script.Context(p.runtime.state.Running()), p.runtime.state)
	}
	run := func() (int32, error) { return p.BPF.TestRun(args, cpu) }
	if p.runtime != nil {
		return p.runtime.wholeResult(run)
	}
	result, err := run()
	return starlark.MakeInt(int(result)), err
}

// KeepStatsOn holds the machine-wide switch on until the program is closed, and
// reports whether this call is the one that took it.
func (p *Program) KeepStatsOn() (first bool, err error) {
	if p.stats != nil {
		return false, nil
	}
	if p.stats, err = loader.EnableStats(); err != nil {
		return false, err
	}
	p.Keep()
	return true, nil
}
