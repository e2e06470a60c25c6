package attach

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

// tracepoints provides tracepoint, through the perf event that tracefs has an ID for.
type tracepoints struct{ *Attacher }

func eventOf(h hook.Hook) tracefs.Event { return tracefs.Event{Category: h.Scope, Name: h.Name} }

func (tracepoints) check(hook.Kind) error { return tracefs.Check() }

func (tracepoints) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	events, err := tracefs.Events()
	var hooks []hook.Hook
	for _, event := range events {
		if hook.Match(pattern.Scope, event.Category) && hook.Match(pattern.Name, event.Name) {
			hooks = append(hooks, hook.Hook{Kind: hook.Tracepoint, Scope: event.Category, Name: event.Name})
		}
	}
	return hooks, err
}

func (tracepoints) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	_, err := eventOf(h).ID()
	if errors.Is(err, fs.ErrNotExist) {
		err = noSuchTracepoint(h)
	} else if err == nil && h.Scope == "ftrace" {
		err = fmt.Errorf("%s is not traceable: it is one of ftrace's own records", h)
	}
	return resolved{Hook: h}, err
}

func noSuchTracepoint(h hook.Hook) error {
	events, err := tracefs.Events()
	if err != nil {
		return err
	}
	if h.Scope == "syscalls" && !slices.ContainsFunc(events, func(e tracefs.Event) bool { return e.Category == h.Scope }) {
		return fmt.Errorf("%s: %w", h, notBuilt("system call tracepoints", "CONFIG_FTRACE_SYSCALLS"))
	}
	names := make([]string, len(events))
	for i, event := range events {
		names[i] = event.Category + ":" + event.Name
		if event.Name == h.Name || event.Category == h.Scope && strings.TrimPrefix(event.Name, h.Scope+"_") == h.Name {
			return fmt.Errorf("%s: no such tracepoint; did you mean %s?", h, names[i]) //nolint:staticcheck // a question
		}
	}
	return noSuch(h, "tracepoint", h.Scope+":"+h.Name, names)
}

func fieldsOf(event tracefs.Event) ([]hook.Field, error) {
	format, err := event.Format()
	if err != nil {
		return nil, err
	}
	return hook.ParseFormat(format)
}

func (t tracepoints) context(h hook.Hook) (hook.Context, error) {
	fields, err := fieldsOf(eventOf(h))
	if errors.Is(err, fs.ErrNotExist) {
		err = noSuchTracepoint(h)
	}
	return hook.TracepointContext(h, fields, t.typesNamed), err
}

func (tracepoints) attach(link *Link, s site, program *ebpf.Program) error {
	id, err := eventOf(s.Hook).ID()
	if err != nil {
		return explain(err, s.Hook)
	}
	event, err := openTraceEvent(unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id}, 0)
	if err != nil {
		return explain(err, s.Hook)
	}
	held := link.hold(event)
	made, err := held.linkEvent(event, s, program)
	if errors.Is(err, unix.EACCES) {
		return fmt.Errorf("%s: the program reads past the tracepoint's last field; see bpfsh list -v %[1]s", s)
	} else if err != nil {
		return err
	}
	held.slow = []*os.File{event, made}
	if _, uncounted := linkMisses(made, kprobeMissedAt); uncounted == nil {
		return nil
	}
	// A system call's tracepoint has no raw twin of its own. Only preemption puts one inside a probe.
	if s.Scope == "syscalls" {
		link.blind = true
	} else if err := link.countNestedEvents(s.Hook); err != nil {
		link.blind = true
		return onlyExhaustion(err)
	}
	return nil
}

// finish adds the 32-bit calls of the link's syscalls tracepoints to its Missed.
func (tracepoints) finish(l *Link) error {
	for _, event := range []string{"sys_enter", "sys_exit"} {
		var names []string
		for _, h := range l.Attached {
			if name, ok := strings.CutPrefix(h.Name, event+"_"); ok && h.Kind == hook.Tracepoint && h.Scope == "syscalls" {
				names = append(names, cmp.Or(callsByTracepoint[name], name))
			}
		}
		if len(names) == 0 {
			continue
		}
		if err := l.count32BitCallsAt(event, names); err != nil {
			return err
		}
	}
	return nil
}

// callsByTracepoint names the calls whose tracepoints are named otherwise.
var callsByTracepoint = map[string]string{
	"newstat": "stat", "newlstat": "lstat", "newfstat": "fstat", "newuname": "uname",
	"sendfile64": "sendfile", "umount": "umount2", "fadvise64_64": "fadvise64",
}
