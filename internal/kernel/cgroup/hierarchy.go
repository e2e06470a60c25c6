package cgroup

import (
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Hierarchy is a mounted tree of cgroups: the one that holds the perf_event controller, or v2.
type Hierarchy struct {
	Mount string // where it is mounted
	Root  string // the path of the cgroup at Mount; "/" unless only a subtree is mounted
	V2    bool
}

// Version is 1 or 2.
func (h Hierarchy) Version() int {
	if h.V2 {
		return 2
	}
	return 1
}

const (
	rootID           = 1          // the id of a hierarchy's true root
	initialNamespace = 0xEFFFFFFB // PROC_CGROUP_INIT_INO
)

// FindHierarchy returns the v1 hierarchy that has the perf_event controller if
// there is one, and else the v2 hierarchy, where that controller is implicit.
func FindHierarchy() (Hierarchy, error) { return HierarchyOf("") }

// HierarchyOf is FindHierarchy, unless name is a full path in another mount of v2.
func HierarchyOf(name string) (Hierarchy, error) {
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Hierarchy{}, fmt.Errorf("find the cgroup hierarchy (is /proc mounted?): %w", err)
	}
	h, ok := chooseHierarchy(string(mountinfo))
	if !ok {
		return Hierarchy{}, fault.Unsupportedf("no cgroup hierarchy is mounted; try: mount -t cgroup2 none /sys/fs/cgroup")
	}
	for other := range mounts("perf_event", string(mountinfo)) {
		if other.V2 && other.holds(name) && (!h.holds(name) || len(other.Mount) > len(h.Mount)) {
			h = other
		}
	}
	// Seen from a cgroup namespace, a mount made outside it has a root like /../..
	if strings.HasPrefix(h.Root, "/..") {
		h.Root = "/"
	}
	return h, nil
}

// holds reports whether name is a full path at or below the mount point.
func (h Hierarchy) holds(name string) bool {
	_, ok := below(h.Mount, path.Clean(name))
	return ok
}

func chooseHierarchy(mountinfo string) (Hierarchy, bool) {
	return chooseHierarchyOf("perf_event", mountinfo)
}

func chooseHierarchyOf(controller, mountinfo string) (best Hierarchy, found bool) {
	for h := range mounts(controller, mountinfo) {
		// Of two mounts of one hierarchy, the later may hide the earlier.
		if !found || !h.V2 && best.V2 || h.V2 == best.V2 && len(h.Root) <= len(best.Root) {
			best, found = h, true
		}
	}
	return best, found
}

// mounts yields those of v2, and of the v1 hierarchy that has a controller.
func mounts(controller, mountinfo string) iter.Seq[Hierarchy] {
	return func(yield func(Hierarchy) bool) {
		for line := range strings.Lines(mountinfo) {
			before, after, _ := strings.Cut(line, " - ")
			mount, filesystem := strings.Fields(before), strings.Fields(after)
			if len(mount) < 5 || len(filesystem) < 3 {
				continue
			}
			h := Hierarchy{Mount: unescape(mount[4]), Root: unescape(mount[3]), V2: filesystem[0] == "cgroup2"}
			v1 := filesystem[0] == "cgroup" && slices.Contains(strings.Split(filesystem[2], ","), controller)
			if (v1 || h.V2) && !yield(h) {
				return
			}
		}
	}
}

// unescape undoes the octal escapes of mountinfo, such as \040 for a space.
func unescape(field string) string {
	if text, err := strconv.Unquote(`"` + strings.ReplaceAll(field, `"`, `\"`) + `"`); err == nil {
		return text
	}
	return field
}

// locate turns a path from the hierarchy's root, or a full path, into both.
func (h Hierarchy) locate(name string) (fromRoot, dir string, err error) {
	fromRoot = path.Join("/", name)
	if rest, ok := below(h.Mount, fromRoot); ok && path.IsAbs(name) {
		return path.Join(h.Root, rest), fromRoot, nil
	}
	rest, ok := below(h.Root, fromRoot)
	if !ok {
		return "", "", fmt.Errorf("cgroup %q is out of reach: only %s is mounted, at %s", name, h.Root, h.Mount)
	}
	return fromRoot, path.Join(h.Mount, rest), nil
}

func below(dir, name string) (rest string, ok bool) {
	return strings.CutPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// pathsAreAbsolute reports whether paths start at the hierarchy's true root,
// which a cgroup namespace hides.
func (h Hierarchy) pathsAreAbsolute() bool {
	var stat unix.Stat_t
	if unix.Stat(h.Mount, &stat) == nil && stat.Ino == rootID {
		return true
	}
	return unix.Stat("/proc/self/ns/cgroup", &stat) != nil || stat.Ino == initialNamespace
}
