package attach

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/tailcall"
	"github.com/bpfsh/bpfsh/internal/program/flow"
)

// uretprobes provides uretprobe, as a uprobe on each instruction that ends a call of the function.
type uretprobes struct {
	*uprobes
	// Hooks that share a program are attached one after the other, and share its follower.
	follower *tailcall.Follower
	followed *ebpf.Program
	link     *Link
}

// exits returns those of each function that h names.
func (u *uretprobes) exits(h hook.Hook, process *pidns.Process) ([]*flow.Exits, error) {
	file, err := u.binary(h, process)
	if err != nil {
		return nil, err
	}
	functions, err := file.entered(h)
	if err != nil {
		return nil, err
	}
	code, err := file.readCode()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	openLibrary := func(name string) (*flow.File, error) {
		owner := locate.OwnerOf(file.Path)
		if process != nil {
			owner = process.Dir
		}
		path, err := locate.Binary(name, owner)
		if err != nil {
			return nil, err
		}
		library, err := u.binary(hook.Hook{Kind: h.Kind, Scope: path}, process)
		if err != nil {
			return nil, err
		}
		return library.readCode()
	}
	all := make([]*flow.Exits, len(functions))
	for i, function := range functions {
		if all[i], err = code.Find(function, openLibrary); err != nil {
			return nil, fmt.Errorf("%s is not traceable: its returns cannot be found: %w", h, err)
		}
	}
	return all, nil
}

func (u *uretprobes) resolve(h hook.Hook, process *pidns.Process) (resolved, error) {
	found, err := u.uprobes.resolve(h, process)
	if err == nil {
		_, err = u.exits(found.Hook, process)
	}
	return found, err
}

func (u *uretprobes) attach(link *Link, s site, program *ebpf.Program) error {
	return u.attachAs(ebpf.AttachNone, link, []site{s}, program)
}

func (u *uretprobes) attachMulti(link *Link, sites []site, program *ebpf.Program) error {
	return u.attachAs(ebpf.AttachTraceUprobeMulti, link, sites, program)
}

func (u *uretprobes) attachAs(attachType ebpf.AttachType, link *Link, sites []site, program *ebpf.Program) error {
	var batches batches
	var steps tailcall.Steps
	for _, s := range sites {
		functions, err := u.exits(s.Hook, link.process)
		if err != nil {
			return err
		}
		for _, found := range functions {
			if len(found.Steps) > 0 {
				if err := u.follow(link, program, attachType); err != nil {
					return err
				}
				steps.Add(s.cookie, found)
			}
			for _, at := range found.Returns {
				handler := program
				if at.Shared {
					if handler, err = u.follower.Finisher(at, found.OnGoroutine); err != nil {
						return err
					}
				}
				batches.add(handler, at.Path, at.ByKernel, breakpoint{offset: at.Offset, cookie: s.cookie})
			}
		}
	}
	if len(steps.Places) > 0 {
		code, err := u.follower.StepCode(&steps)
		if err != nil {
			return err
		}
		stepper, err := link.loadCompanion("tail_step", hook.Uprobe, attachType, code)
		if err != nil {
			return err
		}
		// Last to first, so that a call is seldom marked before it can be followed.
		for i, at := range slices.Backward(steps.Places) {
			batches.add(stepper, at.Path, false, breakpoint{offset: at.Offset, cookie: uint64(i)})
		}
	}
	return u.place(link, batches, attachType, sites[0].Hook)
}

// follow makes u.follower the one for this program on this link.
func (u *uretprobes) follow(link *Link, program *ebpf.Program, attachType ebpf.AttachType) error {
	if u.link == link && u.followed == program && !u.follower.Closed() {
		return nil
	}
	follower, err := tailcall.New(program, attachType)
	if err != nil {
		return err
	}
	u.follower, u.followed, u.link = follower, program, link
	link.hold(follower).missed = follower.Missed
	return nil
}
