package tracer

import (
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
)

// runnable leaves out the sites at which no code runs. Code that is not compiled for each
// site takes the registers for those of a real call, and so cannot run at a copy if it reads any.
func (code Code) runnable(attacher *attach.Attacher, hooks []hook.Hook) ([]hook.Hook, error) {
	if len(hooks) == 0 || !hooks[0].Kind.IsUserFunction() || hooks[0].IsBare() {
		return hooks, nil
	}
	p := code.Loaded
	if p != nil && p.runtime != nil && len(p.hooks) > 0 && !p.hooks[0].IsBare() {
		return withoutCopies(attacher, hooks)
	}
	readsRegisters := code.Assembly != nil && readsContext(code.Assembly) || p != nil && (p.BPF.Main == nil || readsContext(p.main))
	runnable, err := sitesWhere(attacher, hooks, func(h hook.Hook, fit hook.Fit) bool {
		return fit == hook.Required || fit == hook.IfReadable && (!readsRegisters || h.Source != "")
	})
	if err == nil && len(runnable) == 0 {
		err = fmt.Errorf("%s has only copies that the compiler changed, whose registers this code would misread; "+
			"attach a function, or give the address of a copy", hooks[0])
	}
	return runnable, err
}

func readsContext(code *assemble.Func) bool { return code.ContextUse().Words != 0 }

// withoutCopies keeps the functions themselves, if there are any, as one program cannot read every copy.
func withoutCopies(attacher *attach.Attacher, hooks []hook.Hook) ([]hook.Hook, error) {
	if !hooks[0].Kind.IsUserFunction() {
		return hooks, nil
	}
	own, err := sitesWhere(attacher, hooks, func(_ hook.Hook, fit hook.Fit) bool { return fit == hook.Required })
	if err != nil || len(own) > 0 {
		return own, err
	}
	return sitesWhere(attacher, hooks, func(_ hook.Hook, fit hook.Fit) bool { return fit == hook.IfReadable })
}

func sitesWhere(attacher *attach.Attacher, hooks []hook.Hook, keep func(hook.Hook, hook.Fit) bool) (kept []hook.Hook, err error) {
	for _, h := range hooks {
		context, err := attacher.Context(h)
		if err != nil {
			return nil, err
		}
		if keep(h, context.Fit) {
			kept = append(kept, h)
		}
	}
	return kept, nil
}

// A lack is a copy that does not have something which a function reads.
type lack struct {
	site hook.Hook
	err  error
}

// skipUnserved skips the matches of a pattern for none of whose sites there is a part.
func skipUnserved(lacking []lack, parts []CodePart, skip func(hook.Hook, error) error) {
	settled := map[hook.Hook]bool{}
	for _, part := range parts {
		for _, h := range part.Hooks {
			settled[h.Whole()] = true
		}
	}
	for _, l := range lacking {
		if whole := l.site.Whole(); !settled[whole] {
			settled[whole] = true
			_ = skip(whole, cause(l.err)) // one that was named outright stays, and its calls are missed
		}
	}
}

// leftOut returns the sites of a plan's hooks that no part is for, unless their hook was skipped.
func leftOut(plan *attach.Plan, hooks []hook.Hook, parts []CodePart) []hook.Hook {
	served, skipped := map[hook.Hook]bool{}, map[hook.Hook]bool{}
	for _, part := range parts {
		for _, h := range part.Hooks {
			served[h] = true
		}
	}
	for _, skip := range plan.Skipped {
		skipped[skip.Hook] = true
	}
	return slices.DeleteFunc(slices.Clone(hooks), func(h hook.Hook) bool { return served[h] || skipped[h.Whole()] })
}
