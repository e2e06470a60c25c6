package attach

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
)

// kretprobes provides kretprobe.
//
// A kretprobe needs a slot for each call that has yet to return, and the kernel
// gives it about two for each CPU. Neither a perf event nor a multi link can
// ask for more, so each is given more in its own way.
type kretprobes struct{ *kprobes }

const (
	slotsPerFunction = tracefs.MostReturnSlots
	// mostSharedSlots is for a multi link, whose functions share their slots.
	mostSharedSlots = 8 * slotsPerFunction
	// mostSeparateSlots bounds a link of perf events to about 64 MiB.
	mostSeparateSlots = 1 << 20
)

// paddingForSlots says how many more addresses a multi link on that many needs.
// Its slots go by the length of its list, in which repeats do nothing else.
// A kernel without such slots has no limit, and would run a repeat again.
func (k *kprobes) paddingForSlots(addresses int) (int, error) {
	if known, err := k.internals(); !known.multiHasSlots {
		return 0, err
	}
	possible, err := cpus.Possible()
	if err != nil {
		return 0, err
	}
	slotsPerAddress := 2 * len(possible)
	wanted := min(addresses*slotsPerFunction, mostSharedSlots)
	return max(0, (wanted+slotsPerAddress-1)/slotsPerAddress-addresses), nil
}

// prefersMulti holds where a multi link reports its misses: it has many slots without anything in tracefs.
func (k kretprobes) prefersMulti() bool {
	known, _ := k.internals()
	return known.multiReportsMisses
}

// needsWatcher holds where all kretprobes go in tracefs.
func (k kretprobes) needsWatcher() bool { return !k.hasMulti() && tracefs.CheckProbes() == nil }

// returnProbes are a link's kretprobes in tracefs, where they can be given slots.
type returnProbes struct {
	group string
	note  *watcher.Note // no descriptor holds them, so the watcher removes them after kill -9
	slots int
	made  int
}

// returnProbes gives nil where bpfsh may not write to tracefs.
func (l *Link) returnProbes() (*returnProbes, error) {
	if l.returns != nil {
		return l.returns, nil
	}
	if err := tracefs.CheckProbes(); err != nil {
		return nil, onlyExhaustion(err)
	}
	group := tracefs.NewGroup()
	note, err := watcher.NoteProbes(group)
	if err != nil {
		return nil, err
	}
	l.returns = &returnProbes{group: group, note: note, slots: min(slotsPerFunction, mostSeparateSlots/len(l.Hooks))}
	l.own(l.returns)
	return l.returns, nil
}

// open probes the return from a symbol or an address.
func (r *returnProbes) open(place string) (*os.File, error) {
	r.made++
	event := tracefs.Event{Category: r.group, Name: fmt.Sprint("return", r.made)}
	if err := tracefs.AddReturnProbe(event, place, r.slots); err != nil {
		return nil, err
	}
	id, err := event.ID()
	if err != nil {
		return nil, err
	}
	return openTraceEvent(unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id}, 0)
}

func (r *returnProbes) Close() error {
	return errors.Join(tracefs.RemoveProbes(r.group), r.note.Close())
}
