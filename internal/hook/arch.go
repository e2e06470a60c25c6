package hook

import "runtime"

// Arch is a processor architecture, by its GOARCH.
type Arch string

// The architectures whose calling conventions are known.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
	// I386 is that of 32-bit programs on AMD64, whose registers a probe sees as the low halves of its own.
	I386 Arch = "386"
)

// Native is the architecture that bpfsh is running on.
func Native() Arch { return Arch(runtime.GOARCH) }

// WordSize is that of a pointer.
func (a Arch) WordSize() int64 {
	if a == I386 {
		return 4
	}
	return 8
}

// SyscallPrefix starts the name of each system call's wrapper.
func (a Arch) SyscallPrefix() string {
	if a == ARM64 {
		return "__arm64_sys_"
	}
	return "__x64_sys_"
}
