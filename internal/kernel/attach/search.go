package attach

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// List returns the hooks that fit a pattern as hook.ParseSearch reads it. Of
// several kinds, those that this kernel lacks are left out, and those that need
// more privileges give an error beside the rest.
func (a *Attacher) List(search string) ([]hook.Hook, error) {
	patterns, err := hook.ParseSearch(search)
	if err != nil {
		return nil, err
	}
	var all []hook.Hook
	var refusal error
	for _, pattern := range patterns {
		hooks, err := a.listKind(pattern)
		switch {
		case err == nil:
			all = append(all, hooks...)
		case len(patterns) == 1 || !errors.Is(err, fault.ErrUnsupported):
			return nil, err
		case !IsLacking(err):
			refusal = cmp.Or(refusal, err)
		}
	}
	return all, refusal
}

func (a *Attacher) listKind(pattern hook.Hook) ([]hook.Hook, error) {
	p, err := a.provider(pattern.Kind)
	if err != nil {
		return nil, err
	}
	if !pattern.Kind.IsUser() {
		return listSorted(p, pattern, nil)
	}
	hooks, err := listInFiles(p, pattern)
	if !hook.IsPattern(pattern.Scope) {
		for i := range hooks {
			hooks[i].Scope = pattern.Scope
		}
	}
	return sorted(hooks), err
}

func listSorted(p provider, pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	hooks, err := p.list(pattern, process)
	return sorted(hooks), err
}

func sorted(hooks []hook.Hook) []hook.Hook {
	slices.SortFunc(hooks, func(a, b hook.Hook) int {
		return cmp.Or(strings.Compare(a.Scope, b.Scope), strings.Compare(a.Provider, b.Provider), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(hooks)
}

// Has reports whether h, or some match of it, can be attached here. It fails
// only if descriptors or memory ran out, which is no answer.
func (a *Attacher) Has(h hook.Hook) (bool, error) {
	if len(errno.MissingCapabilities()) > 0 {
		return false, nil
	}
	p, err := a.provider(h.Kind)
	if err == nil && h.IsBare() {
		return true, nil
	}
	var matches []hook.Hook
	if err == nil && h.Kind.IsUser() {
		matches, err = listInFiles(p, h)
	} else if err == nil {
		matches, err = p.list(h, nil)
	}
	for i := 0; i < len(matches) && !errno.IsExhaustion(err); i++ {
		if _, err = p.resolve(matches[i], nil); err == nil {
			return true, nil
		}
	}
	if errno.IsExhaustion(err) {
		return false, err
	}
	return false, nil
}

// WhyNone explains a search that found nothing.
func (a *Attacher) WhyNone(search string) error {
	if h, err := hook.Parse(search); err == nil && !h.IsBare() && !h.IsPattern() {
		if _, err := a.Resolve([]hook.Hook{h}, Scope{}); err != nil {
			return err
		}
		if _, err := a.Context(h); err != nil {
			return err
		}
		return fmt.Errorf("%s is not traceable", h)
	}
	return fmt.Errorf("no hook that can be traced here matches %q", search)
}
