package attach

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// trampolines provides fentry and fexit.
type trampolines struct {
	*functions
	allowed func() (struct{}, error)
}

func newTrampolines(f *functions) *trampolines {
	return &trampolines{f, errno.Once(func() (struct{}, error) { return struct{}{}, tryTrampoline(f) })}
}

func tryTrampoline(f *functions) error {
	if _, err := f.types.Running(); err != nil {
		return err
	}
	program, err := loadReturning(0, ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceFEntry, AttachTo: "vfs_read"}, f.types.Cache())
	if err != nil {
		return errno.Explain(err, "use fentry and fexit")
	}
	defer program.Close()
	if runtime.GOARCH != "arm64" {
		return nil
	}
	// Linux 6.1 on arm64 loads these programs, and only fails to attach them.
	made, err := link.AttachTracing(link.TracingOptions{Program: program})
	if errors.Is(err, ebpf.ErrNotSupported) {
		return fault.Unsupportedf("this arm64 kernel cannot attach fentry or fexit; use kprobe and kretprobe")
	} else if err != nil {
		return errno.Explain(err, "use fentry and fexit")
	}
	return made.Close()
}

func (t *trampolines) check(hook.Kind) error {
	if _, err := t.allowed(); err != nil {
		return err
	}
	return t.refresh()
}

func (t *trampolines) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	hooks, err := t.matching(pattern)
	return slices.DeleteFunc(hooks, func(h hook.Hook) bool {
		found, err := t.find(h)
		return err != nil || found.declaration() == nil
	}), err
}

func (t *trampolines) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	found, err := t.find(h)
	if err != nil {
		return resolved{}, err
	}
	kprobe := hook.Hook{Kind: hook.Kprobe, Scope: h.Scope, Name: h.Name}
	if h.Kind.IsReturn() {
		kprobe.Kind = hook.Kretprobe
	}
	if found.Offset != 0 {
		return resolved{}, fmt.Errorf("%s is inside %s; only a kprobe goes there", h, found.Name)
	}
	declared := found.declaration()
	if declared == nil {
		return resolved{}, fmt.Errorf("%s is not traceable this way: the kernel's BTF does not describe it; use %s", h, kprobe)
	}
	if all, _ := t.table.Named(declared.Name); len(all) > 1 {
		return resolved{}, fmt.Errorf("%s is not traceable this way: %d functions have that name, and it would see one; use %s", h, len(all), kprobe)
	}
	return found.resolved(), nil
}

// attachTo is the one name that BTF has for a function with aliases.
func (t *trampolines) attachTo(h hook.Hook) string {
	if found, err := t.find(h); err == nil && found.declaration() != nil {
		return found.declaration().Name
	}
	return h.AttachTo()
}

func (t *trampolines) attach(l *Link, s site, program *ebpf.Program) error {
	made, err := linkToTarget(program, s.Kind)
	switch {
	case err == nil:
		l.hold(made)
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%s is not traceable: the kernel keeps probes out of it, or this program is attached already, or was loaded for another kind of hook", s)
	case errors.Is(err, unix.E2BIG):
		return tooManyPrograms(s.Hook)
	}
	return explain(err, s.Hook)
}

// linkToTarget attaches a program to the hook that it was loaded for. Unlike the library's links,
// it has the kernel refuse a program of another kind, such as an fmod_ret one given as fentry.
func linkToTarget(program *ebpf.Program, kind hook.Kind) (*os.File, error) {
	made, err := createLink(&linkHead{program: uint32(program.FD()), attachType: uint32(kind.AttachType())})
	if errors.Is(err, unix.EINVAL) && errno.LacksHelper(asm.FnMapLookupPercpuElem) { // which came with them
		return nil, errno.Lacks("BPF_LINK_CREATE for "+kind.String(), "5.19")
	}
	return made, err
}
