// Package sysnames names the numbers in the kernel's interface, for the
// architecture that bpfsh was built for. Each function gives "" for a number
// that has no name.
package sysnames

import (
	"fmt"

	"golang.org/x/sys/unix"
)

//go:generate go run ./generate

// Limit is above every number that has a name.
const Limit = 4096

const firstKernelErrno = 512

// kernelErrnos lists include/linux/errno.h, which leaves out 520.
var kernelErrnos = [...]string{
	"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK",
	"EPROBE_DEFER", "EOPENSTALE", "ENOPARAM", "", "EBADHANDLE", "ENOTSYNC", "EBADCOOKIE",
	"ENOTSUPP", "ETOOSMALL", "ESERVERFAULT", "EBADTYPE", "EJUKEBOX", "EIOCBQUEUED",
	"ERECALLCONFLICT", "ENOGRACE",
}

// Errno also knows the kernel's internal codes that probes see, which no header
// for user space has.
func Errno(number int) string {
	if number == int(unix.EOPNOTSUPP) {
		return "EOPNOTSUPP" // x/sys prefers ENOTSUP, which the kernel does not use
	}
	if number >= firstKernelErrno {
		return at(kernelErrnos[:], number-firstKernelErrno)
	}
	return unix.ErrnoName(unix.Errno(number))
}

// Signal spells a real-time signal by its number, as SIG34, because each C
// library puts SIGRTMIN somewhere else.
func Signal(number int) string {
	if number >= 32 && number <= 64 {
		return fmt.Sprint("SIG", number)
	}
	return unix.SignalName(unix.Signal(number))
}

// Syscall names a native system call.
func Syscall(number int) string { return at(syscalls[:], number) }

// Capability names a capability.
func Capability(number int) string { return at(capabilities[:], number) }

func at(table []string, number int) string {
	if number < 0 || number >= len(table) {
		return ""
	}
	return table[number]
}
