package runtime

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// acceptPointers has int, str and bytes take a pointer, as they do in a probe.
func acceptPointers(names starlark.StringDict) {
	for _, name := range []string{"int", "str", "bytes"} {
		original := names[name].(*starlark.Builtin)
		names[name] = starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			var region script.Region
			if len(args) > 0 {
				region, _ = args[0].(script.Region)
			}
			switch {
			case region == nil, name == "str" && len(args)+len(kwargs) == 1 && !region.HoldsText():
				return original.CallInternal(thread, args, kwargs)
			case name == "int":
				return original.CallInternal(thread, append(starlark.Tuple{render.AsNumber(args[0])}, args[1:]...), kwargs)
			}
			return readRegion(name, region, args, kwargs)
		})
	}
}

func readRegion(name string, region script.Region, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var length starlark.Value
	if err := starlark.UnpackArgs(name, args[1:], kwargs, "n??", &length, "limit??", new(int)); err != nil {
		return nil, err
	}
	n, read := script.WholeRegion, region.ReadBytes
	if length != nil && (starlark.AsInt(length, &n) != nil || n < 0) {
		return nil, fmt.Errorf("%s: the length must be an int from 0 up, not %s", name, render.Brief(length))
	}
	if name == "str" {
		read = region.ReadString
	}
	value, err := read(n)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return value, nil
}
