package linklib

import (
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/stacks"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const exampleLink = `link = attach("tracepoint:syscalls:sys_enter_getuid", [asm.mov(R0, 1), asm.exit()], pid = os.pid)` + "\n"

func declareAttach(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "attach(hook, code=None, pid=None, cgroup=None)",
		Text: "Runs `code` on a hook, a pattern or a list of them, and returns a link once the probe is live. `code` is a function, " +
			"a list of instructions, an `asm.func` or a loaded program; a program alone goes to the hook that it was loaded for. " +
			"`pid` restricts it to all the threads of one process, and `cgroup` to a cgroup and its descendants.",
		Example: exampleLink + "print(link.hooks)",
	}, attachCode)
}

func attachCode(call *api.Call) (starlark.Value, error) {
	var where, code starlark.Value
	var process unpack.Process
	var group cgrouplib.Arg
	if err := call.Unpack(&where, &code, &process, &group); err != nil {
		return nil, err
	}
	tracer.NoteCgroup(call.State, group.Cgroup)
	if code == nil {
		section, ok := programlib.SectionOf(where)
		if !ok {
			return nil, errors.New("give a hook and the code to run there; only a program that was loaded for one hook can come alone")
		}
		where, code = starlark.String(section), where
	}
	hooks, err := parseHooks(where)
	if err != nil {
		return nil, err
	}
	plan, err := tracer.Attacher(call.State).Resolve(hooks, process.Process)
	if err != nil {
		return nil, err
	}
	if tracer.Attacher(call.State).NeedsWatcher(plan) { // before these probes could count its start
		if err := tracer.KeepWatcher(call.State); err != nil {
			return nil, err
		}
	}
	filter, err := tracer.Attacher(call.State).NewFilter(process.Process, group.Cgroup)
	if err != nil {
		return nil, err
	}
	link := newLinkValue(tracer.Attacher(call.State).NewLink(plan, filter), filter, call.Caller())
	if err := link.attachAll(call, code); err != nil {
		return nil, errors.Join(err, link.Close(), link.releasePrograms(call.State))
	}
	call.Own(link)
	stacks.NamesOf(call.State).Adopt(process.Process, group.Cgroup)
	if link.Link.MissesLaterCPUs {
		link.watches = append(link.watches, tracer.WatchHotplug(call, nil, "this link takes no samples"))
	}
	if link.Link.NeedsMainThread {
		link.watches = append(link.watches, tracer.WatchMainThread(call, process.Process))
	}
	for _, warning := range plan.Warnings {
		call.Warnf("%s: %s", link.Place(), warning)
	}
	if skipped := plan.Skipped; len(skipped) > 0 {
		call.Warnf("%s: could not attach to %d of %d matches, which the link's .skipped lists; the first: %v",
			link.Place(), len(skipped), len(skipped)+len(link.Link.Attached), skipped[0].Err)
	}
	return link, nil
}

func (l *Link) attachAll(call *api.Call, code starlark.Value) error {
	for _, hooks := range byKind(l.Link.Hooks) {
		parts, err := programlib.CodeParts(call, code, hooks)
		if err != nil {
			return err
		}
		for _, part := range parts {
			kind := hooks[0].Kind
			if part.Main, err = l.filter.Guard(part.Main, kind, call.Caller()); err != nil {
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
	return l.Link.Finish()
}

func (l *Link) attachPart(call *api.Call, part programlib.CodePart) error {
	target := l.Link.Target(part.Hooks, part.Main, part.Loaded != nil)
	program, err := programlib.LoadPart(call, part, target, "")
	if err != nil {
		return err
	}
	before := len(l.Link.Attached)
	err = l.Link.Add(call.Context(), part.Hooks, program.Program.Program, target)
	if len(l.Link.Attached) == before {
		return errors.Join(err, call.Release(program))
	}
	l.programs = append(l.programs, program)
	return err
}

// attachEach loads the code once for each hook. The kernel checks the hook as
// it loads, so a refusal then may be the hook's fault.
func (l *Link) attachEach(call *api.Call, part programlib.CodePart) error {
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
