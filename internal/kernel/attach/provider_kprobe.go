package attach

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// kprobes provides kprobe, and what kretprobe shares with it.
type kprobes struct {
	*functions
	pmu      func() (pmu, error)
	tryMulti func() (bool, error)
}

func newKprobes(f *functions) *kprobes {
	return &kprobes{
		functions: f,
		pmu:       errno.Once(func() (pmu, error) { return findPMU("kprobe") }),
		tryMulti: errno.Once(func() (bool, error) {
			return refusesWith(unix.ESRCH, ebpf.AttachTraceKprobeMulti, func(program *ebpf.Program) (*os.File, error) {
				attr := newKprobeMulti(program, hook.Kprobe)
				attr.count, attr.names = 1, first([]unsafe.Pointer{cString("no such function")})
				return createLink(attr)
			})
		}),
	}
}

func (k *kprobes) check(hook.Kind) error {
	_, err := k.pmu()
	if errors.Is(err, fs.ErrNotExist) {
		return notBuilt("kprobes", "CONFIG_KPROBE_EVENTS")
	}
	if err != nil {
		return err
	}
	return k.refresh()
}

func (k *kprobes) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	if !pattern.IsPattern() && isBlacklisted(pattern.Name) {
		return nil, nil
	}
	return k.matching(pattern)
}

// isBlacklisted can tell only where debugfs is mounted.
func isBlacklisted(name string) bool {
	text, _ := os.ReadFile("/sys/kernel/debug/kprobes/blacklist")
	return strings.Contains(string(text), "\t"+name+"\n")
}

func (k *kprobes) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	found, err := k.find(h)
	if err != nil {
		return resolved{}, err
	}
	for _, s := range found.symbols {
		if inside, ok := k.table.Containing(s.Address + found.Offset); s.Address != 0 && (!ok || inside.Address != s.Address) {
			return resolved{}, fmt.Errorf("%s: the offset is past the end of the function", h)
		}
	}
	return found.resolved(), nil
}

func (k *kprobes) attach(link *Link, s site, program *ebpf.Program) error {
	found, err := k.find(s.Hook)
	if err != nil {
		return err
	}
	var events []*os.File
	before := len(link.probes)
	err = onTraceable(found.symbols, func(symbol kallsyms.Symbol) error {
		event, err := k.open(link, found.Hook, symbol)
		if err == nil {
			link.hold(event)
			events = append(events, event)
		}
		return err
	})
	if err != nil {
		return explainKprobe(err, found.Hook)
	}
	for i, event := range events {
		p := &link.probes[before+i]
		made, err := p.linkEvent(event, s, program)
		if err != nil {
			return err
		}
		p.missed = func() (uint64, error) { return linkMisses(made, kprobeMissedAt) }
		if _, err := p.missed(); err != nil {
			link.blind = true
			p.missed = func() (uint64, error) { return k.missesInMemory(event) }
		}
	}
	return nil
}

// onTraceable attaches to each of the functions that share a name. It passes
// over those that the kernel keeps probes out of, unless that is all of them.
func onTraceable(namesakes []kallsyms.Symbol, attach func(kallsyms.Symbol) error) (refusal error) {
	attached := false
	for _, symbol := range namesakes {
		switch err := attach(symbol); {
		case err == nil:
			attached = true
		case isUntraceable(err):
			refusal = err
		default:
			return err
		}
	}
	if attached {
		return nil
	}
	return refusal
}

func isUntraceable(err error) bool { return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) }

// open goes by name where that is unique, so that bpftool shows it.
func (k *kprobes) open(link *Link, h hook.Hook, symbol kallsyms.Symbol) (*os.File, error) {
	if all, _ := k.table.Named(symbol.Name); len(all) == 1 {
		event, err := k.openAt(link, h.Kind, symbol.Name, h.Offset)
		if !errors.Is(err, unix.EADDRNOTAVAIL) { // a variable shares the name
			return event, err
		}
	}
	if err := k.table.CheckAddresses(); err != nil {
		return nil, fmt.Errorf("%s: several symbols have this name, and %w", h, err)
	}
	return k.openAt(link, h.Kind, "", symbol.Address+h.Offset)
}

// openAt probes an offset from a symbol, or with no name an address.
func (k *kprobes) openAt(link *Link, kind hook.Kind, name string, offset uint64) (*os.File, error) {
	if kind.IsReturn() {
		if returns, err := link.returnProbes(); err != nil {
			return nil, err
		} else if returns != nil {
			return returns.open(cmp.Or(name, fmt.Sprintf("%#x", offset)))
		}
	}
	source, _ := k.pmu()
	return source.open(name, breakpoint{offset: offset}, kind.IsReturn(), 0)
}

func explainKprobe(err error, h hook.Hook) error {
	switch {
	case errors.Is(err, unix.EILSEQ):
		return fmt.Errorf("%s: the offset is not the start of an instruction", h)
	case errors.Is(err, unix.EINVAL) && h.Offset != 0:
		return fmt.Errorf("%s is not traceable: the kernel keeps probes out of that function, or off that instruction", h)
	case isUntraceable(err):
		return fmt.Errorf("%s is not traceable: the kernel keeps probes out of it (notrace, noinstr or the kprobe blacklist); try a caller or a tracepoint", h)
	}
	return explain(err, h)
}

// missesInMemory reads the counts of the kprobe behind a perf event, on a
// kernel that shows them only for kprobes made through tracefs.
func (k *kprobes) missesInMemory(event *os.File) (total uint64, err error) {
	spec, err := k.kernelGraph()
	if err != nil {
		return 0, err
	}
	l := kmem.Layout{Spec: spec}
	toListNode := []int32{
		l.Offset("task_struct.files"), l.Offset("files_struct.fdt"), l.Offset("fdtable.fd"), 8 * int32(event.Fd()),
		l.Offset("file.private_data"), l.Offset("perf_event.tp_event"),
		l.Offset("trace_probe_event.probes") - l.Offset("trace_probe_event.call"),
	}
	for _, counter := range []string{"trace_kprobe.rp.nmissed", "trace_kprobe.rp.kp.nmissed"} {
		last := l.Offset(counter) - l.Offset("trace_kprobe.tp.list")
		if l.Err != nil {
			return 0, l.Err
		}
		count, err := kmem.FromCurrentTask(append(toListNode, last)...)
		if err != nil {
			return 0, err
		}
		total += uint64(count)
	}
	return total, nil
}

func (k *kprobes) hasMulti() bool {
	has, _ := k.tryMulti()
	return has
}

func (k *kprobes) multiType(hooks []hook.Hook) ebpf.AttachType {
	if !k.hasMulti() || k.readHookable() != nil || k.table.CheckAddresses() != nil {
		return ebpf.AttachNone
	}
	for _, h := range hooks {
		found, err := k.find(h)
		if err != nil || found.Offset != 0 || !slices.ContainsFunc(found.symbols, k.isHookable) {
			return ebpf.AttachNone
		}
	}
	return ebpf.AttachTraceKprobeMulti
}

type kprobeMulti struct {
	linkHead
	flags, count              uint32
	names, addresses, cookies unsafe.Pointer
}

func newKprobeMulti(program *ebpf.Program, kind hook.Kind) *kprobeMulti {
	attr := &kprobeMulti{linkHead: linkHead{program: uint32(program.FD()), attachType: unix.BPF_TRACE_KPROBE_MULTI}}
	if kind.IsReturn() {
		attr.flags = unix.BPF_F_KPROBE_MULTI_RETURN
	}
	return attr
}

func (k *kprobes) attachMulti(link *Link, sites []site, program *ebpf.Program) error {
	var addresses, cookies []uint64
	var namesakes []kallsyms.Symbol
	for _, s := range sites {
		found, err := k.find(s.Hook)
		if err != nil {
			return err
		}
		namesakes = k.withSites(found.symbols) // or one that fails would have the whole list tried in halves
		for _, symbol := range namesakes {
			addresses, cookies = append(addresses, symbol.Address), append(cookies, s.cookie)
		}
	}
	s := sites[0]
	err := k.linkAddresses(link, s.Kind, addresses, cookies, program)
	if isUntraceable(err) && len(sites) == 1 && len(namesakes) > 1 {
		err = onTraceable(namesakes, func(symbol kallsyms.Symbol) error {
			return k.linkAddresses(link, s.Kind, []uint64{symbol.Address}, []uint64{s.cookie}, program)
		})
	}
	return explainKprobe(err, s.Hook)
}

func (k *kprobes) linkAddresses(link *Link, kind hook.Kind, addresses, cookies []uint64, program *ebpf.Program) error {
	if kind.IsReturn() {
		padding, err := k.paddingForSlots(len(addresses))
		if err != nil {
			return err
		}
		addresses = append(addresses, slices.Repeat(addresses[:1], padding)...)
		cookies = append(cookies, slices.Repeat(cookies[:1], padding)...)
	}
	attr := newKprobeMulti(program, kind)
	attr.count, attr.addresses, attr.cookies = uint32(len(addresses)), first(addresses), first(cookies)
	made, err := createLink(attr)
	if err == nil {
		link.hold(made).missed = func() (uint64, error) { return linkMisses(made, multiMissedAt) }
	}
	return err
}
