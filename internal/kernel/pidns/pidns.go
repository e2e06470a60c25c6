// Package pidns tells how the kernel knows the processes that bpfsh sees.
package pidns

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
)

// initialInode is the kernel's PROC_PID_INIT_INO.
const initialInode = 0xEFFFFFFC

func ownInode() (uint32, error) {
	var stat unix.Stat_t
	err := unix.Stat("/proc/self/ns/pid", &stat)
	if errors.Is(err, unix.ENOENT) && unix.Access("/proc/self/ns", unix.F_OK) == nil {
		return initialInode, nil // the kernel has no PID namespaces
	}
	if err != nil {
		return 0, fmt.Errorf("cannot tell bpfsh's PID namespace (is /proc mounted?): %w", err)
	}
	return uint32(stat.Ino), nil
}

// Own returns bpfsh's namespace. In the initial one it costs one stat; in any
// other it calls kernelTypes and runs a program, since nothing shows the level.
func Own(kernelTypes func() (*btf.Spec, error)) (hook.PIDNamespace, error) {
	inode, err := ownInode()
	if err != nil || inode == initialInode {
		return hook.PIDNamespace{Inode: inode}, err
	}
	spec, err := kernelTypes()
	if err != nil {
		return hook.PIDNamespace{}, err
	}
	layout := kmem.Layout{Spec: spec}
	offsets := []int32{layout.Offset("task_struct.thread_pid"), layout.Offset("pid.level")}
	if layout.Err != nil {
		return hook.PIDNamespace{}, layout.Err
	}
	level, err := kmem.FromCurrentTask(offsets...)
	return hook.PIDNamespace{Level: int(level), Inode: inode}, err
}

// Process is a process as a probe can recognise it.
type Process struct {
	// PID is its id in bpfsh's namespace, and Dir its folder in /proc, which
	// may be numbered for another.
	PID int
	Dir string
	// Found is a time at which it had that id.
	Found time.Time
	// Global says that PID is also what bpf_get_current_pid_tgid gives. If not,
	// bpf_get_ns_current_pid_tgid gives Inner for the namespace Device and
	// Inode: the process's own, which may be nested in bpfsh's.
	Global        bool
	Inner         int
	Device, Inode uint64
}

// Find looks up a running process by its id in bpfsh's namespace.
func Find(pid int) (*Process, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, fmt.Errorf("pid %d is not a process id; leave pid out to trace every process", pid)
	}
	fd, err := unix.PidfdOpen(pid, 0)
	switch {
	case errors.Is(err, unix.ESRCH):
		return nil, fmt.Errorf("there is no process with pid %d", pid)
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
		return nil, fmt.Errorf("pid %d is a thread, not a process; give the Tgid in /proc/%[1]d/status", pid)
	case err != nil:
		return nil, errno.Explain(err, fmt.Sprint("look up pid ", pid))
	}
	defer unix.Close(fd)
	inode, err := ownInode()
	if err != nil {
		return nil, err
	}
	process := &Process{PID: pid, Dir: fmt.Sprint("/proc/", pid), Found: time.Now(), Global: inode == initialInode}
	if process.Global {
		return process, nil
	}
	return process, errno.Explain(process.findNamespace(fd), fmt.Sprint("find the namespace of pid ", pid))
}

func (p *Process) findNamespace(pidfd int) error {
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", pidfd))
	if err != nil {
		return err
	}
	_, line, _ := strings.Cut(string(info), "NSpid:")
	line, _, _ = strings.Cut(line, "\n")
	ids := strings.Fields(line) // from the namespace of /proc inwards
	if len(ids) == 0 {
		return errors.ErrUnsupported
	}
	p.Dir = "/proc/" + ids[0]
	if p.Inner, err = strconv.Atoi(ids[len(ids)-1]); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(p.Dir+"/ns/pid", &stat); err != nil {
		return err
	}
	const minorBits = 20 // the helper takes the kernel's own form of dev_t
	p.Device, p.Inode = uint64(unix.Major(stat.Dev))<<minorBits|uint64(unix.Minor(stat.Dev)), stat.Ino
	return nil
}
