package programlib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/builtins/internal/corelib"
	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const exampleProgram = `prog = program([asm.ldx(R0, R1, 0), asm.add(R0, 1), asm.exit()], "rawtracepoint")` + "\n"

var programClass = api.NewClass[*Program](api.Doc{
	Signature: "program",
	Text:      "A program in the kernel. Two are equal if their ids are.",
	Example:   exampleProgram + "print(prog)",
})

// Program is a program as a script sees it.
type Program struct {
	api.Object
	*tracer.Program
}

// Of returns the script's value for a program.
func Of(program *tracer.Program) *Program {
	p := &Program{Program: program}
	p.Object = programClass.Of(p)
	return p
}

func (p *Program) String() string {
	id, err := p.ID()
	if err != nil {
		return fmt.Sprintf("<program %s, closed>", render.EscapeName(p.BPF.Name))
	}
	return fmt.Sprintf("<program %s, %s, id %d>", render.EscapeName(p.BPF.Name), loader.TypeName(p.BPF.Type()), id)
}

func (p *Program) Plain() (starlark.Value, error) { return starlark.String(p.String()), nil }

func (p *Program) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	mine, err := p.ID()
	theirs, otherErr := other.(*Program).ID()
	if err = errors.Join(err, otherErr); err != nil {
		return false, err
	}
	return starlark.CompareDepth(op, starlark.MakeUint(uint(mine)), starlark.MakeUint(uint(theirs)), depth)
}

// declareProgramAttr declares an attribute that a closed program lacks.
func declareProgramAttr(name, text string, get func(*Program) (starlark.Value, error)) {
	programClass.Attr(api.Doc{Signature: name, Text: text, Example: exampleProgram + "print(prog." + name + ")"},
		func(p *Program) (starlark.Value, error) {
			if _, err := p.Descriptor(); err != nil {
				return nil, err
			}
			return get(p)
		})
}

// declareProgramMethod declares a method that a closed program refuses.
func declareProgramMethod(doc api.Doc, run func(*Program, *api.Call) (starlark.Value, error)) {
	doc.Example = exampleProgram + doc.Example
	programClass.Method(doc, func(p *Program, call *api.Call) (starlark.Value, error) {
		if _, err := p.Descriptor(); err != nil {
			return nil, err
		}
		return run(p, call)
	})
}

func declareProgram(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "program(code, hook, name=None)",
		Text: "Loads a function, a list of instructions or an `asm.func` without attaching it. `hook` is a hook, a bare kind such as " +
			"\"rawtracepoint\", or another program, to load for what that one was loaded for. The kinds \"xdp\", \"tc\", " +
			"\"socket_filter\" and \"cgroup_skb\" are for test runs on a packet.",
		Example: exampleProgram + "print(prog.run([41]))",
	}, newProgram)
	corelib.CaughtClass.Attr(api.Doc{
		Signature: "log",
		Text:      "The verifier's full log if it refused a program, and otherwise None.",
		Example:   "_, error = catch(lambda: program([asm.exit()], \"rawtracepoint\"))\nprint(error.log)",
	}, func(e *corelib.CaughtError) (starlark.Value, error) {
		if rejection, ok := errors.AsType[*loader.Rejection](e.Err); ok {
			return starlark.String(rejection.Log()), nil
		}
		return starlark.None, nil
	})

	declareProgramAttr("id", "The number by which the kernel and bpftool know it.", func(p *Program) (starlark.Value, error) {
		id, err := p.ID()
		return starlark.MakeUint(uint(id)), err
	})
	declareProgramAttr("name", "Its name. The kernel keeps the first 15 bytes.", func(p *Program) (starlark.Value, error) {
		return starlark.String(p.BPF.Name), nil
	})
	declareProgramAttr("type", "Its program type as bpftool spells it, such as \"kprobe\".", func(p *Program) (starlark.Value, error) {
		return starlark.String(loader.TypeName(p.BPF.Type())), nil
	})
	declareProgramAttr("instructions", asmlib.InstructionsHelp, func(p *Program) (starlark.Value, error) {
		if p.BPF.Main == nil {
			return nil, fmt.Errorf("the kernel rewrote program %s as it loaded it, so it cannot be loaded again; read it with disassemble(), or open its object file with elf.open", p.BPF.Name)
		}
		return asmlib.InstructionList(p.Code()), nil
	})
	declareProgramAttr("funcs", "The names of its functions, read back from the kernel.", func(p *Program) (starlark.Value, error) {
		names, err := p.BPF.Funcs()
		var values []starlark.Value
		for _, name := range names {
			values = append(values, starlark.String(name))
		}
		return starlark.NewList(values), err
	})
	declareProgramAttr("lines", "Its line info, read back from the kernel: each has `.file`, `.line`, `.column` and `.text`.", func(p *Program) (starlark.Value, error) {
		lines, err := p.BPF.Lines()
		var values []starlark.Value
		for _, line := range lines {
			values = append(values, asmlib.NewLine(line))
		}
		return starlark.NewList(values), err
	})
	declareProgramAttr("errors", "A compiled function's failed reads and the like, as a dict from the source line and the cause to a count.",
		func(p *Program) (starlark.Value, error) { return tracer.ErrorsByLine(p.Program) })

	declareProgramMethod(api.Doc{
		Signature: "disassemble()",
		Text:      "Its listing in the kernel's syntax, with source lines, numbered as in the verifier's log.",
		Example:   "print(prog.disassemble())",
	}, func(p *Program, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		listing, err := p.BPF.Listing()
		return starlark.String(listing), err
	})
	declareProgramMethod(api.Doc{
		Signature: "run(args=[], cpu=None, packet=None)",
		Text: "Has the kernel run a raw tracepoint program once, on `cpu` if given. `args` are up to twelve 64-bit ints, and those " +
			"left out are zero. It returns a function's result, or for instructions the low 32 bits of R0 as a signed int.\n\n" +
			"An XDP, tc, socket filter or cgroup_skb program takes `packet` instead: the bytes of an Ethernet frame. It then returns " +
			"a struct of the program's `result` and the `packet` as the program left it.",
		Example: "print(prog.run([-8], cpu = kernel.cpus[0]))",
	}, runProgram)
	declareProgramMethod(api.Doc{
		Signature: "pin(path)",
		Text:      "Keeps the program loaded after bpfsh ends, until that file in a BPF file system is removed. Its links still end.",
		Example:   "def keep():\n    prog.pin(\"/sys/fs/bpf/add_one\")",
	}, func(p *Program, call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		p.Keep()
		return nil, p.BPF.PinAt(path)
	})
	programClass.Method(api.Doc{
		Signature: "close()",
		Text:      "Lets go of the program. The kernel unloads it once no link, map or pin holds it.",
		Example:   exampleProgram + "prog.close()",
	}, func(p *Program, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, p.Release()
	})
}

func newProgram(call *api.Call) (starlark.Value, error) {
	var code, where starlark.Value
	var name string
	if err := call.Unpack(&code, &where, &name); err != nil {
		return nil, err
	}
	hooks, target, section, err := programDestination(call, where)
	if err != nil {
		return nil, err
	}
	if _, compiled := code.(*starlark.Function); compiled && len(hooks) == 0 {
		return nil, errors.New("a function needs a hook by name, which gives the types of its arguments")
	}
	parts, err := CodeParts(call, code, hooks)
	if err != nil {
		return nil, err
	}
	if len(parts) != 1 {
		return nil, fmt.Errorf("the hooks that match %s need %d different programs; name one, or give the pattern to attach", where, len(parts))
	}
	if main := parts[0].Main; name != "" && main.Signature == nil && parts[0].Loaded == nil {
		main.Name = name
	}
	p, err := tracer.LoadPart(call, parts[0], target, name)
	if err != nil {
		return nil, err
	}
	if section != "" {
		p.Section = section
	}
	return Of(p), nil
}

// programDestination reads the hook argument of program.
func programDestination(call *api.Call, where starlark.Value) (hooks []hook.Hook, target loader.Target, section string, err error) {
	switch where := where.(type) {
	case starlark.String:
		hooks, target, err = tracer.HooksForProgram(call, string(where))
		return hooks, target, "", err
	case *Program:
		return where.Hooks(), where.BPF.Target, where.Section, nil
	case objectProgram:
		file, name := where.Origin()
		return nil, file.Target(name), file.Section(name), nil
	}
	return nil, target, "", fmt.Errorf("hook is a %s; give a string such as \"rawtracepoint\", or a program", where.Type())
}

func runProgram(p *Program, call *api.Call) (starlark.Value, error) {
	var args starlark.Iterable = starlark.Tuple{}
	var onCPU, packet starlark.Value
	if err := call.Unpack(&args, &onCPU, &packet); err != nil {
		return nil, err
	}
	if packet != nil {
		if onCPU != nil || starlark.Len(args) != 0 {
			return nil, errors.New("a run on a packet takes neither args nor cpu")
		}
		return runOnPacket(p, packet)
	}
	cpu := loader.AnyCPU
	if onCPU != nil {
		var err error
		if cpu, err = starlark.AsInt32(onCPU); err != nil || cpu < 0 {
			return nil, fmt.Errorf("cpu is %s; give one of kernel.cpus", onCPU)
		}
	}
	var words []uint64
	for arg := range starlark.Elements(args) {
		n, ok := arg.(starlark.Int)
		if !ok {
			return nil, fmt.Errorf("args[%d] is a %s, want int", len(words), arg.Type())
		}
		word, err := unpack.MachineWord(n)
		if err != nil {
			return nil, fmt.Errorf("args[%d]: %w", len(words), err)
		}
		if words = append(words, uint64(word)); len(words) > loader.MostArgs {
			return nil, fmt.Errorf("a raw tracepoint has at most %d arguments", loader.MostArgs)
		}
	}
	return p.Run(words, cpu)
}

func runOnPacket(p *Program, packet starlark.Value) (starlark.Value, error) {
	frame, ok := packet.(starlark.Bytes)
	if !ok {
		return nil, fmt.Errorf("packet is a %s, want bytes", packet.Type())
	}
	result, after, err := p.BPF.RunOnPacket([]byte(frame))
	if err != nil {
		return nil, err
	}
	fields := starlark.StringDict{"result": starlark.MakeInt(int(result)), "packet": starlark.Bytes(after)}
	return &structlib.Struct{Struct: starlarkstruct.FromStringDict(starlarkstruct.Default, fields)}, nil
}
