package builtins

import (
	"io"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
	"github.com/bpfsh/bpfsh/internal/script"
)

// descendants ends what the children of one scope have left running. That takes
// a look at every process, so it is done once for them all.
type descendants struct {
	state *script.State
	scope script.Mark
	marks map[lineage.Mark]bool // nil once closed
}

// followDescendants has those with this mark end with the current scope, and
// before the cgroups that they may be in are removed.
func followDescendants(state *script.State, mark lineage.Mark) {
	latest := script.Shared(state, func() **descendants { return new(*descendants) })
	if d := *latest; d == nil || d.marks == nil || d.scope != state.LastMark() {
		*latest = &descendants{state, state.LastMark(), map[lineage.Mark]bool{}}
	}
	(*latest).marks[mark] = true
	state.OwnAnew(*latest)
}

func (d *descendants) Close() error {
	marks := d.marks
	d.marks = nil
	// An orphan without a mark could be any child's, so it waits for the last.
	last := !slices.ContainsFunc(d.state.Resources(), func(resource io.Closer) bool {
		_, others := resource.(*descendants)
		return others
	})
	return lineage.EndOwn(func(mark lineage.Mark) bool { return marks[mark] }, last && process.AdoptsOrphans())
}

// sessionWatcher is the session's lease on the watcher, once it has one.
type sessionWatcher struct{ lease *watcher.Lease }

func (w *sessionWatcher) Close() error {
	defer func() { w.lease = nil }()
	return w.lease.Close()
}

// keepWatcher starts the process that cleans up after kill -9, for the rest of
// the session.
func keepWatcher(state *script.State) (err error) {
	w := script.Shared(state, func() *sessionWatcher { return new(sessionWatcher) })
	if w.lease != nil {
		return nil
	}
	if w.lease, err = watcher.Hold(); err == nil {
		state.OwnForSession(w)
	}
	return err
}

// startWatcherUnseen comes before a probe or a counter, which would count the
// watcher's start if the script needed one later.
func startWatcherUnseen(state *script.State) {
	if state.MayUse("run", "spawn", "bench", "struct_ops") || state.MayUse("cgroup") && state.MayUse(".create") {
		_ = keepWatcher(state) // what needs it tries again, and reports a failure
	}
}
