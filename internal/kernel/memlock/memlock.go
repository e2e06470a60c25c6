// Package memlock lifts the limit on locked memory, which maps and programs count against before Linux 5.11.
package memlock

import (
	"sync"

	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

var inherited unix.Rlimit

// Raise does nothing on a later kernel. Its error matters only once the kernel refuses something.
func Raise() error { return raise() }

var raise = sync.OnceValue(func() error {
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &inherited); err != nil {
		return err
	}
	return rlimit.RemoveMemlock()
})

// RestoreIn gives a child the limit that it would have had without bpfsh.
func RestoreIn(pid int) {
	var now unix.Rlimit
	if Raise() == nil && unix.Getrlimit(unix.RLIMIT_MEMLOCK, &now) == nil && now != inherited {
		_ = unix.Prlimit(pid, unix.RLIMIT_MEMLOCK, &inherited, nil) // another user's keeps the higher one
	}
}
