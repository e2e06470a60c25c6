package tracer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/assemble/elfout"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

// NamedProgram is a program with the name that it gets in an object.
type NamedProgram struct {
	Name string
	*Program
}

// Object returns programs and their maps as an object file, which this kernel has accepted.
// path is for messages.
func Object(call *api.Call, path string, programs []NamedProgram) (data []byte, err error) {
	saver := newMapSaver(call, programs)
	var entries []elfout.Program
	var runtimes []*CompiledRuntime
	defer func() {
		for _, runtime := range runtimes {
			err = errors.Join(err, call.Release(runtime))
		}
	}()
	for _, p := range programs {
		if _, err := p.Descriptor(); err != nil {
			return nil, err
		}
		entry := elfout.Program{Name: p.Name, Main: p.main}
		if entry.Section, err = p.sectionName(); err != nil {
			return nil, fmt.Errorf("program %s: %w", p.Name, err)
		}
		switch {
		case p.compiled.main == p.main:
			part, err := p.compileElsewhere(call)
			if err != nil {
				return nil, err
			}
			entry.Main, runtimes = part.Main, append(runtimes, part.runtime)
			saver.noteCompiled(part, p.Name)
		case len(p.hooks) > 0: // or it came from an object
			if entry.Main, err = p.relocateAssembly(call); err != nil {
				return nil, err
			}
		}
		if err := refuseAddresses(entry.Main); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if data, err = elfout.Write(entries, saver); err != nil {
		return nil, err
	}
	return data, tryObject(call, path, slices.Clone(data))
}

// sectionName spells the program's hook as libbpf does.
func (p *Program) sectionName() (string, error) {
	if _, err := p.Descriptor(); err != nil {
		return "", err
	}
	switch {
	case p.BPF.Main == nil:
		return "", errors.New("the kernel rewrote it as it loaded it, so it cannot be saved; only what bpfsh loaded can")
	case p.BPF.Type() == ebpf.StructOps:
		return "", errors.New("a member of a struct_ops table cannot be saved without its table")
	case len(p.hooks) == 0 && p.Section != "": // it came from an object
		return p.Section, nil
	case len(p.hooks) == 0:
		return "", errors.New("its hook is not known; load its code for a hook by name")
	}
	h := p.hooks[0]
	if slices.ContainsFunc(p.hooks, func(other hook.Hook) bool { return other.Whole() != h.Whole() }) {
		return "", fmt.Errorf("it is for %d hooks, and a section names one; save a program for each", len(p.hooks))
	}
	if h.Kind.Targeted() {
		h.Name = p.BPF.Target.AttachTo
	}
	return h.Section()
}

// origin is what a compiled program was made from.
type origin struct {
	function *starlark.Function
	main     *assemble.Func // before any filter
}

func (p *Program) newElsewhere(call *api.Call) (*elsewhere, error) {
	h := p.hooks[0]
	context, err := Attacher(call.State).Context(h)
	if err != nil {
		return nil, err
	}
	if context.Goroutine != nil && h.Kind.IsReturn() {
		return nil, fmt.Errorf("%s cannot be saved: another loader would use the kernel's return probe, which crashes Go programs", h)
	}
	other := &elsewhere{types: KernelTypes(call.State), hook: h, context: context, function: cmp.Or(p.BPF.Target.AttachTo, h.Name)}
	if h.Kind == hook.LSM {
		other.function = "bpf_lsm_" + h.Name
	}
	return other, nil
}

// withPrototype returns main with the prototype that it has come to depend on.
func (e *elsewhere) withPrototype(main *assemble.Func) *assemble.Func {
	if e.prototype == nil {
		return main
	}
	copied := *main
	copied.Prototypes = []*btf.Func{e.prototype}
	return &copied
}

func (p *Program) relocateAssembly(call *api.Call) (*assemble.Func, error) {
	for _, ins := range assemble.Flatten(p.main) {
		if ins.Bound != "" {
			return nil, source.Errorf(ins.At, "%s", ins.Bound)
		}
	}
	other, err := p.newElsewhere(call)
	if err != nil {
		return nil, err
	}
	main, err := assemble.Relocate(p.main, other)
	if err != nil {
		return nil, err
	}
	return other.withPrototype(main), nil
}

// compileElsewhere compiles the program's function again, with relocations.
func (p *Program) compileElsewhere(call *api.Call) (CodePart, error) {
	fn := p.compiled.function
	target := &ProbeTarget{attacher: Attacher(call.State), Contexts: map[hook.Hook]hook.Context{}, Hooks: p.hooks[:1]}
	other, err := p.newElsewhere(call)
	if err != nil {
		return CodePart{}, err
	}
	part, err := compileWith(call, fn, target, other)
	if err != nil {
		return part, err
	}
	part.Main = other.withPrototype(part.Main)
	now, err := CompileFor(call, fn, target)
	if err == nil && (!sameCode(now.Main, p.main) || !slices.Equal(now.uses, p.uses)) {
		err = fmt.Errorf("values that %s uses have changed since its program was loaded; save a new program(%[1]s, ...)", fn.Name())
	}
	return part, err
}

func sameCode(a, b *assemble.Func) bool {
	return slices.EqualFunc(assemble.Flatten(a), assemble.Flatten(b), func(x, y assemble.Instruction) bool {
		return x.Raw.OpCode == y.Raw.OpCode && x.Raw.Offset == y.Raw.Offset && x.Raw.Constant == y.Raw.Constant
	})
}

// refuseAddresses finds the kernel's addresses that a script has put in code as plain numbers.
func refuseAddresses(main *assemble.Func) error {
	for _, ins := range assemble.Flatten(main) {
		class := ins.Raw.OpCode.Class()
		if ins.IsLabel() || ins.Callee != nil || class != asm.ALU64Class && class != asm.JumpClass && !ins.Raw.IsConstantLoad(asm.DWord) {
			continue
		}
		// Small negative numbers and masks look much the same, but no address is so near the top or so round.
		n := uint64(ins.Raw.Constant)
		if n>>48 != 0xffff || n>>24 == 1<<40-1 || uint32(n) == 0 || uint32(n+1) == 0 {
			continue
		}
		what := "in the kernel's memory"
		if uint8(n>>40) == 0xff {
			symbol, err := kallsyms.Lookup(n)
			if err != nil || symbol.Name == "" {
				continue
			}
			what = "in " + symbol.Name
		}
		return source.Errorf(ins.At, "%#x cannot be saved: it is an address %s, and differs on every boot", n, what)
	}
	return nil
}

// tryObject loads an object and lets go of it.
func tryObject(call *api.Call, path string, data []byte) error {
	file, err := object.Parse(path, data)
	if err != nil {
		return err
	}
	instance, err := file.Create(KernelTypes(call.State).Cache())
	if err != nil {
		return err
	}
	defer instance.Close()
	for _, name := range file.ProgramNames() {
		main, err := instance.Code(name)
		if err != nil {
			return err
		}
		loaded, err := programLoader(call.State).Load(main, file.Target(name))
		if err != nil {
			return err
		}
		loaded.Close()
	}
	return nil
}
