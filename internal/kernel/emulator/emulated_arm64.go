package emulator

import (
	"bytes"
	"os"
)

// Emulated reports whether the CPU is QEMU's software one. A model of a real
// CPU cannot be told from it, so bpfsh's own guests say so as they boot. QEMU's
// "max" has the implementer that is reserved for software.
func Emulated() bool {
	line, _ := os.ReadFile("/proc/cmdline")
	info, _ := os.ReadFile("/proc/cpuinfo")
	return bytes.Contains(line, []byte("bpfsh.emulated=1")) || bytes.Contains(info, []byte("CPU implementer\t: 0x00\n"))
}
