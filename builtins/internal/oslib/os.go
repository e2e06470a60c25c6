// Package oslib declares the os module and the builtins for files.
package oslib

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/atomicfile"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "exit(status=0)",
		Text: "Ends the script with a status from 0 to 255, after releasing what it made. " +
			"In a probe it takes no status: it ends that run, and the script's `wait` or `every` as Ctrl-C does.",
		Example: "if not argv[1:]:\n    print(\"nothing to do\")\n    exit()",
	}, func(call *api.Call) (starlark.Value, error) {
		status := 0
		if err := call.Unpack(&status); err != nil {
			return nil, err
		}
		if status < 0 || status > 255 {
			return nil, fmt.Errorf("status is %d, want 0 to 255", status)
		}
		return nil, fault.Exit(status)
	})

	module := globals.Module(api.Doc{
		Signature: "os",
		Text:      "bpfsh's own process, and files.",
		Example:   `print(os.pid, os.read_file("/proc/loadavg"))`,
	})
	module.Attr(api.Doc{Signature: "pid", Text: "bpfsh's process id.", Example: "print(os.pid)"},
		func(*script.State) (starlark.Value, error) { return starlark.MakeInt(os.Getpid()), nil })
	module.Func(api.Doc{
		Signature: "getenv(name, default=None)",
		Text:      "The value of an environment variable, or `default` if it is not set.",
		Example:   `print(os.getenv("TMPDIR", "/tmp"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var name string
		var fallback starlark.Value
		if err := call.Unpack(&name, &fallback); err != nil {
			return nil, err
		}
		if value, ok := os.LookupEnv(name); ok {
			return starlark.String(value), nil
		}
		return fallback, nil
	})
	module.Func(api.Doc{
		Signature: "read_file(path, binary=False)",
		Text:      "The contents of a file of at most 1 GiB, as a string, or as bytes with `binary=True`.",
		Example:   `print(os.read_file("/proc/sys/kernel/osrelease").strip())`,
	}, readFile)
	module.Func(api.Doc{
		Signature: "read_lines(path)",
		Text: "The lines of a text file of at most 1 GiB, blank ones too, without their endings. " +
			"LF, CRLF and CR each end a line, the last needs no ending, and a byte order mark is dropped.",
		Example: `print(os.read_lines("/proc/meminfo")[0])`,
	}, readLines)
	module.Func(api.Doc{
		Signature: "write_file(path, data)",
		Text: "Replaces a file with a string or bytes, atomically, keeping its mode and owner. " +
			"A device, a pipe or a file in `/proc` or `/sys` is written in place, and `/dev/stdout` stays in order with `print`.",
		Example: `os.write_file("counts.json", json.encode({"reads": 3}))`,
	}, writeFile)
	declareFolders(module)
}

func readFile(call *api.Call) (starlark.Value, error) {
	var path string
	var binary bool
	if err := call.Unpack(&path, &binary); err != nil {
		return nil, err
	}
	text, err := readWhole(call.Context(), path)
	if binary {
		return starlark.Bytes(text), err
	}
	return starlark.String(text), err
}

func readLines(call *api.Call) (starlark.Value, error) {
	var path string
	if err := call.Unpack(&path); err != nil {
		return nil, err
	}
	text, err := readWhole(call.Context(), path)
	if err == nil {
		text, err = source.WithoutBOM(text)
	}
	if err != nil {
		return nil, err
	}
	text = source.UnifyLineEndings(text)
	const lineSize = 32 // an element of the list, and the string that it points to
	if err := memory.Check(uint64(strings.Count(text, "\n")), lineSize); err != nil {
		return nil, err
	}
	var lines []starlark.Value
	for line := range strings.Lines(text) {
		lines = append(lines, starlark.String(strings.TrimSuffix(line, "\n")))
	}
	return starlark.NewList(lines), nil
}

func readWhole(ctx context.Context, path string) (string, error) {
	const mostBytes = 1 << 30
	var text strings.Builder
	err := untilCancelled(ctx, func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		defer context.AfterFunc(ctx, func() { file.Close() })()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= mostBytes {
			if err := memory.Check(uint64(info.Size()), 1); err != nil {
				return err
			}
			text.Grow(int(info.Size()))
		}
		_, err = io.Copy(&text, io.LimitReader(file, mostBytes+1))
		return err
	})
	switch {
	case err != nil:
		return "", err
	case text.Len() > mostBytes:
		return "", fmt.Errorf("%s is larger than 1 GiB", path)
	}
	return text.String(), nil
}

func writeFile(call *api.Call) (starlark.Value, error) {
	var path string
	var data starlark.Value
	if err := call.Unpack(&path, &data); err != nil {
		return nil, err
	}
	switch data.(type) {
	case starlark.String, starlark.Bytes:
	default:
		return nil, fmt.Errorf("for parameter data: got %s, want string or bytes; convert it with str or json.encode", data.Type())
	}
	return nil, writeWith(atomicfile.Write, call, path, []byte(render.Text(data)))
}
