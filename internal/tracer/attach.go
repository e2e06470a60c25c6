// Package tracer takes code and hooks down to a live link: it compiles, loads and
// attaches, and has the session own the results. Its callers read the arguments.
package tracer

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
)

// Attach runs code on hooks, and returns the live link, which the session owns.
// The scope's process and cgroup restrict it.
func Attach(call *api.Call, hooks []hook.Hook, code Code, scope attach.Scope) (*Link, error) {
	process, group := scope.Process, scope.Cgroup
	if err := checkScope(hooks, scope); err != nil {
		return nil, err
	}
	attacher := Attacher(call.State)
	plan, err := attacher.Resolve(hooks, scope)
	if err != nil {
		return nil, err
	}
	if attacher.NeedsWatcher(plan) { // before these probes could count its start
		if err := KeepWatcher(call.State); err != nil {
			return nil, err
		}
	}
	filter, err := attacher.NewFilter(process, group)
	if err != nil {
		return nil, err
	}
	link := &Link{Link: attacher.NewLink(plan, filter), filter: filter, at: call.Caller()}
	sampled := !slices.ContainsFunc(plan.Hooks, func(h hook.Hook) bool { return h.Kind != hook.Profile })
	stacks.AdoptForSymbols(call.State, process, group)
	var once sync.Once
	link.adopt = func(call *api.Call) {
		once.Do(func() { stacks.Adopt(call.Context(), call.State, process, scope.Command, group, sampled) })
	}
	if err := link.attachAll(call, code); err != nil {
		return nil, errors.Join(err, link.Close(), link.releasePrograms(call.State))
	}
	call.Own(link)
	if slices.ContainsFunc(hooks, func(h hook.Hook) bool { return h.Kind.IsUser() }) {
		trimCachesLater(call.State)
	}
	if link.Link.MissesLaterCPUs {
		link.watches = append(link.watches, WatchHotplug(call, nil, "this link takes no samples"))
	}
	if link.follower != nil {
		call.Own(link.follower)
	}
	link.warn(call.State)
	if skipped := plan.Skipped; len(skipped) > 0 {
		call.Warnf("%s: could not attach to %d of %d matches, which the link's .skipped lists; the first: %v",
			link.Place(), len(skipped), len(skipped)+len(link.Link.Attached), skipped[0].Err)
	}
	return link, nil
}

// checkScope lets nothing change what the kernel does for every task by accident.
func checkScope(hooks []hook.Hook, scope attach.Scope) error {
	restricted := scope.Process != nil || scope.Cgroup != nil
	if restricted && scope.WholeMachine {
		return errors.New("whole_machine = True contradicts pid= and cgroup=; give one or the other")
	}
	for _, h := range hooks {
		if h.Kind.TakesPacket() {
			return hook.OnlyTestRun(h.Kind)
		}
		if h.Kind.ChangesKernel() && !restricted && !scope.WholeMachine {
			return fmt.Errorf("%s changes what the kernel does; give pid= or cgroup=, or whole_machine = True if it is meant for every process", h)
		}
	}
	return nil
}

func (l *Link) attachAll(call *api.Call, code Code) error {
	var first []hook.Hook
	var paths []string
	extra := map[string][]hook.Hook{}
	for _, h := range l.Link.Hooks {
		if !l.Link.IsExtra(h) {
			first = append(first, h)
		} else if extra[h.Scope] = append(extra[h.Scope], h); len(extra[h.Scope]) == 1 {
			paths = append(paths, h.Scope)
		}
	}
	if err := l.attachHooks(call, code, first); err != nil {
		return err
	}
	for _, path := range paths {
		if err := l.attachHooks(call, code, extra[path]); err != nil {
			if call.Context().Err() != nil || l.Link.Skip(extra[path][0].Whole(), err) != nil {
				return err
			}
		}
	}
	if err := l.Link.Finish(); err != nil {
		return err
	}
	return l.followFiles(call, code)
}

func (l *Link) attachHooks(call *api.Call, code Code, all []hook.Hook) error {
	code.skip = l.Link.Skip
	for _, hooks := range byKind(all) {
		parts, err := code.Parts(call, hooks)
		if err != nil {
			return err
		}
		if err := l.Link.CountMisses(call.Context(), leftOut(l.Link.Plan, hooks, parts)); err != nil {
			return err
		}
		for _, part := range parts {
			kind := hooks[0].Kind
			if part.Main, err = l.filter.Guard(part.Main, kind, call.Caller()); err != nil {
				return err
			}
			if part.isPaired() {
				l.Link.CountUnpaired(part.runtime.countUnpaired)
			}
			if !kind.Targeted() {
				err = l.attachPart(call, part)
			} else {
				err = l.attachEach(call, part)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Link) attachPart(call *api.Call, part CodePart) error {
	target := l.Link.Target(part.Hooks, part.Main, part.Loaded != nil)
	if part.isPaired() {
		if err := l.attachEntries(call, part); err != nil {
			return err
		}
		target = l.Link.PairedTarget(part.Hooks, part.Main, false)
	}
	program, err := LoadPart(call, part, target, "")
	if err != nil {
		return err
	}
	if program.takesUserStacks() {
		l.adopt(call)
	}
	before := len(l.Link.Attached)
	err = l.Link.Add(call.Context(), part.Hooks, part.Main, program.BPF.Program, target)
	if len(l.Link.Attached) == before {
		return errors.Join(err, call.Release(program))
	}
	l.Programs = append(l.Programs, program)
	return err
}

// attachEach loads the code once for each hook. The kernel checks the hook as
// it loads, so a refusal then may be the hook's fault.
func (l *Link) attachEach(call *api.Call, part CodePart) error {
	for _, h := range part.Hooks {
		one := part
		one.Hooks = []hook.Hook{h}
		if err := l.attachPart(call, one); err != nil {
			if call.Context().Err() != nil || l.Link.Skip(h, err) != nil {
				return err
			}
		}
	}
	return nil
}

// byKind groups hooks, in the order in which each kind first appears.
func byKind(hooks []hook.Hook) (groups [][]hook.Hook) {
	for _, h := range hooks {
		i := slices.IndexFunc(groups, func(group []hook.Hook) bool { return group[0].Kind == h.Kind })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], h)
	}
	return groups
}
