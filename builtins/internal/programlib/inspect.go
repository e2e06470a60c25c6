package programlib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/kernellib"
	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

func declareInspection() {
	kernellib.Module.Func(api.Doc{
		Signature: "programs()",
		Text: "The programs in the kernel now, whoever loaded them. Each has `.id`, `.name`, `.type`, `.tag`, `.size` in bytes " +
			"and `.maps`, a list of ids. Listing keeps none of them alive; `kernel.program` opens one.",
		Example: exampleProgram + `print(table([p for p in kernel.programs() if p.id == prog.id]))`,
	}, listPrograms)
	kernellib.Module.Func(api.Doc{
		Signature: "maps()",
		Text: "The maps in the kernel now, whoever made them. Each has `.id`, `.name`, `.type`, `.key_size`, `.value_size` " +
			"and `.max_entries`. Listing keeps none of them alive; `maps.open` opens one.",
		Example: "hits = maps.array(value = btf.u64, max_entries = 4)\nprint(table([m for m in kernel.maps() if m.id == hits.id]))",
	}, listMaps)
	kernellib.Module.Func(api.Doc{
		Signature: "program(id_or_pinned_path)",
		Text:      "Opens a program that is in the kernel already. Its listing shows the code as the verifier has rewritten it.",
		Example:   exampleProgram + "print(kernel.program(prog.id).disassemble())",
	}, openProgram)
}

func listPrograms(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	programs, err := loader.Programs()
	var rows []starlark.Value
	for _, p := range programs {
		var ids []starlark.Value
		for _, id := range p.Maps {
			ids = append(ids, starlark.MakeUint(uint(id)))
		}
		rows = append(rows, structlib.Of(starlark.StringDict{
			"id": starlark.MakeUint(uint(p.ID)), "name": starlark.String(p.Name), "type": starlark.String(p.Type),
			"tag": starlark.String(p.Tag), "size": starlark.MakeInt(p.Bytes), "maps": starlark.NewList(ids),
		}))
	}
	return starlark.NewList(rows), err
}

func listMaps(call *api.Call) (starlark.Value, error) {
	if err := call.Unpack(); err != nil {
		return nil, err
	}
	maps, err := loader.Maps()
	var rows []starlark.Value
	for _, m := range maps {
		rows = append(rows, structlib.Of(starlark.StringDict{
			"id": starlark.MakeUint(uint(m.ID)), "name": starlark.String(m.Name), "type": starlark.String(bpfmap.KindName(m.Type)),
			"key_size": starlark.MakeUint(uint(m.KeySize)), "value_size": starlark.MakeUint(uint(m.ValueSize)),
			"max_entries": starlark.MakeUint(uint(m.MaxEntries)),
		}))
	}
	return starlark.NewList(rows), err
}

func openProgram(call *api.Call) (starlark.Value, error) {
	var which starlark.Value
	if err := call.Unpack(&which); err != nil {
		return nil, err
	}
	var program *loader.Program
	var id uint32
	var err error
	if path, ok := starlark.AsString(which); ok {
		program, err = loader.OpenPinned(path)
	} else if starlark.AsInt(which, &id) == nil {
		program, err = loader.OpenID(id)
	} else {
		err = fmt.Errorf("got %s, want a program's id or the path where it is pinned", which)
	}
	if err != nil {
		return nil, err
	}
	opened, err := tracer.Adopt(call.State, program)
	return Of(opened), err
}
