package tracer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Link is code that is attached to hooks.
type Link struct {
	Link     *attach.Link
	filter   *attach.Filter
	Programs []*Program
	entries  []*Program // that return probes need
	at       source.Location
	detached bool
	watches  []*LossWatch
	follower *fileFollower
	// missedSeen is the count that the script last read.
	missedSeen uint64
	// filesSeen says that the script has asked which files were probed.
	filesSeen bool
	// adopt prepares for the user stacks of the processes in scope, when a program first needs them.
	adopt func(*api.Call)
}

var (
	_ script.SlowProducer = (*Link)(nil)
	_ script.LossReporter = (*Link)(nil)
)

func (l *Link) Place() string { return fmt.Sprintf("%s:%d", l.at.File, l.at.Line) }

func (l *Link) Summary() string {
	hooks := slices.Concat(l.Link.Attached, l.Link.Awaited())
	if len(hooks) == 0 {
		return "no file"
	}
	text := render.EscapeName(hooks[0].String())
	if more := len(hooks) - 1; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// warn passes on the plan's new warnings.
func (l *Link) warn(state *script.State) {
	for _, warning := range l.Link.Warnings {
		state.Warnf("%s: %s", l.Place(), warning)
	}
	l.Link.Warnings = nil
}

func (l *Link) Stop() error {
	l.detached = true
	return l.Link.Close()
}

func (l *Link) StopsSlowly() {}

func (l *Link) Close() error { return errors.Join(l.Stop(), l.filter.Close()) }

func (l *Link) releasePrograms(state *script.State) (err error) {
	for _, program := range slices.Concat(l.Programs, l.entries) {
		err = errors.Join(err, state.Release(program))
	}
	return err
}

func (l *Link) UnseenLosses() (losses []string) {
	for _, h := range l.Link.Awaited() {
		if !l.filesSeen {
			losses = append(losses, fmt.Sprintf("%s: %s probed nothing, as no process was seen to load %s", l.Place(), h, h.Scope))
		}
	}
	missed, _ := l.Link.Missed()
	if missed <= l.missedSeen {
		return losses
	}
	events := fmt.Sprint(missed, " events")
	if l.missedSeen > 0 {
		events = fmt.Sprint(missed-l.missedSeen, " more events")
	}
	return append(losses, fmt.Sprintf("%s: the kernel did not run the probe for %s on %s; see the link's .missed", l.Place(), events, l.Summary()))
}

// Detached reports whether the probes have been removed.
func (l *Link) Detached() bool { return l.detached }

// SeeMissed counts the events that the kernel did not run the probe for. The script has then seen them.
func (l *Link) SeeMissed() (missed uint64, complete bool) {
	l.missedSeen, complete = l.Link.Missed()
	return l.missedSeen, complete
}

// SeeFiles returns the files that were probed. A script that asks can tell for itself which never came.
func (l *Link) SeeFiles() []string {
	l.filesSeen = true
	return l.Link.Files()
}

// Detach removes the probes, then delivers the events still queued.
func (l *Link) Detach(call *api.Call) error {
	closeErr := l.Close()
	for _, watch := range l.watches {
		watch.End()
	}
	if l.follower != nil {
		closeErr = errors.Join(closeErr, call.Release(l.follower))
	}
	deliverErr := call.Deliver(call.Thread)
	closeErr = errors.Join(closeErr, l.releasePrograms(call.State))
	// With a loss to own up to, it stays until the script has had its chance to look.
	if len(l.UnseenLosses()) == 0 {
		closeErr = errors.Join(closeErr, call.Release(l))
	}
	if deliverErr != nil {
		return deliverErr
	}
	return closeErr
}
