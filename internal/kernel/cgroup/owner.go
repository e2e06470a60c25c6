package cgroup

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// ownerAttributes may hold the mark of the process that made a cgroup. The
// first needs root, and the second cgroup v2.
var ownerAttributes = []string{"trusted.bpfsh.owner", "user.bpfsh.owner"}

// owner identifies a process for as long as the machine is up. A mark, unlike
// a lock, costs no descriptor for each cgroup.
type owner struct {
	pid       int
	started   string // in ticks since boot, since pids are reused
	namespace string // in which pid has its meaning
}

var thisProcess = sync.OnceValue(func() owner {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	started, _ := startTime("self")
	return owner{os.Getpid(), started, namespace}
})

// startTime is "" for a process that has ended but has not been reaped.
func startTime(pid string) (string, error) {
	const stateField, startField = 0, 19 // after the name
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return "", err
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startField || fields[stateField] == "Z" {
		return "", nil
	}
	return fields[startField], nil
}

// ended is false where it cannot be known, as from another PID namespace.
func (o owner) ended() bool {
	if o.namespace != thisProcess().namespace {
		return false
	}
	if errors.Is(unix.Kill(o.pid, 0), unix.ESRCH) {
		return true
	}
	if self, _ := os.Readlink("/proc/self"); self != fmt.Sprint(os.Getpid()) {
		return false // this /proc shows another PID namespace
	}
	started, err := startTime(fmt.Sprint(o.pid))
	return err == nil && started != o.started
}

func (o owner) String() string { return fmt.Sprint(o.pid, " ", o.started, " ", o.namespace) }

func parseOwner(text string) (o owner, valid bool) {
	_, err := fmt.Sscan(text, &o.pid, &o.started, &o.namespace)
	return o, err == nil && o.pid > 0
}

// mark is a courtesy to later runs: without one, they leave the cgroup alone.
func (c *Cgroup) mark(o owner) {
	for _, attribute := range ownerAttributes {
		if unix.Setxattr(c.Dir, attribute, []byte(o.String()), 0) == nil {
			return
		}
	}
}

func (c *Cgroup) owner() (o owner, marked bool) {
	var text [128]byte
	for _, attribute := range ownerAttributes {
		if n, err := unix.Getxattr(c.Dir, attribute, text[:]); err == nil {
			return parseOwner(string(text[:n]))
		}
	}
	return o, false
}
