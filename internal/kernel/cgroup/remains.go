package cgroup

import (
	"path"

	"golang.org/x/sys/unix"
)

// Remains is what another process needs in order to remove a cgroup once its
// maker has ended.
type Remains struct {
	Dir   string
	ID    uint64 // 0 for one that was about to be made
	Maker string
}

// Remains describes a cgroup that has been made.
func (c *Created) Remains() Remains { return Remains{c.Dir, c.ID, c.maker.String()} }

// RemainsOf describes the child that Create is about to make. It reports false
// if Create is sure to refuse, so that nobody takes that cgroup for ours.
func (c *Cgroup) RemainsOf(name string) (_ Remains, possible bool) {
	if checkName(name) != nil {
		return Remains{}, false
	}
	possible = true
	if old, err := c.child(name); err == nil {
		_, possible = old.owner()
	}
	return Remains{Dir: path.Join(c.Dir, name), Maker: thisProcess().String()}, possible
}

// Remove does what the maker's Close would have done.
func (r Remains) Remove() error {
	parent, err := Open(path.Dir(r.Dir))
	if err != nil {
		return err
	}
	dir, err := parent.File()
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := lock(dir); err != nil {
		return err
	}
	group, err := parent.child(path.Base(r.Dir))
	if err != nil {
		return err
	}
	maker, _ := parseOwner(r.Maker)
	switch o, marked := group.owner(); {
	case group.ID == r.ID, r.ID == 0 && marked && o == maker:
		return (&Created{group, parent, maker}).Close()
	case r.ID == 0 && !marked:
		return unix.Rmdir(group.Dir)
	}
	return nil
}
