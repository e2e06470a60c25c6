package process

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
)

// forkMarked calls fork, which heeds c.held and sets c.Pid, so that the child
// has its mark before it can fork in turn.
func (c *Child) forkMarked(path string, fork func() error) (err error) {
	if c.Mark, err = lineage.NewMark(); err != nil {
		return err
	}
	if sole.declared {
		return c.forkAsSoleSpawner(fork)
	}
	// Another thread's child could inherit the mark too, so this one is held to be given it.
	mustHold := c.held
	c.held = mustHold || keepsPrivileges(path)
	if err = fork(); c.held && !mustHold && errors.Is(err, syscall.EPERM) {
		c.held = false
		err = fork()
	}
	if err == nil {
		_ = c.Mark.Put(c.Pid) // refused for a set-user-ID program, which then has only its tree and its group
	}
	return err
}

// keepsPrivileges reports whether a program gets the same ones when it is held.
func keepsPrivileges(path string) bool {
	_, noCapabilities := unix.Getxattr(path, "security.capability", nil)
	return checkHoldable(path) == nil && (os.Geteuid() == 0 || noCapabilities != nil)
}
