package attach

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/linger"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
)

// Link is the probes of one Plan. After any error, Close undoes them.
type Link struct {
	*Plan
	// Attached are the hooks of the plan that are live, or were until Close.
	Attached []hook.Hook
	// MissesLaterCPUs says that its samplers will not hear of a CPU that comes online.
	MissesLaterCPUs bool
	// Idle says that its programs do nothing any more, so that nobody can tell when they go.
	Idle bool

	attacher *Attacher
	filter   *Filter
	probes   []probe
	programs []watchedProgram
	owned    []io.Closer
	counts   []func() (uint64, error)
	// These are made when a hook first needs them.
	tally         *ebpf.Map
	nestedCounter *ebpf.Program
	returns       *returnProbes
	// nestedSamplesOf is the last program whose samples inside other programs are counted.
	nestedSamplesOf *ebpf.Program
	// withoutEntry are the return hooks that were skipped for want of their entries.
	withoutEntry []hook.Hook
	follower     *follower
	iterators    []iterator
	// everywhere says that breakpoints go in every process, as the plan's has no main thread.
	everywhere bool
	// endsWithMainThread says that the kernel removes some uprobe when that thread ends.
	endsWithMainThread bool
	// pinned holds the files in which breakpoints may have to be placed again, by path.
	pinned map[string]*os.File
	// blind says that some probe can miss events without the kernel counting them.
	blind bool
	// missedBefore is what the probes that are gone had missed.
	missedBefore uint64
}

// A probe is one attachment in the kernel.
type probe struct {
	// handles are closed last to first.
	handles []io.Closer
	// slow are those of the handles that the kernel takes long over.
	slow []*os.File
	// missed, if set, reads how often the probe fired and could not be handled.
	missed func() (uint64, error)
	// again, if set, makes a new probe like this one, whose breakpoints are one process's.
	again func() error
}

func (p probe) close() (err error) {
	for _, handle := range slices.Backward(p.handles) {
		err = errors.Join(err, handle.Close())
	}
	return err
}

type watchedProgram struct {
	*ebpf.Program
	missedAtStart uint64
}

// NewLink returns a link with nothing attached yet. The caller puts the filter
// before its programs, and closes it.
func (a *Attacher) NewLink(plan *Plan, filter *Filter) *Link {
	everywhere := plan.process != nil && len(plan.wishes) > 0 && plan.process.MainThreadEnded()
	return &Link{Plan: plan, attacher: a, filter: filter, everywhere: everywhere, pinned: map[string]*os.File{}}
}

// Target is Attacher.Target for code that this link will attach. A program that
// is loaded already was not loaded for a multi link.
func (l *Link) Target(hooks []hook.Hook, code *assemble.Func, loaded bool) loader.Target {
	// Newer kernels refuse a tail call from a multi link's program to a plain one.
	if errno.Capable(unix.CAP_SYS_ADMIN) && makesTailCalls(code) {
		return l.attacher.Target(hooks, false)
	}
	target := l.attacher.Target(hooks, !loaded)
	// The kernel removes a perf event's uprobe once the process's main thread has
	// ended. The filter has the code loaded again anyway.
	kind := hooks[0].Kind
	if p, ok := l.attacher.providers[kind].(multiProvider); ok && l.process != nil && kind.IsUser() {
		target.AttachType = p.multiType(hooks)
	}
	return target
}

func makesTailCalls(code *assemble.Func) bool {
	return slices.ContainsFunc(code.Reachable(), func(f *assemble.Func) bool {
		return slices.ContainsFunc(f.Body, func(ins assemble.Instruction) bool {
			return ins.Raw.IsBuiltinCall() && ins.Raw.Constant == int64(asm.FnTailCall)
		})
	})
}

// Add attaches a program, which was loaded from code for Target(hooks), to hooks of the
// plan. Where the kind has cookies, each hook's is its index in hooks.
func (l *Link) Add(ctx context.Context, hooks []hook.Hook, code *assemble.Func, program *ebpf.Program, target loader.Target) error {
	if ctx.Err() != nil { // the program may have been compiled without its types
		return context.Cause(ctx)
	}
	if err := l.watch(program); err != nil {
		return err
	}
	program = l.programs[len(l.programs)-1].Program // which lasts as long as the link
	return l.addSites(ctx, hooks, code, program, target, func(s site, err error) error {
		if err != nil {
			return l.Skip(s.Hook, err)
		}
		l.noteAttached(s.Hook)
		return nil
	})
}

// An outcome is told how attaching went at a site. Its own error ends the attaching.
type outcome func(site, error) error

func (l *Link) addSites(ctx context.Context, hooks []hook.Hook, code *assemble.Func, program *ebpf.Program, target loader.Target, done outcome) error {
	use := assemble.AnyUse
	if code != nil && hooks[0].Kind.IsUser() {
		use = code.ContextUse()
	}
	sites := make([]site, len(hooks))
	for i, h := range hooks {
		sites[i] = site{h, uint64(i), use}
	}
	if sites = slices.DeleteFunc(sites, l.lacksEntry); len(sites) == 0 {
		return nil
	}
	p := l.attacher.providers[hooks[0].Kind]
	if multi, ok := p.(multiProvider); ok && target.AttachType != hooks[0].Kind.AttachType() {
		return l.addMulti(ctx, multi, sites, program, done)
	}
	l.endsWithMainThread = l.endsWithMainThread || l.process != nil && hooks[0].Kind.IsUser()
	for _, s := range sites {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := done(s, l.attempt(func() error { return p.attach(l, s, program) })); err != nil {
			return err
		}
	}
	return nil
}

func (l *Link) noteAttached(h hook.Hook) {
	if h == h.Whole() || !slices.Contains(l.Attached, h.Whole()) {
		l.Attached = append(l.Attached, h.Whole())
	}
}

// addMulti halves a batch that fails, since the kernel does not say which hook
// it refused.
func (l *Link) addMulti(ctx context.Context, p multiProvider, sites []site, program *ebpf.Program, done outcome) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch err := l.attempt(func() error { return p.attachMulti(l, sites, program) }); {
	case err == nil:
		for _, s := range sites {
			err = errors.Join(err, done(s, nil))
		}
		return err
	case len(sites) == 1:
		return done(sites[0], err)
	case errno.IsExhaustion(err):
		return err
	}
	if err := l.addMulti(ctx, p, sites[:len(sites)/2], program, done); err != nil {
		return err
	}
	return l.addMulti(ctx, p, sites[len(sites)/2:], program, done)
}

// attempt undoes what attach did if it fails, so that no hook is half attached.
func (l *Link) attempt(attach func() error) error {
	before := len(l.probes)
	err := attach()
	if err != nil {
		_ = closeProbes(l.probes[before:])
		l.probes = l.probes[:before]
	}
	return err
}

// hold starts a probe with its first handle. The result is valid until the next call.
func (l *Link) hold(handle io.Closer) *probe {
	l.probes = append(l.probes, probe{handles: []io.Closer{handle}})
	return &l.probes[len(l.probes)-1]
}

// watch keeps a descriptor of its own, as the script may close the program.
func (l *Link) watch(program *ebpf.Program) error {
	own, err := program.Clone()
	if err != nil {
		return errno.Explain(err, "attach a program")
	}
	missed, _ := recursionMisses(own)
	l.programs = append(l.programs, watchedProgram{own, missed})
	return nil
}

// Finish comes after the last Add. It fails if nothing of some pattern could be attached.
func (l *Link) Finish() error {
	if err := l.checkPatterns(); err != nil {
		return err
	}
	for _, kind := range kindsOf(l.Attached) {
		if p, ok := l.attacher.providers[kind].(finisher); ok {
			if err := p.finish(l); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close detaches every probe. Missed still works after it.
func (l *Link) Close() error {
	l.missedBefore += l.missedByProbes()
	if linger.Allowed() && (l.Idle || l.process != nil && l.process.HasEnded()) {
		for _, p := range l.probes {
			if p.slow != nil {
				linger.Hold(p.slow...)
			}
		}
	}
	err := closeProbes(l.probes)
	l.missedBefore += l.missedByPrograms() + l.missedByCounts()
	for _, program := range l.programs {
		err = errors.Join(err, program.Close())
	}
	for _, closer := range slices.Backward(l.owned) {
		err = errors.Join(err, closer.Close())
	}
	l.probes, l.programs, l.owned, l.counts, l.follower, l.iterators = nil, nil, nil, nil, nil, nil
	return err
}

// mostClosers bounds the threads that wait in the kernel at once.
const mostClosers = 128

// closeProbes works on many at once: each waits for RCU grace periods, which
// concurrent waiters share.
func closeProbes(probes []probe) error {
	errs := make([]error, len(probes))
	room := make(chan struct{}, mostClosers)
	var closers sync.WaitGroup
	for i, p := range probes {
		room <- struct{}{}
		closers.Go(func() {
			defer func() { <-room }()
			errs[i] = p.close()
		})
	}
	closers.Wait()
	return errors.Join(errs...)
}

// own has the link close something once its probes are gone and their misses are read.
func (l *Link) own(closer io.Closer) { l.owned = append(l.owned, closer) }
