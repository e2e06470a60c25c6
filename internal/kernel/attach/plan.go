package attach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// Plan is what a list of hooks and patterns comes to on this kernel.
type Plan struct {
	// Hooks hold no pattern, and no code twice, even under two names. A hook
	// with several sites comes once for each.
	Hooks []hook.Hook
	// Skipped are the matches of patterns that cannot be attached.
	Skipped []Skip
	// Warnings say where a hook sees less than its name suggests.
	Warnings []string

	scope    Scope
	process  *pidns.Process
	wishes   []*wish
	found    map[string][]locate.File // by a binary's name
	files    map[string]plannedFile   // by path
	taken    map[code]hook.Hook
	required map[hook.Hook]bool // named outright, so never skipped
	patterns []expansion
	copied   []resolved // named functions of which the compiler made copies
	// doubted counts the hooks whose events may be neither seen nor counted.
	doubted int
}

// A code is one site of a resolved hook.
type code struct {
	place any
	site  uint64
}

// Skip is a match of a pattern that was not attached.
type Skip struct {
	Hook hook.Hook
	Err  error
}

type expansion struct {
	pattern hook.Hook
	matches []hook.Hook
}

// Resolve expands patterns and finds each hook.
func (a *Attacher) Resolve(hooks []hook.Hook, scope Scope) (*Plan, error) {
	plan := &Plan{
		scope: scope, process: scope.Process, taken: map[code]hook.Hook{}, required: map[hook.Hook]bool{},
		found: map[string][]locate.File{}, files: map[string]plannedFile{},
	}
	var p provider
	for i, h := range hooks {
		var err error
		if i == 0 || h.Kind != hooks[i-1].Kind { // the check may read files, and a list may be long
			p, err = a.provider(h.Kind)
		}
		switch {
		case h.IsBare():
			err = fmt.Errorf("hook %q: write it as %s", h, h.Kind.Usage())
		case err != nil:
			err = fmt.Errorf("%s: %w", h, err)
		case h.Kind.IsUser() && plan.process != nil && plan.process.HasEnded():
			err = fmt.Errorf("cannot attach to %s: process %d has ended", h, plan.process.PID)
		case h.Kind.IsUser():
			err = plan.addUser(p, h)
		default:
			err = plan.addSpelled(p, h)
		}
		if err != nil {
			return nil, err
		}
	}
	plan.warnOfCopies()
	return plan, plan.checkPatterns()
}

// warnOfCopies passes over the functions whose copies are in the plan too.
func (plan *Plan) warnOfCopies() {
	planned := map[hook.Hook]bool{}
	for _, h := range plan.Hooks {
		planned[hook.Hook{Kind: h.Kind, Name: h.Name}] = true
	}
	for _, found := range plan.copied {
		if slices.ContainsFunc(found.copies, func(s kallsyms.Symbol) bool { return !planned[hook.Hook{Kind: found.Kind, Name: s.Name}] }) {
			plan.Warnings = append(plan.Warnings, found.warning)
		}
	}
}

// addSpelled adds a pattern's matches, a name's overloads, or one hook.
func (plan *Plan) addSpelled(p provider, h hook.Hook) error {
	var named []hook.Hook
	if o, ok := p.(overloader); ok {
		named = o.overloads(h, plan.process)
	}
	if len(named) == 0 && h.IsPattern() {
		return plan.addPattern(p, h)
	} else if len(named) == 0 {
		return plan.addOne(p, h)
	}
	for _, one := range named {
		if err := plan.addOne(p, one); err != nil {
			return err
		}
	}
	return nil
}

func (plan *Plan) addOne(p provider, h hook.Hook) error {
	found, err := p.resolve(h, plan.process)
	if err != nil {
		return err
	}
	plan.required[plan.add(found)] = true
	if len(found.copies) > 0 {
		plan.copied = append(plan.copied, found)
	} else if found.warning != "" {
		plan.Warnings = append(plan.Warnings, found.warning)
	}
	return nil
}

func (plan *Plan) addPattern(p provider, pattern hook.Hook) error {
	matches, err := listSorted(p, pattern, plan.process)
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		return fmt.Errorf("%s matches nothing that can be traced; try a wider pattern with bpfsh list", pattern)
	}
	if pattern.Kind.IsUser() { // the first of a function's names stands for it: malloc, and not __GI___libc_malloc
		underscores := func(h hook.Hook) int { return len(h.Name) - len(strings.TrimLeft(h.Name, "_")) }
		slices.SortStableFunc(matches, func(a, b hook.Hook) int { return underscores(a) - underscores(b) })
	}
	for i, match := range matches {
		found, err := p.resolve(match, plan.process)
		if err == nil {
			matches[i] = plan.add(found)
		} else if err := plan.Skip(match, err); err != nil {
			return err
		}
	}
	plan.patterns = append(plan.patterns, expansion{pattern, matches})
	return nil
}

// add returns the hook that stands for found: itself, or an earlier alias.
func (plan *Plan) add(found resolved) hook.Hook {
	if found.doubt != "" {
		if plan.doubted++; plan.doubted == 1 {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s may have events that neither the probe nor .missed counts: %s", found.Hook, found.doubt))
		}
	}
	place, sites := found.place, found.sites
	if place == nil {
		place = found.Hook
	}
	if len(sites) == 0 {
		sites = []uint64{0}
	}
	standsFor := plan.taken[code{place, sites[0]}]
	for _, address := range sites {
		if _, ok := plan.taken[code{place, address}]; ok {
			continue
		}
		one := found.Hook
		if len(sites) > 1 {
			one.Site = address
		}
		plan.taken[code{place, address}], standsFor = found.Hook, found.Hook
		plan.Hooks = append(plan.Hooks, one)
	}
	return standsFor
}

// Skip records that h failed. It returns err instead if h was named outright,
// or if the failure is not h's own.
func (plan *Plan) Skip(h hook.Hook, err error) error {
	if plan.required[h.Whole()] && !plan.IsExtra(h) || errno.IsExhaustion(err) {
		return err
	}
	if h.Site != 0 {
		err = fmt.Errorf("at its site %#x: %w", h.Site&addressMask, err)
	}
	plan.Skipped = append(plan.Skipped, Skip{h.Whole(), err})
	return nil
}

// checkPatterns fails if every match of some pattern has been skipped.
func (plan *Plan) checkPatterns() error {
	failures := map[hook.Hook]error{}
	for _, skip := range plan.Skipped {
		failures[skip.Hook] = skip.Err
	}
patterns:
	for _, e := range plan.patterns {
		for _, match := range e.matches {
			if failures[match] == nil {
				continue patterns
			}
		}
		return fmt.Errorf("no match of %s can be attached: %w", e.pattern, failures[e.matches[0]])
	}
	return nil
}
