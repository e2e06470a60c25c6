package cgrouplib

import (
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var cgroupModule = api.NewModule(api.Doc{
	Signature: "cgroup",
	Text:      "Control groups, in the hierarchy that has the perf_event controller. A full path may also be in any mounted v2 tree.",
	Example:   `print(cgroup.open("/").id)`,
})

var cgroupClass = api.NewClass[*cgroupValue](api.Doc{
	Signature: "cgroup",
	Text:      "A control group. Wherever one is taken, its path works too.",
	Example:   `print(cgroup.open("/"))`,
})

func declareCgroup() {
	cgroupModule.Func(api.Doc{
		Signature: "open(path)",
		Text: "Finds a cgroup by its path from the hierarchy's root, such as \"/system.slice\", or by its full path. " +
			"Given a cgroup that has been removed and made again, it returns the new one.",
		Example: `print(cgroup.open("/").path)`,
	}, func(call *api.Call) (starlark.Value, error) {
		var group Arg
		if err := call.Unpack(&group); err != nil {
			return nil, err
		}
		return newCgroupValue(call.State, group.Reopen()), nil
	})
	cgroupClass.Attr(api.Doc{
		Signature: "id",
		Text:      "The id by which probes know the cgroup, as in `current.cgroup`.",
		Example:   `print(cgroup.open("/").id)`,
	}, func(c *cgroupValue) (starlark.Value, error) {
		id, err := tracer.CgroupIDsOf(c.state).Tell(c.group)
		return starlark.MakeUint64(id), err
	})
	cgroupClass.Attr(api.Doc{
		Signature: "version",
		Text:      "1 or 2, for the hierarchy that it is in.",
		Example:   `print(cgroup.open("/").version)`,
	}, func(c *cgroupValue) (starlark.Value, error) { return starlark.MakeInt(c.group.Version()), nil })
	cgroupClass.Attr(api.Doc{
		Signature: "path",
		Text:      "The path from the hierarchy's root.",
		Example:   `print(cgroup.open("/").path)`,
	}, func(c *cgroupValue) (starlark.Value, error) { return starlark.String(c.group.Path), nil })
}

type cgroupValue struct {
	api.Object
	state *script.State
	group *cgroup.Cgroup
}

func newCgroupValue(state *script.State, group *cgroup.Cgroup) *cgroupValue {
	tracer.NoteCgroup(state, group)
	c := &cgroupValue{state: state, group: group}
	c.Object = cgroupClass.Of(c)
	return c
}

func (c *cgroupValue) String() string { return fmt.Sprintf("<cgroup %q>", c.group.Path) }

func (c *cgroupValue) Hash() (uint32, error) { return uint32(c.group.ID), nil }

func (c *cgroupValue) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	return starlark.CompareDepth(op, identityOf(c.group).tuple(), identityOf(other.(*cgroupValue).group).tuple(), depth)
}

// cgroupIdentity tells apart cgroups of two hierarchies that have one id.
type cgroupIdentity struct {
	id      uint64
	version int
}

func identityOf(group *cgroup.Cgroup) cgroupIdentity {
	return cgroupIdentity{group.ID, group.Version()}
}

func (i cgroupIdentity) tuple() starlark.Tuple {
	return starlark.Tuple{starlark.MakeUint64(i.id), starlark.MakeInt(i.version)}
}

// Arg unpacks a cgroup or its path. Cgroup is nil if the argument was left out.
type Arg struct{ *cgroup.Cgroup }

func (a *Arg) Unpack(value starlark.Value) (err error) {
	switch value := value.(type) {
	case *cgroupValue:
		a.Cgroup = value.group
	case starlark.String:
		a.Cgroup, err = cgroup.Open(string(value))
	default:
		err = fmt.Errorf("got %s, want a cgroup or its path", value.Type())
	}
	return err
}
