// Command cgo calls getsid(TAG) from C, from Go that C calls, and after a fault.
package main

// void in_c(void);
import "C"

import "syscall"

//go:noinline
func mark(tag uintptr) { syscall.RawSyscall(syscall.SYS_GETSID, tag, 0, 0) }

//export calledBack
//go:noinline
func calledBack() { mark(2) }

//go:noinline
func frameless(n int) int { return 3 * n }

//go:noinline
func faults(p *int) int { return *p }

//go:noinline
func recovers() {
	defer func() {
		mark(3)
		recover()
	}()
	faults(nil)
}

func main() {
	C.in_c()
	frameless(1)
	recovers()
}
