package namelib

import (
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

func declareCgroup(module *api.Module) {
	module.Func(api.Doc{
		Signature: "cgroup(id)",
		Text:      "The path of the cgroup whose `current.cgroup` this is, or None if it was removed before it was looked for.",
		Example:   `print(names.cgroup(cgroup.open("/").id))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var id uint64
		if err := call.Unpack(&id); err != nil {
			return nil, err
		}
		path, err := tracer.CgroupIDsOf(call.State).Path(id)
		if path == "" {
			return starlark.None, err
		}
		return starlark.String(path), err
	})
}
