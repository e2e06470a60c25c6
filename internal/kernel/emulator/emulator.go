// Package emulator tells whether QEMU emulates the CPU, and keeps this process
// clear of what it gets wrong.
package emulator

import (
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
)

// sparseSize is that of the tables which Go maps at the start and hardly uses.
// Filling them would triple the time to start.
const sparseSize = 32 << 20

// AvoidPageFaults keeps this process's heap and stacks resident, if it
// runs on an emulated x86. QEMU 7.2 forgets the result of a comparison when the
// instruction that stores it takes a page fault, which gives one of Go's big
// integers the wrong sign now and then. A guest cannot see QEMU's version.
func AvoidPageFaults() { avoidPageFaults() }

var avoidPageFaults = sync.OnceFunc(func() {
	if runtime.GOARCH != "amd64" || !Emulated() {
		return
	}
	// This fails for a user whose limit on locked memory is too low, where
	// MCL_FUTURE alone would succeed and the heap then fail to grow.
	if unix.Mlockall(unix.MCL_CURRENT|unix.MCL_ONFAULT) != nil || unix.Mlockall(unix.MCL_FUTURE) != nil {
		return
	}
	mappings, _ := procmaps.Read("/proc/self")
	heap := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mappings))))
	for _, m := range mappings {
		if m.Writable && (m.End-m.Start < sparseSize || m.Start <= heap && heap < m.End) {
			_, _, _ = unix.Syscall(unix.SYS_MLOCK, uintptr(m.Start), uintptr(m.End-m.Start), 0) // it may have gone
		}
	}
})
