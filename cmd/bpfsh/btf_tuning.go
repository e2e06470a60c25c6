package main

import (
	"os"
	"runtime/debug"
)

// tuneForFile suits the garbage collector to a process that converts one file and ends.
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
	return small
}
