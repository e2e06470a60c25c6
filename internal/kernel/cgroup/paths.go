package cgroup

import (
	"os"
	"path"
)

// Paths gives the paths of one hierarchy's cgroups by their ids, which the kernel never reuses.
type Paths map[uint64]string

// Of gives a cgroup's path in the hierarchy of that version, or "" if it has gone unseen.
func (p Paths) Of(id uint64, version int) (string, error) {
	if known, ok := p[id]; ok {
		return known, nil
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	p[id] = ""
	for mount := range mounts("perf_event", string(mountinfo)) {
		if mount.Version() != version {
			continue
		}
		h, err := HierarchyOf(mount.Mount)
		if err != nil {
			return "", err
		}
		all, err := h.Find(path.Join(h.Mount, "**"))
		if err != nil {
			return "", err
		}
		for _, group := range all {
			p[group.ID] = group.Path
		}
	}
	return p[id], nil
}
