package workload

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A worker is this same executable, started again with workerFlag. It takes
// over during initialisation, so it works in any program that embeds bpfsh and
// runs on the main thread, whose id is the pid.
//
// It talks over a socket with sendto and recvfrom and times itself with
// clock_gettime, none of which is offered as a workload.

const (
	workerFlag = "--bpfsh-workload"
	workerName = "bpfsh-bench"

	// A worker's descriptors.
	controlFD, sourceFD, sinkFD = 0, 3, 4

	// MostStamps bounds the calls that Timestamps records at once.
	MostStamps = 1 << 20
)

type task uint64

const (
	repeatTask task = iota
	stampTask
	pingTask
	pongTask
)

type request struct {
	task          task
	count         uint64
	trap, fd, len uintptr // a call with a len gets (fd, buffer, len), any other gets zeros
}

type reply struct {
	cpuTime int64
	result  int64 // of the last call: a negated errno if it failed
}

// Stamp is CLOCK_MONOTONIC on either side of one call.
type Stamp struct{ Before, After int64 }

func init() {
	if len(os.Args) != 2 || os.Args[1] != workerFlag {
		return
	}
	name := []byte(workerName + "\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0) // only a label
	if _, err := unix.GetsockoptInt(controlFD, unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		fmt.Fprintln(os.Stderr, workerFlag, "is for bpfsh's own use")
		os.Exit(2)
	}
	serve(make([]Stamp, MostStamps))
}

// repeat makes a system call count times, which must be at least 1, and returns
// the last result.
func repeat(count uint64, trap, a1, a2, a3 uintptr) int64

// The runtime keeps both of these for outside use: go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname nanotime runtime.nanotime
func nanotime() int64

var workerBuffer [1]byte

// serve never returns. To Go's runtime it is one endless system call, so every
// other thread sleeps and no signal preempts it; in return, nothing here may
// allocate or grow the stack.
//
//go:nosplit
//go:norace
//go:nocheckptr
func serve(stamps []Stamp) {
	entersyscallblock()
	var r request
	var answer reply
	for {
		transfer(unix.SYS_SENDTO, unsafe.Pointer(&answer), unsafe.Sizeof(answer)) // at first, to say that it is ready
		if r.task == stampTask {
			transfer(unix.SYS_SENDTO, unsafe.Pointer(&stamps[0]), uintptr(r.count)*unsafe.Sizeof(Stamp{}))
		}
		transfer(unix.SYS_RECVFROM, unsafe.Pointer(&r), unsafe.Sizeof(r))
		start := threadTime()
		answer.result = perform(&r, stamps)
		answer.cpuTime = threadTime() - start
	}
}

//go:nosplit
//go:norace
func perform(r *request, stamps []Stamp) (result int64) {
	buffer := uintptr(unsafe.Pointer(&workerBuffer))
	if r.len == 0 {
		buffer = 0
	}
	switch r.task {
	case repeatTask:
		return repeat(r.count, r.trap, r.fd, buffer, r.len)
	case stampTask:
		for i := range r.count {
			before := nanotime()
			result = repeat(1, r.trap, r.fd, buffer, r.len)
			stamps[i] = Stamp{before, nanotime()}
		}
		return result
	}
	for range r.count {
		if r.task == pingTask {
			passByte(unix.SYS_WRITE, sinkFD, buffer)
		}
		passByte(unix.SYS_READ, sourceFD, buffer)
		if r.task == pongTask {
			passByte(unix.SYS_WRITE, sinkFD, buffer)
		}
	}
	return 0
}

//go:nosplit
//go:norace
func passByte(trap, fd, buffer uintptr) {
	if repeat(1, trap, fd, buffer, 1) != 1 {
		quit() // the partner has gone
	}
}

//go:nosplit
//go:norace
func transfer(trap uintptr, data unsafe.Pointer, size uintptr) {
	for done := uintptr(0); done < size; {
		n, _, errno := syscall.RawSyscall6(trap, controlFD, uintptr(data)+done, size-done, 0, 0, 0)
		if errno == 0 && n > 0 {
			done += n
		} else if errno != syscall.EINTR {
			quit() // bpfsh has gone
		}
	}
}

//go:nosplit
//go:norace
func threadTime() int64 {
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOCK_GETTIME, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&now)), 0, 0, 0, 0)
	return now.Sec*1e9 + now.Nsec
}

//go:nosplit
//go:norace
func quit() { _, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0) }
