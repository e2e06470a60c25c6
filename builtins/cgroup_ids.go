package builtins

import (
	"errors"
	"fmt"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/script"
)

// cgroupIDs keeps current.cgroup and a cgroup's .id in one hierarchy, until the end
// of a scope. A hybrid machine has two, whose ids overlap.
type cgroupIDs struct {
	owned       bool
	named, told [3]bool // by version: the script has named such a cgroup; it has read one's id
	inProbes    int     // the version that current.cgroup follows, or 0
}

func cgroupIDsOf(state *script.State) *cgroupIDs {
	ids := script.Shared(state, func() *cgroupIDs { return new(cgroupIDs) })
	if !ids.owned {
		ids.owned = true
		state.Own(ids)
	}
	return ids
}

func (ids *cgroupIDs) Close() error {
	*ids = cgroupIDs{}
	return nil
}

// noteCgroup records that the script has named a cgroup, unless that is nil.
func noteCgroup(state *script.State, group *cgroup.Cgroup) {
	if group != nil {
		cgroupIDsOf(state).named[group.Version()] = true
	}
}

// tell gives the script a cgroup's id.
func (ids *cgroupIDs) tell(group *cgroup.Cgroup) (uint64, error) {
	version := group.Version()
	if ids.inProbes != 0 && ids.inProbes != version {
		return 0, fmt.Errorf("%s is in the v%d hierarchy, and a probe already takes current.cgroup from v%d, whose ids are others; "+
			"read this id before that probe is compiled", group.Dir, version, ids.inProbes)
	}
	ids.told[version] = true
	return group.ID, nil
}

// choose picks the hierarchy of the cgroups that the script deals in.
func (ids *cgroupIDs) choose() (version int, err error) {
	switch {
	case ids.told[1] && ids.told[2]:
		return 0, errors.New("the script has read the ids of cgroups in both the v1 and the v2 hierarchy, and this can follow only one")
	case ids.told[1]:
		return 1, nil
	case ids.told[2], ids.named[2] && !ids.named[1]:
		return 2, nil
	}
	hierarchy, err := cgroup.FindHierarchy()
	if errors.Is(err, fault.ErrUnsupported) { // the kernel has a v2 hierarchy, mounted or not
		return 2, nil
	}
	return hierarchy.Version(), err
}

// CgroupVersion implements compile.Script.
func (s probeScript) CgroupVersion() (int, error) {
	ids := cgroupIDsOf(s.call.State)
	if ids.inProbes == 0 {
		version, err := ids.choose()
		if err != nil {
			return 0, err
		}
		ids.inProbes = version
		s.call.IfFails(func() error {
			ids.inProbes = 0
			return nil
		})
	}
	return ids.inProbes, nil
}
