package cgroup

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const anyLevels = "**"

// Pattern stands for the cgroups whose paths match it, whenever they are made.
// Each name in it is a shell pattern, and ** stands for any number of levels.
type Pattern struct {
	Hierarchy
	Text  string // from the hierarchy's root
	steps []step // from the mount point
}

// A step matches one level of a path, or with ** any number.
type step struct {
	name string
	glob string // "" if the name stands only for itself
}

// A name also matches itself, so that a path with a bracket in it finds its cgroup.
func (s step) matches(name string) bool {
	ok, _ := path.Match(s.glob, name)
	return ok || name == s.name
}

// Pattern reads a pattern for paths from the hierarchy's root, or for full paths.
func (h Hierarchy) Pattern(text string) (*Pattern, error) {
	if text == "" {
		return nil, errors.New(`the pattern is empty; "/**" matches every cgroup`)
	}
	_, dir, err := h.locate(text)
	if err != nil {
		return nil, err
	}
	top := &Pattern{Hierarchy: h, Text: h.Root}
	return top.Join(strings.TrimPrefix(dir, h.Mount))
}

// Pattern matches the cgroup's own path, whatever characters it holds.
func (c *Cgroup) Pattern() *Pattern {
	p := &Pattern{Hierarchy: c.Hierarchy, Text: c.Path}
	for _, name := range splitPath(strings.TrimPrefix(c.Dir, c.Mount)) {
		p.steps = append(p.steps, step{name: name})
	}
	return p
}

// Join gives the pattern that goes on below p with text.
func (p *Pattern) Join(text string) (*Pattern, error) {
	text = path.Join("/", text)
	joined := &Pattern{Hierarchy: p.Hierarchy, Text: path.Join(p.Text, text), steps: slices.Clone(p.steps)}
	for _, name := range splitPath(text) {
		next := step{name: name}
		if strings.ContainsAny(name, "*?[") {
			// A backslash stands for itself, since systemd's names are full of them.
			next.glob = strings.ReplaceAll(name, `\`, `\\`)
		}
		if _, err := path.Match(next.glob, ""); err != nil {
			return nil, fmt.Errorf("the pattern %q has a malformed [...]; write [[] for a bracket", joined.Text)
		}
		joined.steps = append(joined.steps, next)
	}
	return joined, nil
}

func splitPath(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
}

// HasWildcards reports whether the pattern can match more than one path.
func (p *Pattern) HasWildcards() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return s.glob != "" })
}

// Matches takes a path from the hierarchy's root. The cgroup need not exist.
func (p *Pattern) Matches(fromRoot string) bool {
	rest, ok := below(p.Root, path.Join("/", fromRoot))
	if !ok {
		return false
	}
	names := splitPath(rest)
	// matched[n] says that the steps so far match the first n names.
	matched := make([]bool, len(names)+1)
	matched[0] = true
	for _, s := range p.steps {
		next := make([]bool, len(matched))
		for n := range next {
			if s.glob == anyLevels {
				next[n] = matched[n] || n > 0 && next[n-1]
			} else {
				next[n] = n > 0 && matched[n-1] && s.matches(names[n-1])
			}
		}
		matched = next
	}
	return matched[len(names)]
}

// Find returns the cgroups that match now, in order of path.
func (p *Pattern) Find() ([]*Cgroup, error) {
	return p.collect(func(left int) bool { return left == 0 })
}

// Parents returns the cgroups below which a match can be made, in order of path.
func (p *Pattern) Parents() ([]*Cgroup, error) {
	return p.collect(func(left int) bool { return left > 0 })
}

// collect walks along the pattern, and keeps cgroups by how many steps are left at each.
func (p *Pattern) collect(keep func(left int) bool) ([]*Cgroup, error) {
	var stat unix.Stat_t
	if err := unix.Stat(p.Mount, &stat); err != nil {
		return nil, fmt.Errorf("the cgroup hierarchy at %s: %w", p.Mount, err)
	}
	top := &Cgroup{Hierarchy: p.Hierarchy, ID: stat.Ino, Path: p.Root, Dir: p.Mount}
	found := map[string]*Cgroup{}
	err := top.walk(p.steps, func(c *Cgroup, left int) {
		if keep(left) {
			found[c.Path] = c
		}
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *Cgroup) int {
		return slices.Compare(strings.Split(a.Path, "/"), strings.Split(b.Path, "/"))
	}), nil
}

func (c *Cgroup) walk(steps []step, visit func(c *Cgroup, left int)) error {
	visit(c, len(steps))
	if len(steps) == 0 {
		return nil
	}
	rest := steps[1:]
	if steps[0].glob == anyLevels {
		if err := c.walk(rest, visit); err != nil {
			return err
		}
		rest = steps
	}
	children, err := c.candidates(steps[0])
	for _, child := range children {
		if err == nil && steps[0].matches(path.Base(child.Path)) {
			err = child.walk(rest, visit)
		}
	}
	return err
}

// candidates looks a plain name up, as listing a thousand siblings for each of them is slow.
func (c *Cgroup) candidates(s step) ([]*Cgroup, error) {
	if s.glob != "" {
		return c.children()
	}
	child, err := c.child(s.name)
	switch {
	case err == nil:
		return []*Cgroup{child}, nil
	case vanished(err), errors.Is(err, unix.ENOTDIR):
		return nil, nil
	}
	return nil, err
}
