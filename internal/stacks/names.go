package stacks

import (
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

// stackNames is what a session needs to name frames. It follows where code is
// loaded from the first probe that takes stacks to the end of that probe's scope.
type stackNames struct {
	state      *script.State
	history    *images.History
	symbolizer *symbolize.Symbolizer
	imageTimes *bpfmap.Map // nil until a probe takes user stacks
	following  bool
	overflows  int // already reported
	warned     bool
}

var _ script.LossReporter = (*stackNames)(nil)

func NamesOf(state *script.State) *stackNames {
	return script.Shared(state, func() *stackNames {
		history := images.NewHistory()
		return &stackNames{state: state, history: history, symbolizer: symbolize.New(history)}
	})
}

func (n *stackNames) Follow(processes bool) {
	if !n.following {
		n.following = true
		n.state.Own(n)
	}
	n.warn(n.history.Follow(processes))
}

func (n *stackNames) warn(err error) {
	if err != nil && !n.warned {
		n.warned = true
		n.state.Warnf("some frames of stacks will have no names: %v", err)
	}
}

func (n *stackNames) String() string { return "image_times" }

// Handle is called as a program that takes user stacks is loaded.
func (n *stackNames) Handle() (_ *ebpf.Map, err error) {
	if n.imageTimes == nil {
		// An image that is pushed out gets a new time, which is as good.
		spec := bpfmap.Spec{Type: ebpf.LRUHash, Name: n.String(), Key: bpfmap.Words(compile.ImageKeyWords), Value: bpfmap.Words(1), MaxEntries: 1 << 15}
		if n.imageTimes, err = bpfmap.New(spec); err != nil {
			return nil, err
		}
		n.Follow(true)
	}
	return n.imageTimes.Handle()
}

// Adopt learns the processes that a probe was just attached to, before they can end.
func (n *stackNames) Adopt(process *pidns.Process, group *cgroup.Cgroup) {
	switch {
	case n.imageTimes == nil:
	case process != nil:
		n.history.Adopt([]int{process.PID})
	case group != nil:
		n.history.Adopt(group.AllProcesses())
	default:
		n.history.Adopt(images.Running())
	}
}

func (n *stackNames) UnseenLosses() []string {
	fresh := n.history.Overflows() - n.overflows
	if n.overflows += fresh; fresh == 0 {
		return nil
	}
	return []string{fmt.Sprintf("processes mapped code faster than it could be followed (%d times), so some frames of stacks have no names", fresh)}
}

func (n *stackNames) Close() error {
	times := n.imageTimes
	n.following, n.imageTimes = false, nil
	if err := n.history.Stop(); err != nil || times == nil {
		return err
	}
	return times.Close()
}
