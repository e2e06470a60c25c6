package userlib

import (
	"fmt"
	"os"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

func symbol(call *api.Call) (starlark.Value, error) {
	var number starlark.Int
	var process starlark.Value
	if err := call.Unpack(&number, &process); err != nil {
		return nil, err
	}
	address, err := unpack.MachineWord(number)
	if err != nil {
		return nil, fmt.Errorf("address: %w", err)
	}
	pid, at := int32(os.Getpid()), images.Time(0)
	if sent, ok := process.(compile.ProcessAt); ok {
		id, _ := sent.Int64()
		if pid, at = int32(id), images.Time(sent.Time); pid <= 0 {
			return nil, nil
		}
	} else if process != nil && (starlark.AsInt(process, &pid) != nil || pid < 0) {
		return nil, fmt.Errorf("pid is %s, want a process's id such as child.pid", process)
	}
	if name := stacks.Symbol(call.State, int(pid), at, uint64(address)); name != "" {
		return starlark.String(name), nil
	}
	return nil, nil
}
