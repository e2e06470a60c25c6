package oslib

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

func declareFolders(module *api.Module) {
	module.Func(api.Doc{
		Signature: `listdir(path=".")`,
		Text:      "The names in a directory, sorted, without `.` and `..`.",
		Example:   `print(os.listdir("/proc/self/task"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		path := "."
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		entries, err := os.ReadDir(path)
		names := make([]starlark.Value, len(entries))
		for i, entry := range entries {
			names[i] = starlark.String(entry.Name())
		}
		return starlark.NewList(names), err
	})
	module.Func(api.Doc{
		Signature: "glob(pattern)",
		Text: "The paths that match, sorted. `*`, `?` and `[a-z]` match within one name, a leading dot too, and `[^a-z]` is the opposite class. " +
			"A directory that cannot be read has no matches.",
		Example: `print(os.glob("/sys/devices/system/cpu/cpu[0-9]*"))`,
	}, glob)
	module.Func(api.Doc{
		Signature: "realpath(path)",
		Text:      "The absolute path of a file that exists, with its symbolic links resolved.",
		Example:   `print(os.realpath("/proc/self/exe"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var path string
		if err := call.Unpack(&path); err != nil {
			return nil, err
		}
		if !filepath.IsAbs(path) {
			path = "/proc/self/cwd/" + path // filepath.Abs would take ".." before the links
		}
		resolved, err := filepath.EvalSymlinks(path)
		return starlark.String(resolved), err
	})
}

func glob(call *api.Call) (starlark.Value, error) {
	var pattern string
	if err := call.Unpack(&pattern); err != nil {
		return nil, err
	}
	// Go would take each of these for something else than a shell does.
	if strings.Contains(pattern, "**") || strings.Contains(pattern, "[!") || len(pattern) > 1 && strings.HasSuffix(pattern, "/") {
		return nil, errors.New("a pattern cannot have **, [!...] or a final /; write /* for each level, and [^...] for the opposite class")
	}
	var paths []string
	err := untilCancelled(call.Context(), func() (err error) {
		paths, err = filepath.Glob(pattern)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(paths)
	values := make([]starlark.Value, len(paths))
	for i, path := range paths {
		values[i] = starlark.String(path)
	}
	return starlark.NewList(values), nil
}
