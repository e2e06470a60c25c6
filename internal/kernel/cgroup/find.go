package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Top opens the highest cgroup within reach: the root, unless only a subtree is mounted.
func Top() (*Cgroup, error) {
	h, err := FindHierarchy()
	if err != nil {
		return nil, err
	}
	return h.Open(h.Mount)
}

// Find returns the cgroups that match a pattern, in order of path.
func (h Hierarchy) Find(pattern string) ([]*Cgroup, error) {
	p, err := h.Pattern(pattern)
	if err != nil {
		return nil, err
	}
	return p.Find()
}

// children passes over cgroups that vanish as it looks.
func (c *Cgroup) children() (children []*Cgroup, err error) {
	entries, err := os.ReadDir(c.Dir)
	if err != nil && !vanished(err) {
		return nil, fmt.Errorf("list the cgroups in %s: %w", c.Path, err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		child, err := c.child(entry.Name())
		if err == nil {
			children = append(children, child)
		} else if !vanished(err) {
			return nil, err
		}
	}
	return children, nil
}

func (c *Cgroup) child(name string) (*Cgroup, error) {
	child := &Cgroup{Hierarchy: c.Hierarchy, Path: path.Join(c.Path, name), Dir: path.Join(c.Dir, name)}
	var stat unix.Stat_t
	if err := unix.Stat(child.Dir, &stat); err != nil {
		return nil, fmt.Errorf("cgroup %s: %w", child.Path, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil, fmt.Errorf("cgroup %s: %w", child.Path, unix.ENOTDIR)
	}
	child.ID = stat.Ino
	return child, nil
}

// subtree lists the cgroup and its descendants, children first.
func (c *Cgroup) subtree() (all []*Cgroup, err error) {
	children, err := c.children()
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		below, err := child.subtree()
		if err != nil {
			return nil, err
		}
		all = append(all, below...)
	}
	return append(all, c), nil
}

func vanished(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// suggest offers the paths that a missing one may be a slip for: those spelled
// nearly alike, or else those that end in its last name, with or without a
// suffix such as .service.
func (h Hierarchy) suggest(missing string) string {
	const most = 3
	all, _ := h.Find(path.Join(h.Root, "**"))
	var paths, namesakes []string
	for _, group := range all {
		paths = append(paths, group.Path)
		name := path.Base(group.Path)
		if want := path.Base(missing); name == want || strings.TrimSuffix(name, path.Ext(name)) == want {
			namesakes = append(namesakes, group.Path)
		}
	}
	if near := fault.Suggest(missing, paths); near != "" || len(namesakes) == 0 {
		return near
	}
	return "; did you mean " + strings.Join(namesakes[:min(len(namesakes), most)], " or ") + "?"
}
