package attach

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/program/usdt"
)

// markers provides usdt, as a uprobe on each of a marker's sites.
type markers struct{ *uprobes }

func (b *binaryFile) readMarkers() (err error) {
	if b.markers == nil {
		b.markers, err = usdt.Open(b.Path)
	}
	return err
}

// markerSites returns the sites of one marker, or the one that h picks.
func (b *binaryFile) markerSites(h hook.Hook) ([]usdt.Site, error) {
	if err := b.readMarkers(); err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	var sites []usdt.Site
	var providers []string
	for _, s := range b.markers.Sites {
		if s.Name == h.Name && s.Provider == cmp.Or(h.Provider, s.Provider) && s.Address == cmp.Or(h.Site, s.Address) {
			if s.Err != nil {
				return nil, fmt.Errorf("%s is not traceable: %w", h, s.Err)
			}
			sites, providers = append(sites, s), append(providers, s.Provider)
		}
	}
	switch providers = slices.Compact(providers); len(providers) {
	case 0:
		return nil, b.noSuchMarker(h)
	case 1:
		return sites, nil
	}
	return nil, fmt.Errorf("%s: the providers %s each have this marker; name one, as in %s, or * for all",
		h, strings.Join(providers, " and "), h.Kind.Usage())
}

func (b *binaryFile) noSuchMarker(h hook.Hook) error {
	if len(b.markers.Sites) == 0 {
		return fmt.Errorf("%s: %s has no USDT markers; they come from the macros of <sys/sdt.h>, which a build may have to turn on", h, b.Path)
	}
	var names []string
	for _, s := range b.markers.Sites {
		names = append(names, s.Provider+":"+s.Name)
	}
	wanted := cmp.Or(h.Provider, b.markers.Sites[0].Provider) + ":" + h.Name
	advice := cmp.Or(fault.Suggest(wanted, slices.Compact(names)), fmt.Sprintf("; see bpfsh list 'usdt:%s'", h.Scope))
	return fmt.Errorf("%s: no such marker in %s%s", h, b.Path, advice)
}

func (m markers) list(pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	file, err := m.binary(pattern, process)
	if err != nil {
		return nil, err
	}
	if err := file.readMarkers(); err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	var hooks []hook.Hook
	for _, s := range file.markers.Sites {
		if hook.Match(cmp.Or(pattern.Provider, "*"), s.Provider) && hook.Match(pattern.Name, s.Name) {
			hooks = append(hooks, hook.Hook{Kind: hook.USDT, Scope: file.Path, Provider: s.Provider, Name: s.Name})
		}
	}
	return hooks, nil
}

func (m markers) resolve(h hook.Hook, process *pidns.Process) (resolved, error) {
	file, err := m.binary(h, process)
	if err != nil {
		return resolved{}, err
	}
	sites, err := file.markerSites(h)
	if err != nil {
		return resolved{}, err
	}
	type place struct {
		device, inode  uint64
		provider, name string
	}
	h.Scope, h.Provider = file.Path, sites[0].Provider
	found := resolved{Hook: h, place: place{file.stat.Dev, file.stat.Ino, h.Provider, h.Name}}
	for _, s := range sites {
		found.sites = append(found.sites, s.Address)
	}
	return found, nil
}

func (m markers) context(h hook.Hook) (hook.Context, error) {
	file, err := m.binary(h, nil)
	if err != nil {
		return hook.Context{}, err
	}
	sites, err := file.markerSites(h)
	if err != nil {
		return hook.Context{}, err
	}
	context := hook.MarkerContext(file.Arch(), h, file.markers.Arguments(sites[0], file.Arch()))
	file.addImplicit(&context, h, sites[0].Address)
	if len(sites) > 1 {
		context.Remark = fmt.Sprintf("as at the first of its %d sites", len(sites))
	}
	return context, nil
}

func (m markers) attach(link *Link, s site, program *ebpf.Program) error {
	return m.attachAs(ebpf.AttachNone, link, []site{s}, program)
}

func (m markers) attachMulti(link *Link, sites []site, program *ebpf.Program) error {
	return m.attachAs(ebpf.AttachTraceUprobeMulti, link, sites, program)
}

func (m markers) attachAs(attachType ebpf.AttachType, link *Link, sites []site, program *ebpf.Program) error {
	var all batches
	shadowed := map[*binaryFile][]usdt.Semaphore{}
	for _, s := range sites {
		file, err := m.binary(s.Hook, nil)
		if err != nil {
			return err
		}
		places, err := file.markerSites(s.Hook)
		if err != nil {
			return err
		}
		for _, at := range places {
			all.add(program, s.Scope, false, breakpoint{at.Offset, at.Semaphore.Offset, s.cookie})
			if at.Semaphore.Shadow != 0 && !slices.Contains(shadowed[file], at.Semaphore) {
				shadowed[file] = append(shadowed[file], at.Semaphore)
			}
		}
	}
	h := sites[0].Hook
	place := func() error { return m.place(link, all, attachType, h) }
	for file, semaphores := range shadowed {
		inner := place
		place = func() error { return m.raiseShadowed(link, shadowedSemaphores{file, semaphores}, attachType, h, inner) }
	}
	return place()
}
