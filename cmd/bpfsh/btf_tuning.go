package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/script/memory"
)

// tuneForFile suits the heap to a process that converts one file and ends.
// It reports whether the file is as small as most modules, which need no collecting.
func tuneForFile(path string) (small bool) {
	info, err := os.Stat(path)
	small = err == nil && info.Size() < 4<<20
	switch {
	case os.Getenv("GOGC") != "":
	case small:
		debug.SetGCPercent(1000) // and not never, as its DWARF may be in another file
	default:
		debug.SetGCPercent(50)
	}
	if small {
		useHugePages(16 << 20)
	} else {
		useHugePages(min(256<<20, memory.Limit()/4)) // for a moment the block counts against the limit
	}
	return small
}

// useHugePages asks for them in the next bytes of the heap, which spares a conversion most of
// its page faults. The block is never touched, and Go reuses its addresses once it is collected.
func useHugePages(bytes uint64) {
	_ = unix.Madvise(make([]byte, bytes), unix.MADV_HUGEPAGE) // a kernel may have none
	runtime.GC()
}
