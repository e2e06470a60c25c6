package attach

import (
	"slices"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// newProviders is the table of providers: one for each of hook.Kinds.
func newProviders(a *Attacher) map[hook.Kind]provider {
	functions := &functions{Attacher: a}
	kprobe, trampoline, uprobe := newKprobes(functions), newTrampolines(functions), newUprobes(a)
	return map[hook.Kind]provider{
		hook.Kprobe:        kprobe,
		hook.Kretprobe:     kretprobes{kprobe},
		hook.Fentry:        trampoline,
		hook.Fexit:         trampoline,
		hook.Tracepoint:    tracepoints{a},
		hook.RawTracepoint: rawTracepoints{a},
		hook.BTFTracepoint: rawTracepoints{a},
		hook.Uprobe:        uprobe,
		hook.Uretprobe:     &uretprobes{uprobes: uprobe},
		hook.USDT:          markers{uprobe},
		hook.Profile:       samplers{},
		hook.Software:      samplers{},
		hook.Hardware:      samplers{},
		hook.Watchpoint:    watchpoints{},
		hook.Iterator:      iterators{a},
		hook.ModifyReturn:  modifiers{trampoline},
		hook.LSM:           securityHooks{trampoline},
		hook.XDP:           packetPrograms{},
		hook.TC:            packetPrograms{},
		hook.SocketFilter:  packetPrograms{},
		hook.CgroupSKB:     packetPrograms{},
		hook.StructOps:     tableMembers{a},
	}
}

// A provider finds and attaches the hooks of one kind, or of a few that work
// alike. It may also implement any of the interfaces that follow.
type provider interface {
	// check reports why this kernel, or these privileges, rule the kind out.
	check(kind hook.Kind) error
	// list returns the hooks that fit a pattern, in any order.
	list(pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error)
	// resolve finds one hook, or says why it cannot be attached.
	resolve(h hook.Hook, process *pidns.Process) (resolved, error)
	// context describes what a probe can read on one hook.
	context(h hook.Hook) (hook.Context, error)
	// attach adds to link what it opened, even if it then fails.
	attach(link *Link, s site, program *ebpf.Program) error
}

// A multiProvider can attach many hooks in one system call.
type multiProvider interface {
	// hasMulti reports whether the kernel has such links.
	hasMulti() bool
	// multiType is the attach type for these hooks, or none if they cannot share a link.
	multiType(hooks []hook.Hook) ebpf.AttachType
	attachMulti(link *Link, sites []site, program *ebpf.Program) error
}

// A multiPreferrer may do better with a multi link even for one hook.
type multiPreferrer interface{ prefersMulti() bool }

// An overloader has names that stand for several hooks without being patterns.
type overloader interface {
	overloads(h hook.Hook, process *pidns.Process) []hook.Hook
}

// A stackPointerLoser may have multi links that do not give a return probe the stack pointer.
type stackPointerLoser interface{ multiLosesStackPointer() bool }

// A targetNamer loads programs for another name than the hook's AttachTo.
type targetNamer interface{ attachTo(h hook.Hook) string }

// A watched provider may make things that no descriptor holds, which the watcher removes after kill -9.
type watched interface{ needsWatcher() bool }

// A finisher has work to do once all of a link's hooks are attached.
type finisher interface{ finish(link *Link) error }

type resolved struct {
	hook.Hook
	// place, with a site, is the same for two names of one piece of code. Nil stands for the hook.
	place any
	// warning says how the hook may see less than its name suggests.
	warning string
	// copies are the kernel functions that the warning is about, if any.
	copies []kallsyms.Symbol
	// doubt says why some of its events may be neither seen nor counted.
	doubt string
	// sites are the places that the hook stands for in a binary.
	sites []uint64
}

// A site is a hook and the cookie that its program gets there.
type site struct {
	hook.Hook
	cookie uint64
	// use is what that program reads.
	use assemble.ContextUse
}

// provider returns a kind's provider, and why the kind does not work here if it does not.
func (a *Attacher) provider(kind hook.Kind) (provider, error) {
	p := a.providers[kind]
	return p, p.check(kind)
}

// kindsOf returns the kinds among hooks, each once.
func kindsOf(hooks []hook.Hook) []hook.Kind {
	return slices.DeleteFunc(hook.Kinds(), func(kind hook.Kind) bool {
		return !slices.ContainsFunc(hooks, func(h hook.Hook) bool { return h.Kind == kind })
	})
}
