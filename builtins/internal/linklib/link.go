package linklib

import (
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/kernellib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var linkClass = api.NewClass[*tracer.Link](api.Doc{
	Signature: "link",
	Text:      "Code attached to hooks. It stays attached until `detach()` or the end of the script, even if nothing refers to it.",
	Example:   exampleLink + "print(link)",
})

// linkValue is a link as a script sees it. Two of one link are equal.
type linkValue struct {
	api.Object
	link *tracer.Link
}

func newLinkValue(link *tracer.Link) linkValue { return linkValue{linkClass.Of(link), link} }

func (v linkValue) String() string {
	if v.link.Detached() {
		return "<link " + v.link.Summary() + ", detached>"
	}
	return "<link " + v.link.Summary() + ">"
}

func declareLink() {
	attr := func(name, text string, get func(*tracer.Link) (starlark.Value, error)) {
		linkClass.Attr(api.Doc{Signature: name, Text: text, Example: exampleLink + "print(link." + name + ")"}, get)
	}
	attr("hooks", "The hooks that it attached to, with patterns expanded.", func(l *tracer.Link) (starlark.Value, error) {
		return kernellib.HookNames(l.Link.Attached), nil
	})
	attr("files", "The programs and libraries that its user hooks are in, with those that were loaded later.", func(l *tracer.Link) (starlark.Value, error) {
		var files []starlark.Value
		for _, name := range l.SeeFiles() {
			files = append(files, starlark.String(name))
		}
		return starlark.NewList(files), nil
	})
	attr("skipped", "The matches of its patterns that could not be attached, as a dict from hook to reason.", func(l *tracer.Link) (starlark.Value, error) {
		skipped := starlark.NewDict(len(l.Link.Skipped))
		for _, skip := range l.Link.Skipped {
			if err := skipped.SetKey(starlark.String(skip.Hook.String()), starlark.String(skip.Err.Error())); err != nil {
				return nil, err
			}
		}
		return skipped, nil
	})
	attr("program", "The program on its first hook. Detaching closes it. None while it waits for a file.", func(l *tracer.Link) (starlark.Value, error) {
		if len(l.Programs) == 0 {
			return starlark.None, nil
		}
		return programlib.Of(l.Programs[0]), nil
	})
	attr("programs", "Each of its programs: hooks of different kinds or arguments need their own.", func(l *tracer.Link) (starlark.Value, error) {
		programs := make([]starlark.Value, len(l.Programs))
		for i, program := range l.Programs {
			programs[i] = programlib.Of(program)
		}
		return starlark.NewList(programs), nil
	})
	attr("missed", "How many events the kernel did not run the probe for, such as throttled samples and 32-bit system calls. "+
		"None where it counted none but cannot count them all, as for hardware events.", func(l *tracer.Link) (starlark.Value, error) {
		missed, complete := l.SeeMissed()
		if missed == 0 && !complete {
			return starlark.None, nil
		}
		return starlark.MakeUint64(missed), nil
	})
	attr("errors", "A compiled function's failed reads and the like, as a dict from the source line and the cause to a count.",
		func(l *tracer.Link) (starlark.Value, error) { return tracer.ErrorsByLine(l.Programs...) })
	linkClass.Method(api.Doc{
		Signature: "run()",
		Text: "Makes one pass of each of its `iter:` hooks, and delivers the probe's output as it goes. It returns None for a function, " +
			"and for other code the text that it wrote with `bpf_seq_write` and its kin.",
		Example: "link = attach(\"iter:task_file\", lambda ctx: print(ctx.task.comm, ctx.fd), pid = os.pid)\nlink.run()",
		Test:    "guest",
	}, func(l *tracer.Link, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return l.Run(call)
	})
	linkClass.Method(api.Doc{
		Signature: "detach()",
		Text:      "Removes the probes, then delivers the events still queued. `.missed` and `.errors` stay readable.",
		Example:   exampleLink + "link.detach()",
	}, func(l *tracer.Link, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, l.Detach(call)
	})
	linkClass.Method(api.Doc{
		Signature: "abandon()",
		Text: "Promises that the probe does nothing any more, say because it tests a variable that is now False. The `bpfsh` command then exits " +
			"without waiting a tenth of a second for the kernel to remove a tracepoint's probe. It does the same for a `pid=` whose process has ended.",
		Example: exampleLink + "link.abandon()",
	}, func(l *tracer.Link, call *api.Call) (starlark.Value, error) {
		l.Link.Idle = true
		return nil, call.Unpack()
	})
}
