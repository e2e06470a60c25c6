package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// harmless holds the system calls that change nothing, however often they are made.
var harmless = map[string]request{
	"getcpu":  {trap: unix.SYS_GETCPU},
	"getegid": {trap: unix.SYS_GETEGID},
	"geteuid": {trap: unix.SYS_GETEUID},
	"getgid":  {trap: unix.SYS_GETGID},
	"getpgid": {trap: unix.SYS_GETPGID},
	"getpid":  {trap: unix.SYS_GETPID},
	"getppid": {trap: unix.SYS_GETPPID},
	"getsid":  {trap: unix.SYS_GETSID},
	"gettid":  {trap: unix.SYS_GETTID},
	"getuid":  {trap: unix.SYS_GETUID},
	"read":    {trap: unix.SYS_READ, fd: sourceFD, len: 1}, // from /dev/zero
	"write":   {trap: unix.SYS_WRITE, fd: sinkFD, len: 1},  // to /dev/zero, which discards it
}

// Syscalls returns the names that Syscall takes, in order.
func Syscalls() []string { return slices.Sorted(maps.Keys(harmless)) }

func findSyscall(name string) (request, error) {
	call, ok := harmless[name]
	if !ok {
		return call, fmt.Errorf("%q is not one of the system calls that are harmless to repeat (%s)%s",
			name, strings.Join(Syscalls(), ", "), fault.Suggest(name, Syscalls()))
	}
	return call, nil
}
