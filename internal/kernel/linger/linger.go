// Package linger spares a process that is about to exit the wait for closing some files.
// The kernel takes two RCU grace periods over each tracepoint, which is most of a short run.
package linger

import (
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mostCalls bounds how long anything lingers, as the kernel closes the files one after another.
const mostCalls = 4

var room atomic.Int32

// Allow says that this process will exit in a moment.
func Allow() { room.Store(mostCalls) }

// Allowed reports whether Hold may do anything.
func Allowed() bool { return room.Load() > 0 }

// Hold keeps the files until this process has exited, if it can, so that closing them now takes no time.
// It registers them with an io_uring that it never closes, which a kernel thread then takes apart.
func Hold(files ...*os.File) {
	if room.Add(-1) < 0 {
		return
	}
	var params [120]byte // struct io_uring_params
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return
	}
	var fds []int32
	for _, file := range files {
		fds = append(fds, int32(file.Fd()))
	}
	const registerFiles = 2
	_, _, _ = unix.Syscall6(unix.SYS_IO_URING_REGISTER, ring, registerFiles, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), 0, 0)
	runtime.KeepAlive(files)
}
