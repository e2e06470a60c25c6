// Package errno turns the kernel's error numbers into their likely causes.
package errno

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
	"github.com/bpfsh/bpfsh/internal/kernel/memlock"
)

// ENOTSUPP is the kernel's internal "not supported", which leaks out of bpf(2).
const ENOTSUPP = unix.Errno(524)

// TryAnotherKernel ends a message about something that this kernel lacks.
const TryAnotherKernel = "run the script on another kernel with bpfsh --kernel VMLINUZ"

// Explain words err, which came from trying to do action, as "cannot ACTION:
// likely cause". A lack of privileges or of kernel support matches
// fault.ErrUnsupported. The result wraps err, and is nil if err is. Handle a
// verifier's rejection first: its EACCES is no lack of privileges.
func Explain(err error, action string) error {
	if err == nil || errors.Is(err, fault.ErrUnsupported) {
		return err
	}
	// The library's tests for a feature take any failure to mean that it is missing.
	if errors.Is(err, ebpf.ErrNotSupported) {
		err = cmp.Or(CheckSpare(2), err)
	}
	cause, lacking := likelyCause(err)
	worded := reworded{"cannot " + action + ": " + cause, err}
	if lacking {
		return fault.Unsupportedf("%w", worded)
	}
	return worded
}

// reworded hides the text of an error, and keeps its identity.
type reworded struct {
	text string
	err  error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.err }

func likelyCause(err error) (cause string, lacking bool) {
	if lack := lackBehind(err); lack != "" {
		return lack + "; " + TryAnotherKernel, true
	}
	var number unix.Errno
	errors.As(err, &number)
	switch number {
	case unix.EPERM, unix.EACCES:
		return "not permitted: " + whyNotPermitted(), true
	case unix.ENOSYS:
		return "this kernel, or a sandbox around bpfsh, lacks the system call; " + TryAnotherKernel, true
	case unix.EOPNOTSUPP, ENOTSUPP:
		return "this kernel does not support it; " + TryAnotherKernel, true
	case unix.EMFILE:
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
		return fmt.Sprintf("out of file descriptors (the limit is %d); raise it with ulimit -n, or ask for less", limit.Cur), false
	case unix.ENFILE:
		return "the machine is out of file descriptors; see the sysctl fs.file-max", false
	case unix.ENOMEM:
		return "the kernel is out of memory for it, or bpfsh's cgroup is", false
	}
	if errors.Is(err, ebpf.ErrNotSupported) {
		return err.Error() + "; " + TryAnotherKernel, true
	}
	return err.Error(), false
}

func whyNotPermitted() string {
	if missing := MissingCapabilities(); len(missing) > 0 {
		return "bpfsh lacks " + strings.Join(missing, " and ") + "; run it as root (sudo bpfsh ...)"
	}
	if !InUserNamespace() && errors.Is(memlock.Raise(), unix.EPERM) {
		return "before Linux 5.11 maps count against the limit on locked memory, which bpfsh may not raise; give it CAP_SYS_RESOURCE, or use ulimit -l"
	}
	if !Capable(unix.CAP_SYS_ADMIN) {
		return "this needs more than CAP_BPF and CAP_PERFMON; run bpfsh as root (sudo bpfsh ...)"
	}
	if InUserNamespace() {
		return "bpfsh is in a user namespace, whose root may not trace; run it as the machine's root"
	}
	if lockdown.HidesKernelMemory() {
		return "the kernel is locked down (lockdown=confidentiality); " + TryAnotherKernel
	}
	return "this kernel refuses it even to root (a security module, a sandbox or its own policy); " + TryAnotherKernel
}

// Capable reports whether bpfsh holds a capability, such as unix.CAP_BPF.
func Capable(capability int) bool {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	return unix.Capget(&header, &sets[0]) == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// MissingCapabilities names those that tracing needs and bpfsh lacks.
func MissingCapabilities() []string {
	if Capable(unix.CAP_SYS_ADMIN) {
		return nil
	}
	var missing []string
	if !Capable(unix.CAP_BPF) {
		missing = append(missing, "CAP_BPF")
	}
	if !Capable(unix.CAP_PERFMON) {
		missing = append(missing, "CAP_PERFMON")
	}
	return missing
}

// InUserNamespace reports whether bpfsh's capabilities count only in a container.
func InUserNamespace() bool {
	const initialUserNamespace = 0xEFFFFFFD
	var stat unix.Stat_t
	return unix.Stat("/proc/self/ns/user", &stat) == nil && stat.Ino != initialUserNamespace
}
