package cgrouplib

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const cgroupExample = `group = cgroup.create("example-%d" % os.pid)
`

// createdCgroups are those that the script may remove.
type createdCgroups map[cgroupIdentity]*createdCgroup

// createdCgroup is one that the watcher removes if the session cannot.
type createdCgroup struct {
	*cgroup.Created
	note *watcher.Note
}

func (c *createdCgroup) Close() error { return errors.Join(c.Created.Close(), c.note.Close()) }

func cgroupsCreatedBy(state *script.State) createdCgroups {
	return script.Shared(state, func() createdCgroups { return createdCgroups{} })
}

func declareManage() {
	cgroupModule.Func(api.Doc{
		Signature: "create(name, parent=None)",
		Text: "Makes a cgroup, under the root by default, which is removed when the script or the test ends, even by `kill -9`. " +
			"If the name is taken, that is an error, unless by an empty cgroup of a bpfsh that has ended.",
		Example: cgroupExample + `print(cgroup.create("child", parent = group).path)`,
	}, createCgroup)
	cgroupModule.Func(api.Doc{
		Signature: "find(pattern)",
		Text: "The cgroups whose paths match, in order of path; there may be none. `*`, `?` and `[a-z]` match within one name, " +
			"and `**` matches any number of levels.",
		Example: `print(cgroup.find("/system.slice/*.service"))`,
	}, findCgroups)
	cgroupModule.Attr(api.Doc{
		Signature: "version",
		Text:      "1 if the perf_event controller is mounted as a cgroup v1 hierarchy, and otherwise 2.",
		Example:   "print(cgroup.version)",
	}, func(*script.State) (starlark.Value, error) {
		hierarchy, err := cgroup.FindHierarchy()
		return starlark.MakeInt(hierarchy.Version()), err
	})
	cgroupClass.Attr(api.Doc{
		Signature: "dir",
		Text:      "The directory that holds its control files.",
		Example:   `print(cgroup.open("/").dir)`,
	}, func(c *cgroupValue) (starlark.Value, error) { return starlark.String(c.group.Dir), nil })
	cgroupClass.Method(api.Doc{
		Signature: "cpu_ns()",
		Text: "The kernel's account of the CPU time of the cgroup and its descendants, from `cpu.stat`. It may lag a running task by a tick. " +
			"Under v1 it comes from the cpuacct cgroup of the same path, which must hold the same processes.",
		Example: cgroupExample + "run([\"true\"], cgroup = group)\nprint(group.cpu_ns())",
	}, func(c *cgroupValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		ns, err := c.group.CPUTime()
		return starlark.MakeUint64(ns), err
	})
	cgroupClass.Method(api.Doc{
		Signature: "remove()",
		Text:      "Removes a cgroup that this script made, with its descendants. Processes still in them move to its parent.",
		Example:   cgroupExample + "group.remove()",
	}, func(c *cgroupValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		created, ok := cgroupsCreatedBy(call.State)[identityOf(c.group)]
		if !ok {
			return nil, fmt.Errorf("this script did not make the cgroup %s, so it may not remove it", c.group.Path)
		}
		if err := created.Created.Close(); err != nil { // it stays owned, for another try at the end
			return nil, err
		}
		return nil, call.Release(created)
	})
}

func createCgroup(call *api.Call) (starlark.Value, error) {
	var name string
	var parent Arg
	err := call.Unpack(&name, &parent)
	if err == nil && parent.Cgroup == nil {
		parent.Cgroup, err = cgroup.Top()
	}
	if err != nil {
		return nil, err
	}
	if err := tracer.KeepWatcher(call.State); err != nil {
		return nil, err
	}
	created, err := createWatched(parent.Cgroup, name)
	if err != nil {
		return nil, err
	}
	call.Own(created)
	cgroupsCreatedBy(call.State)[identityOf(created.Cgroup)] = created
	return newCgroupValue(call.State, created.Cgroup), nil
}

func createWatched(parent *cgroup.Cgroup, name string) (*createdCgroup, error) {
	if remains, possible := parent.RemainsOf(name); possible {
		intent, err := watcher.NoteCgroup(remains)
		if err != nil {
			return nil, err
		}
		defer intent.Close()
	}
	created, err := parent.Create(name)
	if err != nil {
		return nil, err
	}
	note, err := watcher.NoteCgroup(created.Remains())
	if err != nil {
		return nil, errors.Join(err, created.Close())
	}
	return &createdCgroup{created, note}, nil
}
