// Package stacks is a session's stacks: their values in a script, and what takes and names them.
package stacks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
	"github.com/bpfsh/bpfsh/internal/stacks/unwind"
)

// Session is what a session needs to take stacks and name their frames. It works
// from the first probe that takes stacks to the end of that probe's scope.
type Session struct {
	state       *script.State
	history     *images.History
	symbolizer  *symbolize.Symbolizer
	resolver    kallsyms.Resolver
	unwinder    *unwind.Unwinder
	owned       bool
	adoptedSelf bool
	overflows   int                       // already reported
	reads       map[*stream.Stream]uint64 // at the last collection
	warned      bool
	tidied      time.Time
}

var _ script.LossReporter = (*Session)(nil)

// Of returns a session's stacks.
func Of(state *script.State) *Session {
	return script.Shared(state, func() *Session {
		s := &Session{state: state, history: images.NewHistory(), tidied: time.Now()}
		s.symbolizer = symbolize.New(s.history)
		s.unwinder = unwind.New(s.history, func(user bool) {
			s.own()
			_ = s.resolver.Open() // without it, names come from the whole table
			s.warn(s.history.Follow(user))
		})
		return s
	})
}

// walking returns a session's stacks if it has a probe that takes user stacks, and else nil.
func walking(state *script.State) *Session {
	if s, ok := script.IfShared[*Session](state); ok && s.unwinder.Walking() {
		return s
	}
	return nil
}

func (s *Session) own() {
	if !s.owned {
		s.owned = true
		s.state.Own(s)
	}
}

func (s *Session) warn(err error) {
	if err != nil && !s.warned {
		s.warned = true
		s.state.Warnf("some frames of stacks will have no names: %v", err)
	}
}

// Library returns the Starlark that probes take stacks with.
func (s *Session) Library(thread *starlark.Thread) (compile.StackLibrary, error) {
	return s.unwinder.Library(thread, &s.state.Sources, s.state.Builtins)
}

// CompileHelpers must follow the compilation of a probe that takes user stacks.
func (s *Session) CompileHelpers(script compile.Script, kernel compile.Kernel) error {
	return s.unwinder.CompileHelpers(script, kernel)
}

// patience is how long a probe on many processes waits for their tables before it starts.
const patience = 3 * time.Second

// Adopt learns the processes that a probe is about to be attached to, before they
// can end, and loads their unwind tables. If the probe is meant for a command, other
// processes' tables wait until a stack needs them.
func Adopt(ctx context.Context, state *script.State, process, command *pidns.Process, group *cgroup.Cgroup, sampled bool) {
	s := walking(state)
	if s == nil {
		return
	}
	pids, wait := inScope(process, group), patience
	s.history.Adopt(pids)
	if only := cmp.Or(process, command); only != nil {
		pids, wait = []int{only.PID}, 0
	}
	switch {
	case !sampled: // samples come slowly enough for each to wait for the tables that it needs
		s.unwinder.Prepare(ctx, pids, wait)
	case process != nil: // but Python frames cannot wait
		s.unwinder.PrepareInterpreters(process.PID)
	}
}

func inScope(process *pidns.Process, group *cgroup.Cgroup) []int {
	switch {
	case process != nil:
		return []int{process.PID}
	case group != nil:
		return group.AllProcesses()
	}
	return images.Running()
}

// AdoptForSymbols learns the processes that any probe is about to be attached to, if the script has user.symbol.
func AdoptForSymbols(state *script.State, process *pidns.Process, group *cgroup.Cgroup) {
	if state.Sources.NamesUserAddresses() {
		following(state).history.Adopt(inScope(process, group))
	}
}

// AdoptSelf is Adopt for a program that bpfsh itself is about to run.
func AdoptSelf(ctx context.Context, state *script.State) {
	if s := walking(state); s != nil && !s.adoptedSelf {
		s.adoptedSelf = true
		s.unwinder.Prepare(ctx, []int{os.Getpid()}, 0)
	}
}

// ExpectHeld loads the unwind tables for a held child that is about to start.
func ExpectHeld(ctx context.Context, state *script.State, pid int) {
	if s := naming(state); s != nil && s.unwinder.Walking() {
		s.unwinder.Prepare(ctx, []int{pid}, 0)
	} else if s != nil {
		s.history.Adopt([]int{pid})
	}
}

// Expect loads the unwind tables for a command that is about to start.
func Expect(ctx context.Context, state *script.State, command string) {
	if s := naming(state); s != nil && s.unwinder.Walking() {
		if path, err := exec.LookPath(command); err == nil {
			s.unwinder.PrepareProgram(ctx, path)
		}
	}
}

// Pin keeps the frames of stacks beside a map of them that has been pinned at a path.
func (s *Session) Pin(path string) error {
	s.own()
	return s.unwinder.PinArchive(path)
}

// OpenPinned finds the frames for the map of stacks that is pinned at a path.
func (s *Session) OpenPinned(path string) error {
	s.own()
	return s.unwinder.OpenArchive(path)
}

// UnseenLosses implements script.LossReporter.
func (s *Session) UnseenLosses() (losses []string) {
	if fresh := s.history.Overflows() - s.overflows; fresh > 0 {
		s.overflows += fresh
		losses = append(losses, fmt.Sprintf("processes mapped code faster than it could be followed (%d times), so some frames of stacks have no names", fresh))
	}
	broken, err := s.unwinder.Losses()
	for _, reason := range slices.Sorted(maps.Keys(broken)) {
		losses = append(losses, fmt.Sprintf("%s (%d of the stacks that waited for an unwind table)", reason.Fault(), broken[reason]))
	}
	if err != nil {
		losses = append(losses, fmt.Sprintf("some stacks are broken: %v", err))
	}
	return losses
}

// Close releases what is in the kernel. Stacks can still be read and named.
func (s *Session) Close() error {
	s.owned, s.adoptedSelf = false, false
	s.symbolizer.Close()
	return errors.Join(s.unwinder.Close(), s.history.Stop(), s.resolver.Close())
}
