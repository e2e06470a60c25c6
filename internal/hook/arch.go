package hook

import "runtime"

// Arch is a processor architecture, by its GOARCH.
type Arch string

// The architectures whose calling conventions are known.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Native is the architecture that bpfsh is running on.
func Native() Arch { return Arch(runtime.GOARCH) }

// SyscallPrefix starts the name of each system call's wrapper.
func (a Arch) SyscallPrefix() string {
	if a == ARM64 {
		return "__arm64_sys_"
	}
	return "__x64_sys_"
}
