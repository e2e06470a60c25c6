// Package attach finds hooks in the running kernel and attaches programs to
// them. Every probe runs only while a descriptor holds it, so none outlives bpfsh.
package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/structops"
)

// A provider knows one kind of hook, or a kind and its return twin.
type provider interface {
	// check reports why this kernel, or these privileges, rule the kind out.
	check(kind hook.Kind) error
	// list returns the hooks that fit a pattern, in any order.
	list(pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error)
	// resolve finds one hook, or says why it cannot be attached.
	resolve(h hook.Hook, process *pidns.Process) (resolved, error)
	context(h hook.Hook) (hook.Context, error)
	// attach adds to link what it opened, even if it then fails.
	attach(link *Link, s site, program *ebpf.Program) error
}

// A multiProvider can attach many hooks in one system call.
type multiProvider interface {
	// multiType is the attach type for doing so, or none where it cannot be done.
	multiType(hooks []hook.Hook) ebpf.AttachType
	attachMulti(link *Link, sites []site, program *ebpf.Program) error
}

type resolved struct {
	hook.Hook
	// place is the same for two names of one piece of code. Nil stands for the hook.
	place any
	// warning says how the hook may see less than its name suggests.
	warning string
	// sites are the addresses that the hook stands for in a binary.
	sites []uint64
}

// A site is a hook and the cookie that its program gets there.
type site struct {
	hook.Hook
	cookie uint64
}

// Attacher remembers what it has learnt of the kernel. Use it from one goroutine.
type Attacher struct {
	// Running gives the context of the present call, whose end cuts short the conversion of a binary's DWARF.
	Running func() context.Context

	types     *ktypes.Kernel
	providers map[hook.Kind]provider
	functions *functions
	internals func() (internals, error)
	gates     gates
}

// New returns an attacher that has not looked at the kernel yet.
func New(types *ktypes.Kernel) *Attacher {
	a := &Attacher{Running: context.Background, types: types, internals: errno.Once(readInternals)}
	a.functions = &functions{Attacher: a}
	kprobe, trampoline, raw, uprobe := newKprobes(a.functions), newTrampolines(a.functions), rawTracepoints{a}, newUprobes(a)
	a.providers = map[hook.Kind]provider{
		hook.Kprobe: kprobe, hook.Kretprobe: kprobe,
		hook.Fentry: trampoline, hook.Fexit: trampoline,
		hook.Tracepoint:    tracepoints{a},
		hook.RawTracepoint: raw, hook.BTFTracepoint: raw,
		hook.Uprobe: uprobe, hook.Uretprobe: &uretprobes{uprobes: uprobe}, hook.USDT: markers{uprobe},
		hook.Profile: samplers{}, hook.Software: samplers{}, hook.Hardware: samplers{},
	}
	return a
}

// Kinds returns the kinds that can be attached, where the kernel has them.
func (a *Attacher) Kinds() []hook.Kind {
	return slices.DeleteFunc(hook.Kinds(), func(kind hook.Kind) bool { return a.providers[kind] == nil })
}

// provider returns the provider of a kind that works here.
func (a *Attacher) provider(kind hook.Kind) (provider, error) {
	p, ok := a.providers[kind]
	if !ok {
		return nil, fmt.Errorf("%s hooks cannot be attached this way", kind)
	}
	return p, p.check(kind)
}

// Check reports why this kernel, or these privileges, rule a kind out.
func (a *Attacher) Check(kind hook.Kind) error {
	_, err := a.provider(kind)
	return err
}

// List returns the hooks that fit a pattern as hook.ParseSearch reads it. Of
// several kinds, those that this kernel lacks are left out, and those that need
// more privileges give an error beside the rest.
func (a *Attacher) List(search string) ([]hook.Hook, error) {
	patterns, err := hook.ParseSearch(search)
	if err != nil {
		return nil, err
	}
	var all []hook.Hook
	var refusal error
	for _, pattern := range patterns {
		hooks, err := a.listKind(pattern)
		switch {
		case err == nil:
			all = append(all, hooks...)
		case len(patterns) == 1 || !errors.Is(err, fault.ErrUnsupported):
			return nil, err
		case !IsLacking(err):
			refusal = cmp.Or(refusal, err)
		}
	}
	return all, refusal
}

func (a *Attacher) listKind(pattern hook.Hook) ([]hook.Hook, error) {
	p, err := a.provider(pattern.Kind)
	if err != nil {
		return nil, err
	}
	hooks, err := listSorted(p, pattern, nil)
	if pattern.Kind.IsUser() {
		for i := range hooks {
			hooks[i].Scope = pattern.Scope
		}
	}
	return hooks, err
}

func listSorted(p provider, pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	hooks, err := p.list(pattern, process)
	slices.SortFunc(hooks, func(a, b hook.Hook) int {
		return cmp.Or(strings.Compare(a.Scope, b.Scope), strings.Compare(a.Provider, b.Provider), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(hooks), err
}

// Has reports whether h, or some match of it, can be attached here. It fails
// only if descriptors or memory ran out, which is no answer.
func (a *Attacher) Has(h hook.Hook) (bool, error) {
	if len(errno.MissingCapabilities()) > 0 {
		return false, nil
	}
	p, err := a.provider(h.Kind)
	if err == nil && h.IsBare() {
		return true, nil
	}
	var matches []hook.Hook
	if err == nil {
		matches, err = p.list(h, nil)
	}
	for i := 0; i < len(matches) && !errno.IsExhaustion(err); i++ {
		if _, err = p.resolve(matches[i], nil); err == nil {
			return true, nil
		}
	}
	if errno.IsExhaustion(err) {
		return false, err
	}
	return false, nil
}

// Context describes what a probe can read on a bare kind, or on one hook of a Plan.
func (a *Attacher) Context(h hook.Hook) (hook.Context, error) {
	if h.Kind == hook.StructOps && !h.IsBare() {
		return structops.Context(a.types, h)
	}
	if p, ok := a.providers[h.Kind]; ok && !h.IsBare() {
		return p.context(h)
	}
	return hook.BareContext(hook.Native(), h.Kind), nil
}

// PIDNamespace returns bpfsh's own. It opens no BTF in the initial namespace.
func (a *Attacher) PIDNamespace() (hook.PIDNamespace, error) { return pidns.Own(a.kernelGraph) }

func (a *Attacher) kernelGraph() (*btf.Spec, error) {
	spec, err := a.types.Spec()
	if err != nil {
		return nil, err
	}
	return spec.Graph(), nil
}

// typesNamed is a hook.Types that looks in vmlinux and then in the modules.
func (a *Attacher) typesNamed(name string) []btf.Type {
	if found := a.typesIn("", name); len(found) > 0 {
		return found
	}
	for _, module := range a.types.Modules() {
		if found := a.typesIn(module, name); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (a *Attacher) typesIn(module, name string) []btf.Type {
	spec, err := a.types.Spec()
	if module != "" {
		spec, err = a.types.Module(module)
	}
	if err != nil || strings.Contains(name, "___") { // which the library takes for a CO-RE flavour, and may panic on
		return nil
	}
	found, _ := spec.Graph().AnyTypesByName(name)
	return found
}

// Target says how to load one program for these hooks of one kind. With multi,
// it may be for a multi link, which other hooks cannot use.
func (a *Attacher) Target(hooks []hook.Hook, multi bool) loader.Target {
	h := hooks[0]
	target := loader.Target{Type: h.Kind.ProgramType(), AttachType: h.Kind.AttachType(), AttachTo: h.AttachTo()}
	if p, ok := a.providers[h.Kind].(multiProvider); ok && multi && a.prefersMulti(hooks) {
		target.AttachType = p.multiType(hooks)
	}
	if (h.Kind == hook.Fentry || h.Kind == hook.Fexit) && !h.IsBare() {
		if f, err := a.functions.find(h); err == nil && f.declaration() != nil {
			target.AttachTo = f.declaration().Name
		}
	}
	return target
}

func (a *Attacher) prefersMulti(hooks []hook.Hook) bool {
	// A multi link asks only for CAP_PERFMON, where a single uprobe needs CAP_SYS_ADMIN.
	if len(hooks) > 1 || !errno.Capable(unix.CAP_SYS_ADMIN) {
		return true
	}
	if hooks[0].Kind != hook.Kretprobe {
		return false
	}
	// It has many slots for returns without anything in tracefs, but at first did not report misses.
	known, _ := a.internals()
	return known.multiReportsMisses
}

// IsLacking reports whether err means that the kernel lacks something or
// refuses it to everyone, as opposed to bpfsh lacking privileges.
func IsLacking(err error) bool {
	return errors.Is(err, fault.ErrUnsupported) && (!errors.Is(err, fs.ErrPermission) || errno.Capable(unix.CAP_SYS_ADMIN))
}

func notBuilt(what, option string) error {
	return fault.Unsupportedf("%s are not built into this kernel (%s); %s", what, option, errno.TryAnotherKernel)
}

// noSuch reports a name that does not exist, and the near ones that do.
func noSuch(h hook.Hook, what, name string, candidates []string) error {
	advice := fault.Suggest(name, candidates)
	if advice == "" {
		search := h
		search.Name, search.Offset = "*"+h.Name+"*", 0
		if h.Kind == hook.Tracepoint {
			search.Scope = "*"
		}
		advice = fmt.Sprintf("; search with bpfsh list '%s'", search)
	}
	return fmt.Errorf("%s: no such %s%s", h, what, advice)
}

// WhyNone explains a search that found nothing.
func (a *Attacher) WhyNone(search string) error {
	if h, err := hook.Parse(search); err == nil && !h.IsBare() && !h.IsPattern() {
		if _, err := a.Resolve([]hook.Hook{h}, nil); err != nil {
			return err
		}
		if _, err := a.Context(h); err != nil {
			return err
		}
		return fmt.Errorf("%s is not traceable", h)
	}
	return fmt.Errorf("no hook that can be traced here matches %q", search)
}
