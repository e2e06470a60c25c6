package builtins

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const exampleLink = `link = attach("tracepoint:syscalls:sys_enter_getuid", [asm.mov(R0, 1), asm.exit()], pid = os.pid)` + "\n"

func init() {
	globals.Func(api.Doc{
		Signature: "attach(hook, code=None, pid=None, cgroup=None)",
		Text: "Runs `code` on a hook, a pattern or a list of them, and returns a link once the probe is live. `code` is a function, " +
			"a list of instructions, an `asm.func` or a loaded program; a program alone goes to the hook that it was loaded for. " +
			"`pid` restricts it to all the threads of one process, and `cgroup` to a cgroup and its descendants.",
		Example: exampleLink + "print(link.hooks)",
	}, attachCode)
}

// attacher returns the session's view of the kernel's hooks.
func attacher(state *script.State) *attach.Attacher {
	return script.Shared(state, func() *attach.Attacher {
		a := attach.New(kernelTypes(state))
		a.Running = func() context.Context { return script.Context(state.Running()) }
		return a
	})
}

func attachCode(call *api.Call) (starlark.Value, error) {
	var where, code starlark.Value
	var process processArg
	var group cgroupArg
	if err := call.Unpack(&where, &code, &process, &group); err != nil {
		return nil, err
	}
	noteCgroup(call.State, group.Cgroup)
	if code == nil {
		section, ok := sectionOf(where)
		if !ok {
			return nil, errors.New("give a hook and the code to run there; only a program that was loaded for one hook can come alone")
		}
		where, code = starlark.String(section), where
	}
	hooks, err := parseHooks(where)
	if err != nil {
		return nil, err
	}
	plan, err := attacher(call.State).Resolve(hooks, process.Process)
	if err != nil {
		return nil, err
	}
	if attacher(call.State).NeedsWatcher(plan) { // before these probes could count its start
		if err := keepWatcher(call.State); err != nil {
			return nil, err
		}
	}
	filter, err := attacher(call.State).NewFilter(process.Process, group.Cgroup)
	if err != nil {
		return nil, err
	}
	link := newLinkValue(attacher(call.State).NewLink(plan, filter), filter, call.Caller())
	if err := link.attachAll(call, code); err != nil {
		return nil, errors.Join(err, link.Close(), link.releasePrograms(call.State))
	}
	call.Own(link)
	stackNamesOf(call.State).adopt(process.Process, group.Cgroup)
	if link.link.MissesLaterCPUs {
		link.watches = append(link.watches, watchHotplug(call, nil, "this link takes no samples"))
	}
	if link.link.NeedsMainThread {
		link.watches = append(link.watches, watchMainThread(call, process.Process))
	}
	for _, warning := range plan.Warnings {
		call.Warnf("%s: %s", link.place(), warning)
	}
	if skipped := plan.Skipped; len(skipped) > 0 {
		call.Warnf("%s: could not attach to %d of %d matches, which the link's .skipped lists; the first: %v",
			link.place(), len(skipped), len(skipped)+len(link.link.Attached), skipped[0].Err)
	}
	return link, nil
}

func (l *linkValue) attachAll(call *api.Call, code starlark.Value) error {
	for _, hooks := range byKind(l.link.Hooks) {
		parts, err := codeParts(call, code, hooks)
		if err != nil {
			return err
		}
		for _, part := range parts {
			kind := hooks[0].Kind
			if part.main, err = l.filter.Guard(part.main, kind, call.Caller()); err != nil {
				return err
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
	return l.link.Finish()
}

func (l *linkValue) attachPart(call *api.Call, part codePart) error {
	target := l.link.Target(part.hooks, part.main, part.loaded != nil)
	program, err := loadPart(call, part, target, "")
	if err != nil {
		return err
	}
	before := len(l.link.Attached)
	err = l.link.Add(call.Context(), part.hooks, program.program.Program, target)
	if len(l.link.Attached) == before {
		return errors.Join(err, call.Release(program))
	}
	l.programs = append(l.programs, program)
	return err
}

// attachEach loads the code once for each hook. The kernel checks the hook as
// it loads, so a refusal then may be the hook's fault.
func (l *linkValue) attachEach(call *api.Call, part codePart) error {
	for _, h := range part.hooks {
		one := part
		one.hooks = []hook.Hook{h}
		if err := l.attachPart(call, one); err != nil {
			if call.Context().Err() != nil || l.link.Skip(h, err) != nil {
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

func parseHooks(where starlark.Value) ([]hook.Hook, error) {
	var spellings starlark.Iterable
	switch where := where.(type) {
	case starlark.String:
		spellings = starlark.Tuple{where}
	case starlark.Iterable:
		spellings = where
	default:
		return nil, fmt.Errorf("hook is a %s; give a string such as \"kprobe:vfs_read\", or a list of them", where.Type())
	}
	var hooks []hook.Hook
	for spelling := range starlark.Elements(spellings) {
		text, ok := spelling.(starlark.String)
		if !ok {
			return nil, fmt.Errorf("hook[%d] is a %s, want a string; the hook comes before the code", len(hooks), spelling.Type())
		}
		h, err := hook.Parse(string(text))
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, h)
	}
	if len(hooks) == 0 {
		return nil, errors.New("the list of hooks is empty")
	}
	return hooks, nil
}

// hooksForProgram reads the hook of a program that is only loaded: a hook, a
// pattern or a bare kind.
func hooksForProgram(call *api.Call, spelling string) ([]hook.Hook, loader.Target, error) {
	h, err := hook.Parse(spelling)
	if err != nil {
		return nil, loader.Target{}, err
	}
	hooks := []hook.Hook{h}
	if !h.IsBare() && h.Kind != hook.StructOps {
		plan, err := attacher(call.State).Resolve(hooks, nil)
		if err != nil {
			return nil, loader.Target{}, err
		}
		hooks = plan.Hooks
	}
	if h.Kind.Targeted() && (h.IsBare() || len(hooks) > 1) {
		return nil, loader.Target{}, fmt.Errorf("a %s program is loaded for exactly one hook; name it, as in %s", h.Kind, h.Kind.Usage())
	}
	return hooks, attacher(call.State).Target(hooks, false), nil
}

// processArg unpacks the pid of a running process. Process is nil if the
// argument was left out.
type processArg struct{ *pidns.Process }

func (a *processArg) Unpack(value starlark.Value) error {
	if _, ok := value.(starlark.Int); !ok {
		return fmt.Errorf("got %s, want an int such as child.pid", value.Type())
	}
	var pid int
	err := starlark.AsInt(value, &pid)
	if err == nil {
		a.Process, err = pidns.Find(pid)
	}
	return err
}
