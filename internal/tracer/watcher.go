package tracer

import (
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
	"github.com/bpfsh/bpfsh/internal/script"
)

// sessionWatcher is the session's lease on the watcher, once it has one.
type sessionWatcher struct{ lease *watcher.Lease }

func (w *sessionWatcher) Close() error {
	defer func() { w.lease = nil }()
	return w.lease.Close()
}

// KeepWatcher starts the process that cleans up after kill -9, for the rest of
// the session.
func KeepWatcher(state *script.State) (err error) {
	w := script.Shared(state, func() *sessionWatcher { return new(sessionWatcher) })
	if w.lease != nil {
		return nil
	}
	if w.lease, err = watcher.Hold(); err == nil {
		state.OwnForSession(w)
	}
	return err
}

// StartWatcherUnseen comes before a probe or a counter, which would count the
// watcher's start if the script needed one later.
func StartWatcherUnseen(state *script.State) {
	if state.MayUse("run", "spawn", "bench", "struct_ops") || state.MayUse("cgroup") && state.MayUse(".create") {
		_ = KeepWatcher(state) // what needs it tries again, and reports a failure
	}
}
