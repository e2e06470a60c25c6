package attach

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

// rawTracepoints provides rawtracepoint and tp_btf.
type rawTracepoints struct{ *Attacher }

func (r rawTracepoints) check(kind hook.Kind) error {
	if kind != hook.BTFTracepoint {
		return nil
	}
	_, err := r.types.Running()
	return err
}

// names go by the function that the kernel makes for each tracepoint, which
// covers those that tracefs does not show and modules that have no BTF.
func (rawTracepoints) names() ([]string, error) {
	table, err := kallsyms.Load()
	if err != nil {
		return nil, err
	}
	var names []string
	for function := range table.Functions() {
		if name, ok := strings.CutPrefix(function.Name, "__traceiter_"); ok && !strings.Contains(name, ".") {
			names = append(names, name)
		}
	}
	return names, nil
}

func (r rawTracepoints) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	names, err := r.names()
	var hooks []hook.Hook
	for _, name := range names {
		if hook.Match(pattern.Name, name) {
			hooks = append(hooks, hook.Hook{Kind: pattern.Kind, Name: name})
		}
	}
	return hooks, err
}

// resolve leaves a raw tracepoint's name for the kernel to check, which spares
// a script that is right the reading of any table.
func (r rawTracepoints) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	if h.Kind == hook.BTFTracepoint && len(r.typesNamed("btf_trace_"+h.Name)) == 0 {
		if err := r.checkName(h); err != nil {
			return resolved{}, err
		}
		return resolved{}, fmt.Errorf("%s is not in the kernel's BTF; use rawtracepoint:%s", h, h.Name)
	}
	return resolved{Hook: h}, nil
}

func (r rawTracepoints) checkName(h hook.Hook) error {
	names, err := r.names()
	if err != nil || slices.Contains(names, h.Name) {
		return err
	}
	if _, err := (tracefs.Event{Category: "syscalls", Name: h.Name}).ID(); err == nil {
		return fmt.Errorf("%s: no such raw tracepoint; all system calls share sys_enter and sys_exit, or use tracepoint:syscalls:%s", h, h.Name)
	}
	return noSuch(h, "raw tracepoint", h.Name, names)
}

func (r rawTracepoints) context(h hook.Hook) (hook.Context, error) {
	context, known := hook.RawTracepointContext(h, r.typesNamed)
	if !known {
		return context, r.checkName(h)
	}
	return context, nil
}

func (r rawTracepoints) attach(l *Link, s site, program *ebpf.Program) (err error) {
	var made io.Closer
	if s.Kind == hook.BTFTracepoint {
		made, err = linkToTarget(program, s.Kind)
	} else {
		made, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: s.Name, Program: program})
	}
	switch {
	case err == nil:
		l.hold(made)
	case errors.Is(err, unix.ENOENT):
		if err := r.checkName(s.Hook); err != nil {
			return err
		}
	case errors.Is(err, unix.EINVAL) && s.Kind == hook.BTFTracepoint:
		return fmt.Errorf("%s: the program was loaded for another kind of hook", s)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%s: the program reads more arguments than the tracepoint has; see bpfsh list -v %[1]s", s)
	case errors.Is(err, unix.EEXIST):
		return alreadyAttached(s.Hook)
	}
	return explain(err, s.Hook)
}

func alreadyAttached(h hook.Hook) error {
	return fmt.Errorf("this program is already attached to %s; detach it first, or load it again", h)
}
