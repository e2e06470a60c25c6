package attach

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// uprobes provides uprobe, and what uretprobe and usdt share with it.
type uprobes struct {
	attacher *Attacher
	binaries map[string]*binaryFile
	usedAt   time.Time // when one of them was last asked for
	pmu      func() (pmu, error)
	tryMulti func() (bool, error)
}

func newUprobes(a *Attacher) *uprobes {
	request := func(pid uint32) func(*ebpf.Program) (*os.File, error) {
		return func(program *ebpf.Program) (*os.File, error) {
			return batch{program: program, path: "/", places: []breakpoint{{}}}.link(pid)
		}
	}
	return &uprobes{
		attacher: a,
		binaries: map[string]*binaryFile{},
		pmu:      errno.Once(func() (pmu, error) { return findPMU("uprobe") }),
		// Kernels that accept a negative pid also take a pid to mean one thread.
		tryMulti: errno.Once(func() (bool, error) {
			if has, err := refusesWith(unix.EBADF, ebpf.AttachTraceUprobeMulti, request(0)); !has {
				return false, err
			}
			return refusesWith(unix.EINVAL, ebpf.AttachTraceUprobeMulti, request(math.MaxUint32))
		}),
	}
}

func (u *uprobes) check(hook.Kind) error {
	_, err := u.pmu()
	if errors.Is(err, fs.ErrNotExist) {
		return notBuilt("uprobes", "CONFIG_UPROBE_EVENTS")
	}
	return err
}

// mostBinaries bounds the symbol tables that are kept.
const mostBinaries = 16

// ForgetIdleBinaries drops what it has read from programs and libraries, if it has had no use
// for that for some time. It reports whether there was any.
func (a *Attacher) ForgetIdleBinaries(idle time.Duration) bool {
	u := a.providers[hook.Uprobe].(*uprobes)
	if len(u.binaries) == 0 || time.Since(u.usedAt) < idle {
		return false
	}
	clear(u.binaries)
	return true
}

// binary reads a file's functions, again if it has been rebuilt.
func (u *uprobes) binary(h hook.Hook, _ *pidns.Process) (*binaryFile, error) {
	path, err := locate.Binary(h.Scope, "")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	u.usedAt = time.Now()
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	if known := u.binaries[path]; known != nil && known.stat.Dev == stat.Dev && known.stat.Ino == stat.Ino && known.stat.Ctim == stat.Ctim && known.stat.Size == stat.Size {
		return known, nil
	}
	// A debug file that cannot be opened is passed over, with its functions.
	if err := errno.CheckSpare(3); err != nil {
		return nil, errno.Explain(err, "read "+path)
	}
	file, err := elfsym.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	if narrow := file.Arch() == hook.I386 && hook.Native() == hook.AMD64; file.Machine != objfile.NativeMachine() && !narrow {
		return nil, fmt.Errorf("%s is not traceable: %s holds code for %s, not %s", h, path, file.Machine, objfile.NativeMachine())
	}
	if len(u.binaries) >= mostBinaries {
		clear(u.binaries)
	}
	u.binaries[path] = &binaryFile{File: file, stat: stat}
	return u.binaries[path], nil
}

func (u *uprobes) list(pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	file, err := u.binary(pattern, process)
	if err != nil {
		return nil, err
	}
	h := pattern
	h.Scope = file.Path
	if h.Source != "" {
		_, err := file.sitesOf(h)
		return []hook.Hook{h}, err
	}
	// The star in a Go method's name, main.(*T).M, is no wildcard.
	if functions, err := file.functions(h); err == nil {
		return spelledAs(h, functions), nil
	}
	var hooks []hook.Hook
	functions := file.Functions
	if !h.Kind.IsReturn() {
		functions = slices.Concat(functions, file.onlyInlined().Functions)
	}
	for _, function := range functions {
		// gcc puts these in every program, without the sizes that finding their returns needs.
		if h.Kind.IsReturn() && function.Size == 0 && strings.HasSuffix(function.Name, "register_tm_clones") {
			continue
		}
		// An old version usually calls the default one, which would count twice.
		if name, ok := matchFunction(pattern.Name, function); ok && strings.Contains(function.Name, "@") == strings.Contains(pattern.Name, "@") {
			h.Name = name
			hooks = append(hooks, h)
		}
	}
	return hooks, nil
}

// matchFunction returns the name by which a function fits a pattern, which may be one of mangled names.
func matchFunction(pattern string, function elfsym.Function) (name string, ok bool) {
	if elfsym.IsMangled(pattern) || !hook.IsPattern(pattern) {
		return function.Name, hook.Match(pattern, function.Name)
	}
	name = function.Spelled()
	if hook.Match(pattern, name) {
		return name, true
	}
	short := function.Unqualified()
	return name, short != "" && hook.Match(pattern, short)
}

// spelledAs returns a hook for each overload among the functions that h names, or else h.
func spelledAs(h hook.Hook, functions []elfsym.Function) (hooks []hook.Hook) {
	if elfsym.IsMangled(h.Name) || isAddress(h.Name) {
		return []hook.Hook{h}
	}
	for _, function := range functions {
		one := h
		if elfsym.IsMangled(function.Name) {
			one.Name = function.Spelled()
		}
		if !slices.Contains(hooks, one) && (!h.Kind.IsReturn() || !isOnlyInlined(function)) {
			hooks = append(hooks, one)
		}
	}
	return hooks
}

// overloads returns the hooks that h stands for if it names functions of a file, and else nothing.
func (u *uprobes) overloads(h hook.Hook, process *pidns.Process) []hook.Hook {
	file, err := u.binary(h, process)
	if err != nil || !h.Kind.IsUserFunction() {
		return nil
	}
	functions, err := file.functions(h)
	if err != nil {
		return nil
	}
	return spelledAs(h, functions)
}

func (u *uprobes) resolve(h hook.Hook, process *pidns.Process) (resolved, error) {
	file, err := u.binary(h, process)
	if err != nil {
		return resolved{}, err
	}
	functions, err := file.entered(h)
	if err == nil && !h.Kind.IsReturn() {
		_, err = file.offsets(h, assemble.ContextUse{})
	}
	if err != nil {
		return resolved{}, err
	}
	type place struct {
		kind                  hook.Kind
		device, inode, offset uint64
		isLine                bool
	}
	h.Scope = file.Path
	found := resolved{Hook: h, place: place{h.Kind, file.stat.Dev, file.stat.Ino, h.Offset, h.Source != ""}}
	sites, _ := file.sitesOf(h)
	for _, s := range sites.list {
		found.sites = append(found.sites, s.id())
	}
	found.doubt = sites.doubt
	if copies := file.unseenCopies(h, functions); copies != "" {
		found.warning = fmt.Sprintf("%s does not see calls that go straight to %s", h, copies)
	} else if others := file.sharingVariants(h, functions); others != "" {
		found.warning = fmt.Sprintf("%s also sees the calls of %s, which the library gives the same code", h, others)
	}
	return found, nil
}

func (u *uprobes) context(h hook.Hook) (hook.Context, error) {
	file, err := u.binary(h, nil)
	if err != nil {
		return hook.Context{}, err
	}
	return file.contextOf(func() context.Context { return u.attacher.Running() }, h)
}

func (u *uprobes) hasMulti() bool {
	has, _ := u.tryMulti()
	return has
}

func (u *uprobes) multiType([]hook.Hook) ebpf.AttachType {
	if u.hasMulti() {
		return ebpf.AttachTraceUprobeMulti
	}
	return ebpf.AttachNone
}

func (u *uprobes) attach(link *Link, s site, program *ebpf.Program) error {
	return u.attachAs(ebpf.AttachNone, link, []site{s}, program)
}

func (u *uprobes) attachMulti(link *Link, sites []site, program *ebpf.Program) error {
	return u.attachAs(ebpf.AttachTraceUprobeMulti, link, sites, program)
}

func (u *uprobes) attachAs(attachType ebpf.AttachType, link *Link, sites []site, program *ebpf.Program) error {
	var all batches
	for _, s := range sites {
		file, err := u.binary(s.Hook, nil)
		if err != nil {
			return err
		}
		offsets, err := file.offsets(s.Hook, s.use)
		if err != nil {
			return err
		}
		for _, offset := range offsets {
			all.add(program, s.Scope, false, breakpoint{offset: offset, cookie: s.cookie})
		}
	}
	return u.place(link, all, attachType, sites[0].Hook)
}
