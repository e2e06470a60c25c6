package attach

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// Scope is the processes whose files the binaries of user hooks stand for. The zero Scope is the whole machine.
type Scope struct {
	// Process, if set, is also the only one that user probes slow down.
	Process *pidns.Process
	Cgroup  *cgroup.Cgroup
	// Command is a child of bpfsh. It stands for its descendants too.
	Command *pidns.Process
	// WholeMachine is the script's word that a probe which changes the kernel is meant for every task.
	WholeMachine bool
}

// dirs returns the folders in /proc of the processes that are in the scope now.
func (s Scope) dirs() (dirs []string) {
	if process := cmp.Or(s.Process, s.Command); process != nil {
		return []string{process.Dir}
	}
	for _, pid := range s.Cgroup.AllProcesses() {
		if process, err := pidns.Find(pid); err == nil {
			dirs = append(dirs, process.Dir)
		}
	}
	return dirs
}

func (s Scope) find(name string) ([]locate.File, error) {
	// A folder that cannot be opened would pass for an empty one.
	if err := errno.CheckSpare(3); err != nil {
		return nil, errno.Explain(err, "look for "+name)
	}
	if s == (Scope{}) {
		return locate.Everywhere(name)
	}
	return locate.For(name, s.dirs())
}

// A wish is a user hook as it was written, and the files that have been tried for it.
type wish struct {
	hook.Hook
	tried []locate.File
}

func (w *wish) hasTried(file locate.File) bool { return slices.ContainsFunc(w.tried, file.Same) }

// addUser adds a hook in each file that its binary stands for. It fails only if none takes it.
func (plan *Plan) addUser(p provider, h hook.Hook) error {
	files, err := plan.find(h.Scope)
	if errors.Is(err, locate.ErrNotYet) && plan.scope != (Scope{}) {
		plan.wishes = append(plan.wishes, &wish{Hook: h})
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", h, err)
	}
	plan.wishes = append(plan.wishes, &wish{h, files})
	var failure error
	taken := false
	for _, file := range files {
		if plan.lacks(p, h, file) {
			continue
		}
		err := plan.addIn(p, h, file, taken)
		switch {
		case errno.IsExhaustion(err):
			return err
		case err != nil:
			failure = cmp.Or(failure, err)
			plan.Skipped = append(plan.Skipped, Skip{inFile(h, file), err})
		default:
			taken = true
		}
	}
	if taken {
		return nil
	}
	return cmp.Or(failure, fmt.Errorf("%s matches nothing that can be traced; try a wider pattern with bpfsh list", h))
}

func (plan *Plan) find(name string) (files []locate.File, err error) {
	if files = plan.found[name]; files == nil {
		files, err = plan.scope.find(name)
		plan.found[name] = files
	}
	return files, err
}

func inFile(h hook.Hook, file locate.File) hook.Hook {
	h.Scope = file.Path
	return h
}

// lacks reports whether a file that only matched a pattern has nothing that h names.
func (plan *Plan) lacks(p provider, h hook.Hook, file locate.File) bool {
	if !hook.IsPattern(h.Scope) {
		return false
	}
	matches, err := p.list(inFile(h, file), plan.process)
	return err == nil && len(matches) == 0
}

// addIn adds h in one file. Failures in an extra file are skipped, whatever h names.
func (plan *Plan) addIn(p provider, h hook.Hook, file locate.File, extra bool) error {
	if _, known := plan.files[file.Path]; !known {
		plan.files[file.Path] = plannedFile{file, extra}
	}
	patterns := len(plan.patterns)
	err := plan.addSpelled(p, inFile(h, file))
	if extra {
		plan.patterns = plan.patterns[:patterns]
	}
	return err
}

type plannedFile struct {
	locate.File
	// extra says that an earlier file has taken the hook that led to this one.
	extra bool
}

// IsExtra reports whether h is in a file that is not the first of its name. Such a
// file may lack what the first has, such as DWARF, and is then skipped.
func (plan *Plan) IsExtra(h hook.Hook) bool { return h.Kind.IsUser() && plan.files[h.Scope].extra }

// Files names the programs and libraries that have been probed.
func (l *Link) Files() (names []string) {
	seen := map[string]bool{}
	for _, h := range l.Attached {
		if h.Kind.IsUser() && !seen[h.Scope] {
			seen[h.Scope], names = true, append(names, cmp.Or(l.files[h.Scope].Name, h.Scope))
		}
	}
	return names
}

// Awaited returns the hooks for which no file has been seen.
func (plan *Plan) Awaited() (hooks []hook.Hook) {
	for _, w := range plan.wishes {
		if len(w.tried) == 0 {
			hooks = append(hooks, w.Hook)
		}
	}
	return hooks
}

// listInFiles returns the matches of a user hook in every file of its binary, with paths for
// binaries. It fails only if it can read none.
func listInFiles(p provider, pattern hook.Hook) (all []hook.Hook, err error) {
	files, err := Scope{}.find(pattern.Scope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	var failures []error
	for _, file := range files {
		hooks, err := p.list(inFile(pattern, file), nil)
		if errno.IsExhaustion(err) {
			return nil, err
		} else if err != nil {
			failures = append(failures, err)
		}
		all = append(all, hooks...)
	}
	if len(failures) == len(files) {
		return nil, failures[0]
	}
	return all, nil
}
