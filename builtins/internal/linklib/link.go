package linklib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/kernellib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var linkClass = api.NewClass[*Link](api.Doc{
	Signature: "link",
	Text:      "Code attached to hooks. It stays attached until `detach()` or the end of the script, even if nothing refers to it.",
	Example:   exampleLink + "print(link)",
})

type Link struct {
	api.Object
	Link     *attach.Link
	filter   *attach.Filter
	programs []*programlib.Program
	at       source.Location
	detached bool
	watches  []*tracer.LossWatch
	// missedSeen is the count that the script last read.
	missedSeen uint64
}

var (
	_ script.SlowProducer = (*Link)(nil)
	_ script.LossReporter = (*Link)(nil)
)

func newLinkValue(link *attach.Link, filter *attach.Filter, at source.Location) *Link {
	l := &Link{Link: link, filter: filter, at: at}
	l.Object = linkClass.Of(l)
	return l
}

func (l *Link) Place() string { return fmt.Sprintf("%s:%d", l.at.File, l.at.Line) }

func (l *Link) Summary() string {
	text := render.EscapeName(l.Link.Attached[0].String())
	if more := len(l.Link.Attached) - 1; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

func (l *Link) String() string {
	if l.detached {
		return "<link " + l.Summary() + ", detached>"
	}
	return "<link " + l.Summary() + ">"
}

func (l *Link) Stop() error {
	l.detached = true
	return l.Link.Close()
}

func (l *Link) StopsSlowly() {}

func (l *Link) Close() error { return errors.Join(l.Stop(), l.filter.Close()) }

func (l *Link) releasePrograms(state *script.State) (err error) {
	for _, program := range l.programs {
		err = errors.Join(err, state.Release(program))
	}
	return err
}

func (l *Link) UnseenLosses() []string {
	missed, _ := l.Link.Missed()
	if missed <= l.missedSeen {
		return nil
	}
	events := fmt.Sprint(missed, " events")
	if l.missedSeen > 0 {
		events = fmt.Sprint(missed-l.missedSeen, " more events")
	}
	return []string{fmt.Sprintf("%s: the kernel did not run the probe for %s on %s; see the link's .missed", l.Place(), events, l.Summary())}
}

func declareLink() {
	attr := func(name, text string, get func(*Link) (starlark.Value, error)) {
		linkClass.Attr(api.Doc{Signature: name, Text: text, Example: exampleLink + "print(link." + name + ")"}, get)
	}
	attr("hooks", "The hooks that it attached to, with patterns expanded.", func(l *Link) (starlark.Value, error) {
		return kernellib.HookNames(l.Link.Attached), nil
	})
	attr("skipped", "The matches of its patterns that could not be attached, as a dict from hook to reason.", func(l *Link) (starlark.Value, error) {
		skipped := starlark.NewDict(len(l.Link.Skipped))
		for _, skip := range l.Link.Skipped {
			if err := skipped.SetKey(starlark.String(skip.Hook.String()), starlark.String(skip.Err.Error())); err != nil {
				return nil, err
			}
		}
		return skipped, nil
	})
	attr("program", "The program on its first hook. Detaching closes it.", func(l *Link) (starlark.Value, error) {
		return l.programs[0], nil
	})
	attr("programs", "Each of its programs: hooks of different kinds or arguments need their own.", func(l *Link) (starlark.Value, error) {
		programs := make([]starlark.Value, len(l.programs))
		for i, program := range l.programs {
			programs[i] = program
		}
		return starlark.NewList(programs), nil
	})
	attr("missed", "How many events the kernel did not run the probe for, such as throttled samples and 32-bit system calls. "+
		"None where it counted none but cannot count them all, as for hardware events.", func(l *Link) (starlark.Value, error) {
		missed, complete := l.Link.Missed()
		if l.missedSeen = missed; missed == 0 && !complete {
			return starlark.None, nil
		}
		return starlark.MakeUint64(missed), nil
	})
	attr("errors", "A compiled function's failed reads and the like, as a dict from the source line and the cause to a count.",
		func(l *Link) (starlark.Value, error) { return programlib.ErrorsByLine(l.programs...) })
	linkClass.Method(api.Doc{
		Signature: "detach()",
		Text:      "Removes the probes, then delivers the events still queued. `.missed` and `.errors` stay readable.",
		Example:   exampleLink + "link.detach()",
	}, func(l *Link, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		closeErr := l.Close()
		for _, watch := range l.watches {
			watch.End()
		}
		deliverErr := call.Deliver(call.Thread)
		closeErr = errors.Join(closeErr, l.releasePrograms(call.State))
		// With a loss to own up to, it stays until the script has had its chance to look.
		if len(l.UnseenLosses()) == 0 {
			closeErr = errors.Join(closeErr, call.Release(l))
		}
		if deliverErr != nil {
			return nil, deliverErr
		}
		return nil, closeErr
	})
}
