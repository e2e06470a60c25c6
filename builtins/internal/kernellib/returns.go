package kernellib

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

func declareReturns() {
	Module.Func(api.Doc{
		Signature: "divert_returns(functions, pid=None)",
		Text: "Has each call of these functions or patterns, and each call beneath them, return through `return_to_handler`, where a watchpoint can see it. " +
			"It borrows the machine's one function graph tracer until the script ends, and fails if that is in use. " +
			"`pid` spares other processes than that one and its later descendants, where bpfsh is in the first PID namespace. " +
			"`@bpfsh/kernel_calls.star` is built on it.",
		Example: `kernel.divert_returns(["vfs_mkdir"], pid = os.pid)`,
		Test:    "guest",
	}, divertReturns)
}

// graphTracer is the borrowed tracer.
type graphTracer struct {
	lock   io.Closer
	before tracefs.GraphOptions
	note   *watcher.Note
}

func (g *graphTracer) Close() error {
	return errors.Join(tracefs.StopGraph(g.before), g.note.Close(), g.lock.Close())
}

func divertReturns(call *api.Call) (_ starlark.Value, err error) {
	var functions *starlark.List
	var process unpack.Process
	if err := call.Unpack(&functions, &process); err != nil {
		return nil, err
	}
	var roots []string
	for function := range functions.Elements() {
		name, _ := starlark.AsString(function)
		if name == "" || strings.ContainsAny(name, " \t\n:!") {
			return nil, fmt.Errorf("%s is not the name of a function, or a pattern", function)
		}
		roots = append(roots, name)
	}
	if len(roots) == 0 {
		return nil, errors.New("name at least one function")
	}
	var threads func() []int
	if process.Process != nil && process.Global {
		threads = process.Threads
	}
	g := new(graphTracer)
	if g.lock, g.before, err = tracefs.ClaimGraph(); err != nil {
		return nil, err
	}
	if g.note, err = watcher.NoteGraph(g.before); err != nil {
		return nil, errors.Join(err, g.lock.Close())
	}
	if err := tracefs.StartGraph(roots, threads); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	call.Own(g)
	return nil, nil
}
