package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// patience is how long killed processes may take to leave a cgroup.
const patience = 2 * time.Second

// Created is a cgroup that this process made, and removes on Close.
type Created struct {
	*Cgroup
	parent *Cgroup
	maker  owner
}

func checkName(name string) error {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\n\x00") {
		return fmt.Errorf("%q is not the name of one cgroup; to nest them, make each level and pass it as parent=", name)
	}
	return nil
}

// lock, on a parent's directory, keeps one process from removing a leftover that
// another has just replaced. Closing the directory unlocks it.
func lock(dir *os.File) error {
	return retry(unix.EWOULDBLOCK, func() error { return unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
}

// Create makes a child. It replaces one of that name only if a bpfsh that has
// since ended made it, and nothing in it is in use.
func (c *Cgroup) Create(name string) (*Created, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	dir, err := c.File()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	mkdir := func() error { return unix.Mkdirat(int(dir.Fd()), name, 0o755) }
	if err = mkdir(); errors.Is(err, fs.ErrExist) {
		if err := lock(dir); err != nil {
			return nil, fmt.Errorf("cgroup %s exists, and its parent cannot be locked to replace it: %w", path.Join(c.Path, name), err)
		}
		if err := c.removeLeftover(name); err != nil {
			return nil, err
		}
		err = mkdir()
	}
	switch full := path.Join(c.Path, name); {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS):
		return nil, fault.Unsupportedf("make the cgroup %s: %w; this needs root and a writable %s", full, err, c.Mount)
	case errors.Is(err, unix.EAGAIN):
		return nil, fmt.Errorf("make the cgroup %s: an ancestor's cgroup.max.depth or cgroup.max.descendants forbids it", full)
	case err != nil:
		return nil, fmt.Errorf("make the cgroup %s: %w", full, err)
	}
	child, err := c.child(name)
	if err != nil {
		return nil, err
	}
	child.mark(thisProcess())
	return &Created{child, c, thisProcess()}, nil
}

func (c *Cgroup) removeLeftover(name string) error {
	if _, err := c.child(name); vanished(err) { // its maker's watcher was first
		return nil
	}
	old, err := c.Open(path.Join(c.Dir, name))
	if err != nil {
		return err
	}
	switch o, marked := old.owner(); {
	case !marked:
		return fmt.Errorf("cgroup %s exists, and bpfsh did not make it; choose another name, or use cgroup.open", old.Path)
	case o == thisProcess():
		return fmt.Errorf("this script has already made the cgroup %s; use cgroup.open, or remove() it first", old.Path)
	case !o.ended():
		return fmt.Errorf("cgroup %s belongs to another bpfsh (pid %d in %s); choose another name, or if that has ended: rmdir %s", old.Path, o.pid, o.namespace, old.Dir)
	}
	if err := old.removeTree(thisProcess(), nil); err != nil {
		return fmt.Errorf("an earlier run left the cgroup %s, which cannot be replaced: %w", old.Path, err)
	}
	return nil
}

// Close removes the cgroup with its descendants. Processes that remain in
// those that this process made move to the parent.
func (c *Created) Close() error {
	if now, err := c.parent.child(path.Base(c.Path)); vanished(err) || err == nil && now.ID != c.ID {
		return nil // what is there now is not ours
	}
	if err := c.removeTree(c.maker, c.parent); err != nil {
		return fmt.Errorf("cannot remove the cgroup %s: %w", c.Path, err)
	}
	return nil
}

// removeTree removes nothing if it finds a part in use. With a refuge, processes
// in the remover's own cgroups do not count as a use, and are moved there.
func (c *Cgroup) removeTree(remover owner, refuge *Cgroup) error {
	return retry(unix.EBUSY, func() error {
		all, err := c.subtree()
		if err != nil {
			return err
		}
		var strays []int
		for _, group := range all {
			o, marked := group.owner()
			if marked && o != remover && !o.ended() {
				return fmt.Errorf("%s belongs to another bpfsh (pid %d)", group.Path, o.pid)
			}
			if refuge == nil && o == remover {
				return fmt.Errorf("this script has made %s in it", group.Path)
			}
			pids := group.processes()
			if len(pids) > 0 && (refuge == nil || group != c && o != remover) {
				return fmt.Errorf("process %d is in %s: %w", pids[0], group.Path, unix.EBUSY)
			}
			strays = append(strays, pids...)
		}
		for _, pid := range strays {
			if pid != 0 { // one of another PID namespace; writing 0 would move this process
				_ = refuge.Add(pid) // it may be ending; Rmdir reports one that stays
			}
		}
		for _, group := range all {
			if err := unix.Rmdir(group.Dir); err != nil && !vanished(err) {
				return fmt.Errorf("rmdir %s: %w", group.Dir, err)
			}
		}
		return nil
	})
}

// processes lists those in the cgroup itself.
func (c *Cgroup) processes() (pids []int) {
	text, _ := os.ReadFile(path.Join(c.Dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

func retry(transient error, try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := try(); !errors.Is(err, transient) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
