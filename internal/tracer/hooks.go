package tracer

import (
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// HooksForProgram reads the hook of a program that is only loaded: a hook, a
// pattern or a bare kind.
func HooksForProgram(call *api.Call, spelling string) ([]hook.Hook, loader.Target, error) {
	h, err := hook.Parse(spelling)
	if err != nil {
		return nil, loader.Target{}, err
	}
	hooks := []hook.Hook{h}
	if !h.IsBare() && h.Kind != hook.StructOps {
		plan, err := Attacher(call.State).Resolve(hooks, attach.Scope{})
		if err != nil {
			return nil, loader.Target{}, err
		}
		if hooks, err = withoutCopies(Attacher(call.State), slices.DeleteFunc(plan.Hooks, plan.IsExtra)); err != nil {
			return nil, loader.Target{}, err
		}
	}
	if h.Kind.Targeted() && (h.IsBare() || len(hooks) > 1) {
		return nil, loader.Target{}, fmt.Errorf("a %s program is loaded for exactly one hook; name it, as in %s", h.Kind, h.Kind.Usage())
	}
	return hooks, Attacher(call.State).Target(hooks, false), nil
}
