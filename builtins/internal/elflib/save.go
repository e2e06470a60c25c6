package elflib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/oslib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

func declareSave() {
	elfModule.Func(api.Doc{
		Signature: "save(path, programs)",
		Text: "Writes an object that libbpf, bpftool and `elf.open` load, with BTF, func and line info, and the programs' maps. " +
			"`programs` is a dict from names to what `program` gives. A compiled function gets CO-RE relocations for the kernel's " +
			"types, and whatever else would not be right on another kernel, or without bpfsh, is refused.",
		Example: `elf.save("parent.o", {"parent": program(lambda ctx: current.task.real_parent.tgid, "rawtracepoint")})
print(elf.open("parent.o").create().programs["parent"].run() > 0)`,
	}, saveElf)
}

func saveElf(call *api.Call) (starlark.Value, error) {
	var path string
	var byName *starlark.Dict
	if err := call.Unpack(&path, &byName); err != nil {
		return nil, err
	}
	var programs []tracer.NamedProgram
	for key, value := range byName.Entries() {
		name, ok := starlark.AsString(key)
		if !ok || name != assemble.Identifier(name) {
			return nil, fmt.Errorf("programs has the key %s, want a name that C allows", key)
		}
		p, ok := value.(*programlib.Program)
		if !ok {
			return nil, fmt.Errorf("programs[%s] is a %s; give program(code, hook), as an object names each program's hook", key, value.Type())
		}
		programs = append(programs, tracer.NamedProgram{Name: name, Program: p.Program})
	}
	if len(programs) == 0 {
		return nil, errors.New("programs is empty")
	}
	data, err := tracer.Object(call, path, programs)
	if err != nil {
		return nil, err
	}
	return nil, oslib.SaveFile(call, path, data)
}
