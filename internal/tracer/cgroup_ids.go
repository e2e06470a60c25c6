package tracer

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
	InProbes    int     // the version that current.cgroup follows, or 0
	paths       [3]cgroup.Paths
}

func CgroupIDsOf(state *script.State) *cgroupIDs {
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

// NoteCgroup records that the script has named a cgroup, unless that is nil.
func NoteCgroup(state *script.State, group *cgroup.Cgroup) {
	if group != nil {
		CgroupIDsOf(state).named[group.Version()] = true
	}
}

// Tell gives the script a cgroup's id.
func (ids *cgroupIDs) Tell(group *cgroup.Cgroup) (uint64, error) {
	version := group.Version()
	if ids.InProbes != 0 && ids.InProbes != version {
		return 0, fmt.Errorf("%s is in the v%d hierarchy, and a probe already takes current.cgroup from v%d, whose ids are others; "+
			"read this id before that probe is compiled", group.Dir, version, ids.InProbes)
	}
	ids.told[version] = true
	return group.ID, nil
}

// Choose picks the hierarchy of the cgroups that the script deals in.
func (ids *cgroupIDs) Choose() (version int, err error) {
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

// Path gives the path of the cgroup that current.cgroup knows by an id, or "".
func (ids *cgroupIDs) Path(id uint64) (_ string, err error) {
	version := ids.InProbes
	if version == 0 {
		if version, err = ids.Choose(); err != nil {
			return "", err
		}
	}
	if ids.paths[version] == nil {
		ids.paths[version] = cgroup.Paths{}
	}
	return ids.paths[version].Of(id, version)
}
