package attach

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/arrivals"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/source"
)

// A follower puts a link's user probes in the files that its processes map later.
type follower struct {
	*Link
	watch *arrivals.Watch
	// attach compiles and attaches the link's code for more hooks of its plan, whose binary was spelled so.
	attach func(binary string, hooks []hook.Hook) error
	// late counts the times that a process could run code that had no probes.
	late uint64
	// failed are files that could not be probed, and counted the last arrival that was late.
	failed  []locate.File
	counted arrivals.Arrival
}

// Follow starts to watch for files that the link's processes map later, if it has user hooks
// and a scope. It comes after Finish. From then on, call CatchUp whenever the attacher wakes.
func (l *Link) Follow(attach func(binary string, hooks []hook.Hook) error) (follows bool, err error) {
	if len(l.wishes) == 0 || l.scope == (Scope{}) {
		return false, nil
	}
	f := &follower{Link: l, attach: attach}
	if err := f.start(); errno.IsExhaustion(err) {
		return false, errno.Explain(err, "follow the files that processes load")
	} else if awaited := l.Awaited(); err != nil && len(awaited) > 0 {
		return false, fmt.Errorf("%s: no process has that file yet, and bpfsh cannot wait for it here: %w; give its path", awaited[0], err)
	} else if err != nil {
		l.blind = true
		return false, nil //nolint:nilerr // the files that are known have their probes, and Missed says that it may fall short
	}
	l.follower = f
	f.probeMapped(l.scope.dirs()) // since the plan was made
	return true, nil
}

func (f *follower) start() error {
	known, err := f.attacher.internals()
	if err != nil {
		return err
	} else if known.arrivals == nil {
		return errors.New("the kernel's BTF lacks what that needs")
	}
	options := arrivals.Options{Layout: known.arrivals, OwnOnly: f.scope.Command != nil, ByMainThread: f.pid() != 0}
	if options.Filter, err = plain(f.filter.Prefix(hook.RawTracepoint, source.Location{})); err != nil {
		return err
	}
	for _, w := range f.wishes {
		options.Prefixes = append(options.Prefixes, locate.Prefixes(w.Scope, w.tried)...)
	}
	slices.Sort(options.Prefixes)
	options.Prefixes = slices.Compact(options.Prefixes)
	if f.watch, err = f.attacher.Arrivals.Watch(options); err != nil {
		return err
	}
	f.own(f.watch)
	f.addMissed(f.missed)
	for _, file := range f.files {
		_ = f.watch.Know(file.Path) // if it has gone, a mapping of it is looked at again
	}
	if f.pid() != 0 && (f.endsWithMainThread || len(f.Awaited()) > 0 && !f.attacher.HasMulti(hook.Uprobe)) {
		_, own := f.process.ParentsBelowSelf()
		if err := f.watch.WatchExit(own); err != nil {
			return err
		}
	}
	if f.scope.Cgroup != nil && f.process == nil {
		if err := f.watch.WatchMoves(); err != nil {
			return err
		}
	}
	return f.watch.Arm(f.pid() != 0)
}

// CatchUp probes the files that have been mapped since the last call.
func (l *Link) CatchUp() {
	if f := l.follower; f != nil {
		f.watch.Handle(func(all []arrivals.Arrival) {
			for _, arrival := range all {
				f.handle(arrival)
			}
		})
	}
}

func (f *follower) handle(arrival arrivals.Arrival) {
	var dirs []string
	if process, err := pidns.Find(arrival.PID); err == nil {
		dirs = []string{process.Dir}
	}
	switch arrival.Cause {
	case arrivals.Mapped:
		f.handleMapping(arrival, dirs)
	case arrivals.Moved:
		f.handleMove(arrival, dirs)
	default:
		if f.pid() != 0 {
			f.moveBreakpoints(arrival)
		}
		f.probeMapped(dirs)
	}
}

// handleMove probes the files that a process has brought into the link's cgroup.
func (f *follower) handleMove(arrival arrivals.Arrival, dirs []string) {
	if !slices.Contains(f.scope.Cgroup.AllProcesses(), arrival.PID) {
		return
	}
	before := len(f.Hooks) + len(f.Skipped)
	if mapped := f.probeMapped(dirs); len(f.Hooks)+len(f.Skipped) > before {
		arrival.Base = filepath.Base(mapped[0].Name)
		f.countLate(arrival)
	}
}

func (f *follower) handleMapping(arrival arrivals.Arrival, dirs []string) {
	mapped := f.probeMapped(dirs)
	// Only now is it sure that the file was there to be found.
	if len(dirs) == 0 || !locate.HasCodeAt(dirs[0], arrival.Address) {
		if f.mayMatter(arrival) {
			f.countLate(arrival)
			f.probeExpected()
		}
		return
	}
	failed := slices.ContainsFunc(mapped, func(file locate.File) bool { return slices.ContainsFunc(f.failed, file.Same) })
	if failed || !arrival.Held && len(mapped) > 0 && f.mayMatter(arrival) {
		f.countLate(arrival)
	}
	if !failed {
		f.watch.Ignore(arrival)
	}
}

func (f *follower) countLate(arrival arrivals.Arrival) {
	if f.late == 0 && !arrival.Held {
		f.Warnings = append(f.Warnings, fmt.Sprintf("process %d could run %q before that had probes; "+
			"the link's .missed counts each such load once, however many calls it hid", arrival.PID, arrival.Base))
	}
	if arrival.PID != f.counted.PID || arrival.Address != f.counted.Address {
		f.late++
	}
	f.counted = arrival
}

func (f *follower) mayMatter(arrival arrivals.Arrival) bool {
	if arrival.Cause != arrivals.Mapped {
		return arrival.Cause != arrivals.Moved && f.pid() != 0
	}
	return slices.ContainsFunc(f.wishes, func(w *wish) bool { return locate.MayBe(w.Scope, arrival.Base, w.tried) })
}

// moveBreakpoints places them again, as the thread through which the kernel placed them has gone.
// With no main thread, it can only place them in every process.
func (f *follower) moveBreakpoints(arrival arrivals.Arrival) {
	f.everywhere = arrival.Cause == arrivals.MainThreadEnded
	err := errors.Join(f.watch.Arm(!f.everywhere), f.placeAgain())
	if err != nil {
		f.Warnings = append(f.Warnings, fmt.Sprintf("this link lost process %d with its main thread: %v", f.process.PID, err))
	}
	if err != nil || !arrival.Held {
		f.late++
	}
}

// probeMapped returns the files that some processes map for the link's hooks, having probed the new ones.
func (f *follower) probeMapped(dirs []string) (all []locate.File) {
	found := map[string][]locate.File{}
	for _, w := range f.wishes {
		files, ok := found[w.Scope]
		if !ok {
			files = locate.Mapped(w.Scope, dirs)
			found[w.Scope], all = files, append(all, files...)
		}
		f.probe(w, files)
	}
	return all
}

// probeExpected prepares for the next process, when one has ended too soon to be looked at.
func (f *follower) probeExpected() {
	for _, w := range f.wishes {
		files, _ := locate.For(w.Scope, f.scope.dirs())
		f.probe(w, files)
	}
}

func (f *follower) probe(w *wish, files []locate.File) {
	p := f.attacher.providers[w.Kind]
	for _, file := range files {
		if w.hasTried(file) {
			continue
		}
		w.tried = append(w.tried, file)
		if f.lacks(p, w.Hook, file) {
			continue
		}
		// A file may have taken the path of another since that was probed.
		f.files[file.Path] = plannedFile{file, true}
		hooks, attached, skipped := len(f.Hooks), len(f.Attached), len(f.Skipped)
		err := f.addIn(p, w.Hook, file, true)
		if err == nil && len(f.Hooks) > hooks {
			err = f.attach(w.Scope, f.Hooks[hooks:])
		}
		if err != nil {
			f.Skipped = append(f.Skipped, Skip{inFile(w.Hook, file), err})
		}
		if len(f.Skipped) == skipped {
			continue
		}
		if err != nil || len(f.Attached) == attached {
			f.failed = append(f.failed, file)
		}
		f.Warnings = append(f.Warnings, fmt.Sprintf("the link's .skipped lists what cannot be probed in %s, which was loaded later; the first: %v",
			file.Name, f.Skipped[skipped].Err))
	}
}

// missed also counts what has not been handled yet.
func (f *follower) missed() (uint64, error) {
	pending, lost := f.watch.Pending()
	pending = slices.DeleteFunc(pending, func(arrival arrivals.Arrival) bool { return arrival.Held || !f.mayMatter(arrival) })
	return f.late + lost + uint64(len(pending)), nil
}
