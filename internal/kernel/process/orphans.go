package process

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sole is the state of a program in which only Spawn makes children.
var sole struct {
	declared bool
	// adopts is set if every orphan that comes to this process descends from Spawn.
	adopts bool
	// The mutex is held from a fork until its child is in spawned.
	sync.Mutex
	spawned map[int]bool
	changes chan os.Signal
}

// DeclareSoleSpawner is for a program that makes no children but through Spawn,
// and calls this first. It then adopts their orphans, and so still knows those
// that lose their mark, as under su.
func DeclareSoleSpawner() {
	if !sole.declared {
		// A program can inherit children through exec, and the first of a namespace gets everyone's orphans.
		_, err := changedChild()
		sole.declared, sole.adopts = true, errors.Is(err, unix.ECHILD) && os.Getpid() != 1
		sole.spawned, sole.changes = map[int]bool{}, make(chan os.Signal, 1)
	}
}

// AdoptsOrphans reports whether all this process's children descend from Spawn.
func AdoptsOrphans() bool { return sole.adopts }

var startAdopting = sync.OnceFunc(func() {
	if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil {
		return
	}
	signal.Notify(sole.changes, unix.SIGCHLD)
	go func() {
		for range sole.changes {
			for reapOrphan() {
			}
		}
	}()
})

// forkAsSoleSpawner has the child inherit its mark, as no stranger can.
func (c *Child) forkAsSoleSpawner(fork func() error) error {
	if sole.adopts {
		startAdopting()
	}
	sole.Lock()
	defer sole.Unlock()
	err := c.Mark.Bequeath(fork)
	if err == nil {
		sole.spawned[c.Pid] = true
	}
	return err
}

// noteCollected comes after each wait for a child, whose news hides that of orphans.
func (c *Child) noteCollected(ended bool) {
	if !sole.declared {
		return
	}
	if ended {
		sole.Lock()
		delete(sole.spawned, c.Pid)
		sole.Unlock()
	}
	select {
	case sole.changes <- unix.SIGCHLD:
	default:
	}
}

func reapOrphan() (reaped bool) {
	sole.Lock()
	defer sole.Unlock()
	pid, err := changedChild()
	if err != nil || pid == 0 || sole.spawned[pid] {
		return false
	}
	_, err = unix.Wait4(pid, nil, unix.WNOHANG, nil)
	return err == nil
}

// changedChild returns a child that can be waited for, or 0, and leaves it so.
func changedChild() (pid int, err error) {
	var info unix.Siginfo
	err = unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	child := (*struct {
		_   [4]int32
		pid int32
	})(unsafe.Pointer(&info))
	return int(child.pid), err
}
